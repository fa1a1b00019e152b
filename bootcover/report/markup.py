"""A table as Markdown or LaTeX, with labels kept as text."""

import functools
import re
from collections.abc import Iterable, Sequence

from pylatexenc.latexencode import unicode_to_latex

from bootcover.report.tables import Table

_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "$": "&#36;", "~": "&#126;", "|": "&#124;"}
_LONG_LABEL = 28  # characters past which a LaTeX column wraps


def _one_line(text: str) -> str:
    return " ".join(re.sub(r"[\x00-\x1f\x7f]", " ", text).split())


def _markdown_text(text: str) -> str:
    return re.sub(r"[&<>$~|\\`*_\[\]]", lambda sign: _ENTITIES.get(sign[0], "\\" + sign[0]), _one_line(text))


def markdown(table: Table) -> str:
    def line(cells: Iterable[str]) -> str:
        return "| " + " | ".join(map(_markdown_text, cells)) + " |"

    rule = [":--" if column < table.n_labels else "--:" for column in range(table.text.shape[1])]
    rows = [table.text.columns, rule, *table.text.to_numpy()]
    return "\n".join([_markdown_text(table.caption), "", *map(line, rows), ""])


@functools.lru_cache(maxsize=4096)
def _latex_text(text: str) -> str:
    # The empty groups stop ligatures, and stop a row's first "[" or "*" being read as an argument of "\\".
    text = unicode_to_latex(_one_line(text), unknown_char_warning=False).replace("|", r"\textbar{}")
    return re.sub(r"^(?=[\[*])|(?<=[-`',!?])(?=[-`',])", "{}", text)


def _latex_figure(text: str) -> str:
    return text.replace("-", "$-$").replace("–", "--").replace("inf", r"$\infty$")


def latex(table: Table) -> str:
    """A `longtable`, which needs that package, `array` and `booktabs`."""
    labels = table.text.iloc[:, : table.n_labels]
    wrapping = r">{\raggedright\arraybackslash}p{0.27\linewidth}"
    columns = [wrapping if values.str.len().max() > _LONG_LABEL else "l" for _, values in labels.items()]
    columns += ["r"] * (table.text.shape[1] - table.n_labels)
    head = [r"\toprule", " & ".join(map(_latex_text, table.text.columns)) + r" \\", r"\midrule"]
    body = [
        " & ".join([*map(_latex_text, row[: table.n_labels]), *map(_latex_figure, row[table.n_labels :])])
        + r" \\"
        for row in table.text.to_numpy()
    ]
    return "\n".join(
        [
            rf"\begin{{longtable}}{{{''.join(columns)}}}",
            rf"\caption{{{_latex_text(table.caption)}}}\label{{tab:{table.name}}} \\",
            *head,
            r"\endfirsthead",
            *head,
            r"\endhead",
            r"\bottomrule",
            r"\endfoot",
            *body,
            r"\end{longtable}",
            "",
        ]
    )


def latex_document(tables: Sequence[Table]) -> str:
    """A document that sets every table, from the files beside it."""
    return "\n".join(
        [
            r"\documentclass{article}",
            r"\usepackage[T1]{fontenc}",
            r"\IfFileExists{lmodern.sty}{\usepackage{lmodern}}{}",
            r"\usepackage[a4paper,landscape,margin=15mm]{geometry}",
            r"\usepackage{amssymb,array,booktabs,longtable}",
            r"\setlength{\LTcapwidth}{0.8\linewidth}",
            r"\begin{document}",
            r"\small",
            *(rf"\input{{{table.name}}}" for table in tables),
            r"\end{document}",
            "",
        ]
    )
