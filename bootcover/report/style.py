"""The look that all figures share."""

import io
import math
import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import FuncFormatter, MaxNLocator

# Okabe and Ito's colours, which stay apart under colour blindness. Shapes repeat what colours say.
BLUE, RED, GREEN, ORANGE, PURPLE, SKY = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9"
INK, GREY, FAINT = "#222222", "#8A8A8A", "#E8E8E8"
_COLOURS = (BLUE, ORANGE, GREEN, PURPLE, SKY, RED, INK)
_MARKERS = "osD^vPX<>h*p"
NOMINAL: dict[str, Any] = {"color": INK, "linestyle": "--", "linewidth": 0.9, "label": "nominal"}
FONT_SIZE = 9
_INCHES_PER_CHARACTER = 0.072


class Plot(Figure):
    """A matplotlib figure that needs no pyplot window, and shows itself in a notebook."""

    def to_bytes(self, format: str, dpi: int = 200) -> bytes:
        buffer = io.BytesIO()
        with matplotlib.rc_context({"pdf.fonttype": 42}):  # journals refuse the default Type 3 fonts
            self.savefig(buffer, format=format, dpi=dpi)
        return buffer.getvalue()

    def freeze_layout(self) -> None:
        """Lay the figure out now and never again, to save it quickly in several formats."""
        ConstrainedLayoutEngine().execute(self)
        self.set_layout_engine(None)

    def _repr_png_(self) -> bytes:
        return self.to_bytes("png", dpi=100)


def literal(label: object, limit: int = 90) -> str:
    """A user's label as matplotlib must be given it: on one line, of bounded length, and never as maths."""
    text = " ".join(str(label).split())
    if len(text) > limit:
        text = f"{text[: limit // 2]}…{text[-(limit // 2) :]}"
    if text.startswith("_"):
        text = " " + text  # a legend would leave it out
    return text.replace("$", r"\$")


def wrapped(label: object, inches: float) -> str:
    return textwrap.fill(literal(label, 200), max(12, int(inches / _INCHES_PER_CHARACTER)))


def text_width(labels: Sequence[object]) -> float:
    """About the inches that the longest label takes."""
    return _INCHES_PER_CHARACTER * max((len(literal(label)) for label in labels), default=0)


def series(index: int) -> dict[str, Any]:
    """The colour and marker of the `index`th of several things in one panel."""
    return {"color": _COLOURS[index % len(_COLOURS)], "marker": _MARKERS[index % len(_MARKERS)]}


def panels(
    titles: Sequence[object],
    *,
    heading: str = "",
    columns: int = 3,
    size: tuple[float, float] = (3.2, 2.6),
    margin: float = 0.6,
) -> tuple[Plot, list[Axes]]:
    """A figure with a titled panel of `size` inches for each title, and `margin` inches for row labels."""
    columns = min(columns, len(titles))
    rows = math.ceil(len(titles) / columns)
    width = max(margin + columns * size[0], 5.5)
    figure = Plot(figsize=(width, 0.9 + rows * size[1]), layout="constrained")
    if heading:
        figure.suptitle(wrapped(heading, 0.75 * width), fontsize=FONT_SIZE + 2, fontweight="bold")
    grid = figure.add_gridspec(rows, columns)
    axes = [figure.add_subplot(grid[position]) for position in range(len(titles))]
    for ax, title in zip(axes, titles, strict=True):
        ax.set_title(wrapped(title, 0.9 * (width - margin) / columns), fontsize=FONT_SIZE + 1)
        ax.spines[["top", "right"]].set_visible(False)
        ax.spines[["left", "bottom"]].set_color(GREY)
        ax.tick_params(labelsize=FONT_SIZE - 1, color=GREY)
        ax.xaxis.label.set_fontsize(FONT_SIZE)
        ax.yaxis.label.set_fontsize(FONT_SIZE)
        ax.set_axisbelow(True)
    return figure, axes


def is_leftmost(ax: Axes) -> bool:
    spec = ax.get_subplotspec()
    return spec is not None and spec.is_first_col()


def label_rows(ax: Axes, labels: Sequence[object]) -> None:
    """Make the y axis a list, from the top, with row `i` at `y = i`. Only the left panel names the rows."""
    named = labels if is_leftmost(ax) else []
    ax.set_yticks(range(len(named)), [literal(label) for label in named])
    ax.tick_params(axis="y", length=0)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    for row in range(0, len(labels), 2):
        ax.axhspan(row - 0.5, row + 0.5, color="#F4F4F4", linewidth=0, zorder=0)
    if len(labels) > 20:
        ax.tick_params(axis="x", labeltop=True)


def percent_axis(axis: Axis, ticks: int = 4) -> None:
    """Show fractions as percentages, without a sign: the two tails are drawn back to back."""
    axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{round(abs(100 * value), 6):g}"))
    axis.grid(color=FAINT)


def add_legend(figure: Figure) -> None:
    """One legend under the figure, for everything in it that was given a label."""
    entries = {
        str(artist.get_label()): artist for ax in figure.axes for artist in ax.get_legend_handles_labels()[0]
    }
    if entries:
        widths = [text_width([label]) + 0.7 for label in entries]
        in_one_row = sum(widths) < figure.get_figwidth()
        figure.legend(
            list(entries.values()),
            list(entries),
            loc="outside lower center",
            ncols=len(widths) if in_one_row else max(1, int(figure.get_figwidth() / max(widths))),
            frameon=False,
            fontsize=FONT_SIZE,
        )


def percent(level: float) -> str:
    return f"{100 * level:g}%"
