"""Reading back what a figure shows."""

import html

import matplotlib


def drawn_text(figure):
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        return html.unescape(figure.to_bytes("svg").decode())


def labelled(ax, label):
    return [artist for artist, name in zip(*ax.get_legend_handles_labels(), strict=True) if name == label]
