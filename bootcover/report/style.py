"""The look that all figures share."""

import io
import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from bootcover.report.text import one_line

# Okabe and Ito's colours, which stay apart under colour blindness. Shapes repeat what colours say.
BLUE, RED, GREEN, ORANGE, PURPLE, SKY = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9"
DARK_RED = "#7A2400"  # beside SKY, where there is no shape to tell them apart in grey
INK, GREY, FAINT, STRIPE = "#222222", "#8A8A8A", "#E8E8E8", "#F4F4F4"
_COLOURS = (BLUE, ORANGE, GREEN, PURPLE, SKY, RED, INK)
_LINE_COLOURS = (BLUE, RED, GREEN, INK, PURPLE, ORANGE, SKY)  # the darkest first, since lines are thin
_MARKERS = "osD^vPX<>h*p"
_DASHES = ((), (4, 1.5), (1, 1.2), (5, 1.2, 1, 1.2), (8, 2))
NOMINAL: dict[str, Any] = {"color": INK, "linestyle": "--", "linewidth": 0.9, "label": "nominal"}
FONT_SIZE, SMALL, SMALLEST = 9, 8, 7  # points
LINE_INCHES = 0.135  # of small text
MOST_VECTOR_MARKS = 2000  # a PDF with more is slow to open, so they become a picture
_CHARACTER_INCHES_PER_POINT = 0.008


class Plot(Figure):
    """A matplotlib figure that needs no pyplot window, and shows itself in a notebook."""

    def savefig(self, *args: Any, **options: Any) -> None:
        # Journals refuse the default Type 3 fonts.
        with matplotlib.rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}):
            super().savefig(*args, **options)

    def to_bytes(self, format: str, dpi: int = 200) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format=format, dpi=dpi)
        return buffer.getvalue()

    def freeze_layout(self) -> None:
        """Lay the figure out now and never again, to save it quickly in several formats."""
        (self.get_layout_engine() or ConstrainedLayoutEngine()).execute(self)
        self.set_layout_engine(None)

    def _repr_png_(self) -> bytes:
        return self.to_bytes("png", dpi=100)


def _shortened(label: object, limit: int) -> str:
    text = one_line(label)
    return text if len(text) <= limit else f"{text[: limit // 2]}…{text[-(limit // 2) :]}"


def _escaped(text: str) -> str:
    if text.startswith("_"):
        text = " " + text  # a legend would leave it out
    return text.replace("$", r"\$")


def literal(label: object, limit: int = 90) -> str:
    """A user's label as matplotlib must be given it: on one line, of bounded length, and never as maths."""
    return _escaped(_shortened(label, limit))


def wrapped(label: object, inches: float, points: float = FONT_SIZE, limit: int = 200) -> str:
    """The same on as many lines as it needs. Its own line breaks are kept."""
    characters = max(10, int(inches / (_CHARACTER_INCHES_PER_POINT * points)))
    lines = [textwrap.fill(_shortened(line, limit), characters) for line in str(label).split("\n")]
    return _escaped("\n".join(lines))


def wrapped_to_fit(labels: Sequence[str], inches: float, most_lines: int) -> list[str] | None:
    """In the smallest type, without breaking a word. None if they do not all fit."""
    characters = int(inches / (_CHARACTER_INCHES_PER_POINT * SMALLEST))
    texts = [textwrap.wrap(label, max(characters, 1), break_long_words=False) for label in labels]
    if all(len(lines) <= most_lines and all(len(line) <= characters for line in lines) for lines in texts):
        return [_escaped("\n".join(lines)) for lines in texts]
    return None


def text_width(labels: Sequence[object], points: float = FONT_SIZE) -> float:
    """About the inches that the longest label takes."""
    return _CHARACTER_INCHES_PER_POINT * points * max((len(literal(label)) for label in labels), default=0)


def series(index: int) -> dict[str, Any]:
    """The colour and marker of the `index`th of several things in one panel."""
    return {"color": _COLOURS[index % len(_COLOURS)], "marker": _MARKERS[index % len(_MARKERS)]}


def line_series(index: int) -> dict[str, Any]:
    """The same for a line, whose dashes and open or filled marker tell it apart in grey too."""
    dashes = _DASHES[index % len(_DASHES)]
    colour = _LINE_COLOURS[index % len(_LINE_COLOURS)]
    return series(index) | {
        "color": colour,
        "linestyle": (0, dashes) if dashes else "-",
        "markerfacecolor": "white" if index % 2 else colour,
        "markeredgewidth": 0.8,
    }


