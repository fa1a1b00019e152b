"""A study's figures show its tables' numbers, each under its own scenario and on a shared scale."""

from itertools import combinations

import numpy as np
import pytest
from matplotlib.text import Text
from scipy import stats
from support.figures import drawn_text, labelled
from support.made_up_studies import MadeUpResult

import bootcover as bc
from bootcover.report.study import zip_plot
from bootcover.report.study.figures import rows_of_kind

SMALL = {"design.clusters.site": [40, 5, 10, 20], "truth.sd": [0.2, 1], "truth.effects": ["normal", "t"]}
LARGE = SMALL | {
    "design.clusters.site": [5, 10, 20, 40, 80],
    "truth.sd": [0.1, 0.2, 0.5, 1, 2],
    "design.rows": [2, 5, 10, 20],
}


def made_up(grid):
    return MadeUpResult(grid).with_coverage(good=lambda *point: 0.95, bad=lambda n, *others: 0.9 - 2 / n)


@pytest.fixture(scope="module")
def small():
    return made_up(SMALL)


def rows_at(result, method, **values):
    rows = result.table.join(result.factors, on="scenario").query("method == @method")
    for name, value in values.items():
        rows = rows[rows[f"truth.{name}"].astype(str).str.removesuffix(".0") == value]
    return rows.sort_values("design.clusters.site")


def test_each_panel_has_its_own_factors_lines_with_exact_limits(small):
    figure = bc.plot(small, "coverage", x="clusters")
    assert len(figure.axes) == 4
    for ax in figure.axes:
        values = dict(line.split(" = ") for line in ax.get_title().split("\n"))
        for method in ("good", "bad"):
            rows, (bars,) = rows_at(small, method, **values), labelled(ax, method)
            assert list(bars.lines[0].get_ydata()) == list(rows.coverage)
            assert list(bars.lines[0].get_xdata()) == pytest.approx([5, 10, 20, 40], rel=0.05)
            exact = [stats.binomtest(round(1000 * rate), 1000).proportion_ci() for rate in rows.coverage]
            assert np.array(bars.lines[2][0].get_segments())[:, :, 1] == pytest.approx(np.array(exact))


def test_a_nested_loops_key_names_the_scenario_of_each_step(small):
    figure = bc.plot(small, nested_loop=["sd"])
    panel, key = figure.axes
    steps = labelled(panel, "bad")[0].lines[0]
    names = [text for text in key.texts if text.get_ha() == "center"]
    heights = sorted({text.get_position()[1] for text in names})
    for x, coverage in zip(*steps.get_data(), strict=True):
        sd, effects, n = (
            min((t for t in names if t.get_position()[1] == y), key=lambda t: abs(t.get_position()[0] - x))
            for y in heights
        )
        rows = rows_at(small, "bad", sd=sd.get_text(), effects=effects.get_text())
        assert rows.set_index("design.clusters.site").coverage[int(n.get_text())] == coverage


@pytest.mark.parametrize(
    ("options", "along"),
    [
        ({}, "x"),
        ({"kind": "tails"}, "x"),
        ({"kind": "mean_width"}, "x"),
        ({"x": "sd"}, "y"),
        ({"kind": "width"}, "y"),
    ],
)
def test_the_worst_method_has_the_same_axis_as_the_best(small, options, along):
    axes = bc.plot(small, **options).axes
    assert len(axes) > 1
    assert len({getattr(ax, f"get_{along}lim")() for ax in axes}) == 1


@pytest.mark.parametrize("options", [{"x": "clusters"}, {"nested_loop": True}, {"kind": "width"}])
def test_200_scenarios_fit_a_page_with_no_text_too_small_cut_off_or_overlapping(options):
    figure = bc.plot(made_up(LARGE), **options)
    figure.draw_without_rendering()
    assert figure.get_figwidth() <= 7
    assert figure.get_figheight() <= 9.01
    titles = [text for ax in figure.axes for text in (ax.title, ax.xaxis.label, ax.yaxis.label, *ax.texts)]
    boxes = [text.get_window_extent() for text in titles if text.get_text()]
    assert not any(one.padded(-1).overlaps(other.padded(-1)) for one, other in combinations(boxes, 2))
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    assert min(text.get_fontsize() for text in figure.findobj(Text) if text.get_text()) >= 7


@pytest.mark.parametrize("options", [{"x": "formula"}, {"x": "case"}, {"nested_loop": True}])
def test_long_names_make_a_figure_taller_and_do_not_squeeze_its_panels(options):
    cases = [f"a rather long name for the scenario that is number {number}" for number in range(7)]
    result = MadeUpResult({"case": cases, "fit.formula": ["y ~ x + (1 + x | site)", "y ~ 1 + (1 | site)"]})
    figure = bc.plot(result.with_coverage(good=lambda *point: 0.95), **options)
    figure.draw_without_rendering()
    assert figure.axes[0].get_position().height * figure.get_figheight() > 0.8


def test_a_method_keeps_its_look_which_needs_no_colour(small):
    def look(figure, method):
        line = labelled(figure.axes[0], method)[0].lines[0]
        return line.get_marker(), line.get_linestyle(), line.get_color()

    both, alone = bc.plot(small, x="sd"), bc.plot(small, x="sd", method="bad")
    assert look(both, "bad") == look(alone, "bad")
    assert all(one != other for one, other in zip(look(both, "good"), look(both, "bad"), strict=True))


