"""What is drawn is what the result holds."""

import html

import matplotlib
import numpy as np
import pandas as pd
import pytest

import bootcover as bc
from bootcover.report import coverage_plots, study_plots

AWKWARD = r"$\oops$ <b>&_%"


@pytest.fixture(scope="module")
def model():
    tanks = bc.example("tanks").replace({"tank": {"T01": AWKWARD}})
    return bc.fit("cbind(survived, density - survived) ~ predators + (1 | tank)", tanks, family="binomial")


def drawn_text(figure):
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        return html.unescape(figure.to_bytes("svg").decode())


def labelled(ax, label):
    return [artist for artist, name in zip(*ax.get_legend_handles_labels(), strict=True) if name == label]


def test_a_prediction_is_sorted_with_each_label_on_its_own_interval(model):
    table = model.design.rows.table
    totals = bc.predict(model, table.assign(survived=table.survived[::-1].to_numpy() % 10), by="tank", seed=1)
    figure = bc.plot(totals, level=0.8)
    (ax,) = figure.axes
    names = [label.get_text().replace("\\$", "$") for label in ax.get_yticklabels()]
    intervals = (
        totals.intervals(0.8).assign(observed=np.asarray(totals.observed)).set_index("tank").loc[names]
    )
    assert intervals.estimate.is_monotonic_decreasing
    ends = np.array(ax.collections[0].get_segments())
    assert (ends[:, :, 0] == intervals[["lower", "upper"]].to_numpy()).all()
    assert (ends[:, 0, 1] == np.arange(48)).all()
    missed = (intervals.observed < intervals.lower) | (intervals.observed > intervals.upper)
    (outside,) = labelled(ax, "observed outside")
    assert list(outside.get_xdata()) == list(intervals.observed[missed])
    assert AWKWARD in drawn_text(figure)


def test_a_total_of_everything_and_thousands_of_rows_are_both_drawn(model):
    rows = pd.DataFrame({"tank": range(2500), "predators": "no", "density": 20})
    totals = bc.predict(model, rows, method="plugin", n_boot=99, seed=1)
    assert len(bc.plot(totals).axes[0].collections[0].get_segments()) == 2500
    few = bc.predict(model, rows[:3].assign(density=[5, 30, 10]), method="plugin", n_boot=99, seed=1)
    assert [label.get_text() for label in bc.plot(few).axes[0].get_yticklabels()] == ["2", "3", "1"]
    assert ">all<" in drawn_text(bc.plot(totals.aggregate()))


def test_replicates_show_every_refit_and_the_limits(model):
    replicates = bc.bootstrap(model, 99, seed=1)
    limits = replicates.confint(0.9, "basic")
    for ax, name in zip(bc.plot(replicates, level=0.9, method="basic").axes, replicates.params, strict=True):
        assert sum(bar.get_height() for bar in ax.patches) == 99
        ends = [line.get_xdata()[0] for line in labelled(ax, "90% basic limits")]
        assert ends == list(limits.loc[name, ["lower", "upper"]])


def test_bands_fill_between_their_limits():
    model = bc.fit("mass ~ length + (1 | site)", bc.example("salamanders"))
    bands = bc.bands(model, over="length", n_boot=99, seed=1)
    table, (ax,) = bands.table(0.9), bc.plot(bands, level=0.9).axes
    for label, prefix in (("90% prediction band", ""), ("90% confidence band", "mean_")):
        outline = labelled(ax, label)[0].get_paths()[0].vertices[:, 1]
        assert set(outline) == {*table[f"{prefix}lower"], *table[f"{prefix}upper"]}


def test_coverage_is_drawn_overall_and_by_group():
    intervals = pd.DataFrame({"lower": 0, "upper": 1, "size": [1, 1, 20, 20], "region": ["a", "a", "a", "b"]})
    (ax,) = bc.plot(bc.score(intervals, np.array([5, 1, 1, 1]), breakdown="region")).axes
    names = [label.get_text() for label in ax.get_yticklabels()]
    dots = labelled(ax, "covered, with 95% limits")[0].lines[0]
    assert {names[y]: x for x, y in zip(*dots.get_data(), strict=True)} == pytest.approx(
        {"all": 0.75, "size 1 to <2": 0.5, "size 16 to <32": 1, "region a": 2 / 3, "region b": 1}
    )


def test_a_study_has_a_panel_per_method_and_a_row_per_scenario(result):
    figure = bc.plot(result, target="new")
    assert [ax.get_title() for ax in figure.axes] == ["plugin", "pivot"]
    for ax in figure.axes:
        rows = result.table[(result.table.target == "new") & (result.table.method == ax.get_title())]
        assert list(labelled(ax, "covered")[0].lines[0].get_xdata()) == list(rows.coverage)
    assert all(name in drawn_text(figure) for name in result.table.scenario)


def test_the_zip_plot_marks_exactly_the_misses(result):
    chosen = {"scenario": "<b>&_%", "method": "plugin", "target": "new"}
    covers, misses = bc.plot(result, "zip", **chosen).axes[0].collections
    rows = result.datasets("<b>&_%").query("method == 'plugin' and target == 'new'")
    held = rows.example_truth.between(rows.example_lower, rows.example_upper)
    assert (len(covers.get_segments()), len(misses.get_segments())) == (held.sum(), (~held).sum())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "zap"}, "Did you mean 'zip'"),
        ({"target": "nwe"}, "Did you mean 'new'"),
        ({"methods": "pivot"}, "Did you mean 'method'"),
        ({"method": "fixed", "target": "new"}, "no results"),
    ],
)
def test_a_wrong_choice_is_named(result, options, message):
    with pytest.raises(bc.BootcoverError, match=message):
        bc.plot(result, **options)


def test_only_results_have_plots(model):
    with pytest.raises(bc.BootcoverError, match=r"no plot for a Model.*Prediction"):
        bc.plot(model)


def test_a_method_that_is_far_off_is_named_and_does_not_set_the_scale(result):
    rows = result.table.query("scenario == '<b>&_%' and target == 'new' and method != 'fixed'").copy()
    for column in ("coverage", "coverage_low", "coverage_high", "coverage_randomised"):
        rows[column] = [0.4, 0.95]
    figure = coverage_plots.coverage(rows)
    assert figure.axes[0].get_xlim()[0] > 0.8
    assert all(text in drawn_text(figure) for text in ("off the scale", ">40.0<"))
    assert "plugin: 40.0%" in drawn_text(coverage_plots.width(rows))


def test_unbounded_intervals_run_off_the_zip_plot(result):
    rows = result.datasets().query("method == 'pivot' and target == 'new'")
    (ax,) = study_plots.zipper(rows.assign(example_lower=-np.inf, example_upper=np.inf)).axes
    ends = np.array(ax.collections[0].get_segments())[:, :, 0]
    assert len(ends) == len(rows)
    assert (np.abs(ends) > ax.get_xlim()[1]).all()