def blank_figure(width: float, height: float, heading: str) -> Plot:
    figure = Plot(figsize=(width, height), layout="constrained")
    set_heading(figure, heading)
    return figure


def set_heading(figure: Figure, heading: str) -> None:
    text = wrapped(one_line(heading), 0.85 * figure.get_figwidth(), FONT_SIZE + 1)
    figure.suptitle(text, fontsize=FONT_SIZE + 1, fontweight="bold").set_in_layout(bool(heading))


def heighten(figure: Figure, inches: float) -> None:
    """Make room for more text, which would otherwise squeeze the panels."""
    figure.set_figheight(figure.get_figheight() + inches)


def style_axes(ax: Axes, points: float = FONT_SIZE) -> None:
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(labelsize=points - 1, color=GREY)
    ax.xaxis.label.set_fontsize(points)
    ax.yaxis.label.set_fontsize(points)
    ax.xaxis.offsetText.set_fontsize(points - 1)
    ax.yaxis.offsetText.set_fontsize(points - 1)
    ax.set_axisbelow(True)


def panels(
    titles: Sequence[object],
    *,
    heading: str = "",
    columns: int = 3,
    size: tuple[float, float] = (3.2, 2.6),
    margin: float = 0.6,
    points: float = FONT_SIZE,
    least_width: float = 5.5,
) -> tuple[Plot, list[Axes]]:
    """A figure with a titled panel of `size` inches for each title, and `margin` inches for row labels."""
    columns = min(columns, len(titles))
    rows = math.ceil(len(titles) / columns)
    width = max(margin + columns * size[0], least_width)
    figure = blank_figure(width, 0.9 + rows * size[1], heading)
    grid = figure.add_gridspec(rows, columns)
    axes = [figure.add_subplot(grid[position]) for position in range(len(titles))]
    for ax, title in zip(axes, titles, strict=True):
        ax.set_title(wrapped(one_line(title), 0.95 * (width - margin) / columns, points), fontsize=points)
        style_axes(ax, points)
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
    stripes = [[(0, y), (1, y), (1, y + 1), (0, y + 1)] for y in np.arange(0, len(labels), 2) - 0.5]
    look: dict[str, Any] = {"color": STRIPE, "linewidth": 0, "zorder": 0}
    ax.add_collection(PolyCollection(stripes, transform=ax.get_yaxis_transform(), **look), autolim=False)
    if len(labels) > 20:
        ax.tick_params(axis="x", labeltop=True)


def write_beside(ax: Axes, texts: Iterable[str], rows: Iterable[float], colour: str) -> None:
    """Text to the right of a panel, at these heights."""
    for text, y in zip(texts, rows, strict=True):
        ax.text(1.01, y, text, transform=ax.get_yaxis_transform(), color=colour, va="center", size=SMALLEST)


def percent_axis(axis: Axis, ticks: int = 4, signed: bool = True) -> None:
    """Show fractions as percentages. Two tails that are drawn back to back have no sign."""

    def label(value: float, position: int) -> str:
        return f"{round(100 * (value if signed else abs(value)), 6):zg}".replace("-", "−")

    axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(FuncFormatter(label))
    axis.grid(color=FAINT)


def log_ticks(axis: Axis, low: float, high: float, ticks: int = 6) -> None:
    """Round numbers, written out, for a logarithmic axis over this range."""
    per_decade = ticks / math.log10(high / low)
    steps = next((steps for steps in ((1, 2, 3, 5, 7), (1, 2, 5), (1, 3)) if len(steps) < per_decade), (1,))
    axis.set_major_locator(LogLocator(subs=steps, numticks=ticks + 2))
    axis.set_major_formatter("{x:,g}")
    axis.set_minor_locator(NullLocator())


def add_legend(figure: Figure, points: float = FONT_SIZE) -> None:
    """One legend under the figure, for everything in it that was given a label."""
    entries = {
        str(artist.get_label()): artist for ax in figure.axes for artist in ax.get_legend_handles_labels()[0]
    }
    if entries:
        widths = [text_width([label], points) + 0.06 * points for label in entries]
        in_one_row = sum(widths) < figure.get_figwidth()
        n_columns = len(widths) if in_one_row else max(1, int(figure.get_figwidth() / max(widths)))
        heighten(figure, 1.2 * LINE_INCHES * (math.ceil(len(widths) / n_columns) - 1))
        figure.legend(
            list(entries.values()),
            list(entries),
            loc="outside lower center",
            ncols=n_columns,
            frameon=False,
            fontsize=points,
            handlelength=2.6,
            columnspacing=1.2,
            handletextpad=0.5,
        )