def test_values_beyond_the_limits_are_marked(small):
    (ax,) = bc.plot(small, x="clusters", where={"sd": 1, "effects": "t"}, limits=(0.75, 1)).axes
    (marks,) = labelled(ax, "off the scale")
    assert list(marks.get_xdata()) == pytest.approx([5, 10], rel=0.05)


def test_labels_stay_text(small):
    labels = {"bad": r"_$\oops$", "clusters": "$n$ <b>", "t": "$t_5$", "coverage": "cover & $"}
    for layout in ({"x": "clusters"}, {"nested_loop": True}, {}):
        text = drawn_text(bc.plot(small, labels=labels, **layout))
        assert all(label in text for label in labels.values())


def test_a_power_curve_runs_along_the_factor_with_the_most_values():
    result = MadeUpResult({"design.clusters.site": [10, 20], "truth.coef.x": [0, 0.2, 0.4]})
    figure = bc.plot(result.with_tests(chisq=lambda n, effect: 0.05 + n * effect / 10))
    assert [ax.get_title() for ax in figure.axes] == ["clusters (site) = 10", "clusters (site) = 20"]
    assert list(labelled(figure.axes[1], "chisq")[0].lines[0].get_ydata()) == list(result.tests.rejected[3:])
    assert labelled(figure.axes[0], "nominal")[0].get_ydata()[0] == 0.05


def test_a_list_has_a_panel_per_method_and_a_row_per_scenario(result):
    figure = bc.plot(result, target="new")
    assert [ax.get_title() for ax in figure.axes] == ["plugin", "pivot"]
    for ax in figure.axes:
        rows = result.table[(result.table.target == "new") & (result.table.method == ax.get_title())]
        assert list(labelled(ax, "covered")[0].lines[0].get_xdata()) == list(rows.coverage)
    assert all(name in drawn_text(figure) for name in result.table.scenario)


@pytest.mark.parametrize(("versus", "method"), [("plugin", "pivot"), ("pivot", "plugin")])
def test_a_paired_difference_is_the_method_minus_the_other(result, versus, method):
    (ax,) = bc.plot(result, "mean_width", versus=versus, target="new", x="case").axes
    widths = result.table.query("target == 'new'").set_index(["method", "scenario"]).mean_width
    drawn = labelled(ax, method)[0].lines[0].get_ydata()
    assert list(drawn) == pytest.approx(list(widths[method] - widths[versus]))


def test_the_zip_plot_marks_exactly_the_misses(result):
    chosen = {"scenario": "<b>&_%", "method": "plugin", "target": "new"}
    covers, misses = bc.plot(result, "zip", **chosen).axes[0].collections
    rows = result.datasets("<b>&_%").query("method == 'plugin' and target == 'new'")
    held = rows.example_truth.between(rows.example_lower, rows.example_upper)
    assert (len(covers.get_segments()), len(misses.get_segments())) == (held.sum(), (~held).sum())


def test_unbounded_intervals_run_off_the_zip_plot(result):
    selection = rows_of_kind(result, "zip", method="pivot", target="new", scenario="<b>&_%")
    rows = selection.rows.assign(example_lower=-np.inf, example_upper=np.inf)
    (ax,) = zip_plot.zip_plot(selection.of(rows), 7).axes
    ends = np.array(ax.collections[0].get_segments())[:, :, 0]
    assert len(ends) == len(rows)
    assert (np.abs(ends) > ax.get_xlim()[1]).all()


def test_in_one_scenario_a_method_that_is_far_off_is_given_by_its_value():
    result = MadeUpResult({"design.rows": [2]}).with_coverage(good=lambda n: 0.95, bad=lambda n: 0.4)
    figure = bc.plot(result)
    assert figure.axes[0].get_xlim()[0] > 0.8
    assert all(
        text in drawn_text(figure) for text in ("off the scale", f">{100 * result.table.coverage[1]:.1f}<")
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "zap"}, "Did you mean 'zip'"),
        ({"target": "nwe"}, "Did you mean 'new'"),
        ({"methods": "pivot"}, "Did you mean 'method'"),
        ({"method": "fixed", "target": "new"}, "no results"),
        ({"kind": "power"}, "no results"),
        ({"x": "sd"}, "no factor 'sd'"),
        ({"where": {"case": "none"}}, "Unknown case"),
        ({"x": "case", "nested_loop": True}, "not both"),
        ({"kind": "tails", "x": "case"}, "go with a measure"),
        ({"kind": "below", "versus": "pivot"}, "Paired differences are kept for"),
        ({"limits": (80, 100)}, "fractions"),
        ({"limits": 0.8}, "a low and a high"),
        ({"inches": 0}, "width"),
        ({"labels": {"pivot": "plugin"}}, "the same name"),
        ({"labels": {"pivto": "Pivot"}}, "Did you mean 'pivot'"),
    ],
)
def test_a_wrong_choice_is_named(result, options, message):
    with pytest.raises(bc.BootcoverError, match=message):
        bc.plot(result, **options)
