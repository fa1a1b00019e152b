"""A report splits a large study over pages, or draws it as a nested loop."""

import pytest
from support.figures import labelled
from support.made_up_studies import MadeUpResult

from bootcover.report.study.gallery import SECTIONS

GRID = {
    "design.clusters.site": [5, 10],
    "truth.sd": [0.1, 0.2, 0.5, 1, 2],
    "design.rows": [2, 3, 5, 8, 13, 21],
}
RATES = {"good": lambda *point: 0.95, "bad": lambda *point: 0.9}


def drawn(result, name):
    (section,) = (section for section in SECTIONS if section.name == name)
    figures = list(section.draw(result))
    for figure in figures:
        figure.draw_without_rendering()
    return figures


def steps(figure):
    """The heights in each panel of a nested loop, whose last axes are its key."""
    return [sorted(ax.patches[-1].get_data().values) for ax in figure.axes[:-1]]


@pytest.mark.parametrize(
    ("name", "columns"),
    [("nested_loop", ["coverage"]), ("tails", ["below", "above"]), ("width", ["coverage", "mean_width"])],
)
def test_a_large_grid_is_a_nested_loop_with_a_panel_for_each_method(name, columns):
    result = MadeUpResult(GRID).with_coverage(**RATES)
    (figure,) = drawn(result, name)
    rows = result.table.set_index("method")
    assert steps(figure) == [sorted(rows.loc[method, column]) for column in columns for method in RATES]


def test_a_large_grid_is_not_listed():
    result = MadeUpResult(GRID).with_coverage(**RATES)
    assert drawn(result, "coverage") == drawn(result, "mean_width") == []


def test_a_nested_loop_takes_the_place_of_too_many_curves():
    result = MadeUpResult({f"truth.coef.{name}": [0, 1] for name in "abcdefg"})
    result.with_coverage(**RATES).with_tests(chisq=lambda *point: 0.05 + sum(point) / 10)
    assert drawn(result, "coverage_curves") == []
    assert steps(*drawn(result, "power")) == [sorted(result.tests["rejected"])]


def test_a_long_list_is_split_over_pages_that_share_a_scale():
    result = MadeUpResult({"case": [f"number {number}" for number in range(52)]})
    result.with_coverage(good=lambda case: 0.6 if case == "number 51" else 0.95)
    first, second = (figure.axes[0] for figure in drawn(result, "coverage"))
    shown = [list(labelled(ax, "covered")[0].lines[0].get_xdata()) for ax in (first, second)]
    assert shown == [list(result.table["coverage"][:50]), list(result.table["coverage"][50:])]
    assert first.get_xlim() == second.get_xlim()
