"""Any label as LaTeX that compiles, in every engine and with no package."""

import functools
import re
import unicodedata
from importlib.resources import files
from itertools import groupby
from operator import itemgetter

from anyascii import anyascii
from pylatexenc.latexencode import unicode_to_latex

from bootcover.report.text import one_line

# Characters for which LaTeX itself has a command. Many others of pylatexenc's commands need a package.
GREEK = "ΑΒΓΔΕΖΗΘΙΚΛΜΝΞΟΠΡΣΤΥΦΧΨΩαβγδεζηθικλμνξοπρςστυφχψωϑϕϖϱϵ"
_IN_T1 = "«»ÐÞðþĄąĐđĘęĮįŊŋŲų‚„‹›"
_COMMA_BELOW = dict(zip("ȘșȚț", "SsTt", strict=True))
COMMANDS = {
    *map(chr, range(0x20, 0x180)),
    *GREEK,
    *_IN_T1,
    *_COMMA_BELOW,
    *"ʼ‐‒–—―‖‘’“”†‡•…‰′″⁄⁰ⁱ⁴⁵⁶⁷⁸⁹⁺⁻⁼⁽⁾ⁿ₀₁₂₃₄₅₆₇₈₉₊₋₌₍₎ₐₑₒₓₕₖₗₘₙₚₛₜ₡₤₦₩₫€₱℃℉ℓ№™",
    *"←↑→↓↔↕↖↗↘↙↦⇐⇑⇒⇓⇔∀∂∃∆∇∈∉∏∑−∓∗∘∙√∝∞∣∥∧∨∩∪∫∼≃≅≈≠≡≤≥≪≫⊂⊃⊆⊇⊕⊗⊥⋅⋯⌈⌉⌊⌋△▽○⟨⟩",
} - {*map(chr, range(0x7F, 0xA0)), *"ŉſ"}
# pdfLaTeX's encodings for these scripts lack their other letters.
_ENCODED = {"Cyrillic": re.compile("[\u0401-\u040c\u040e-\u044f\u0451-\u045c\u045e\u045fҐґ ]+")}
_ENCODED["Greek"] = re.compile("[\u0386-\u03ce ]+")


@functools.lru_cache(maxsize=4096)
def latex_text(text: str) -> str:
    text = unicodedata.normalize("NFC", one_line(text))
    runs = groupby(zip(text, _scripts(text), strict=True), itemgetter(1))
    text = "".join(_run("".join(map(itemgetter(0), run)), script) for script, run in runs)
    text = re.sub(r"^-(?=\d)", "$-$", text)
    # The empty groups stop ligatures, and stop a row's first "[" or "*" being read as an argument of "\\".
    return re.sub(r"^(?=[\[*(])|(?<=[-`',!?])(?=[-`',])", "{}", text)


def in_latin_letters(text: str) -> str:
    """A mathematical sign is its code, since one that looks alike would mean something else."""
    signs = {ord(char): f"U+{ord(char):04X}" for char in text if unicodedata.category(char) == "Sm"}
    return anyascii(text.translate({code: name for code, name in signs.items() if chr(code) not in COMMANDS}))


def with_definitions(latex: str) -> str:
    """Preceded by the macro for other scripts, if it uses that."""
    if r"\nonlatin{" not in latex:
        return latex
    return files("bootcover.report").joinpath("templates/nonlatin.tex").read_text("ascii") + latex


def _scripts(text: str) -> list[str]:
    """Each character's, as fonts are named; none where it has a command. Greek with no accent is symbols."""
    has_greek_words = any(_script(char) == "Greek" and char not in COMMANDS for char in text)
    scripts = [""]
    for char in text:
        is_command = char in COMMANDS and not (has_greek_words and char in GREEK)
        is_attached = scripts[-1] and unicodedata.category(char) in ("Mn", "Mc", "Cf")
        scripts.append("" if is_command else scripts[-1] if is_attached else _script(char))
    for place, char in enumerate(text[:-1], 1):  # words that run from right to left must stay together
        if char == " " and scripts[place - 1] == scripts[place + 1]:
            scripts[place] = scripts[place - 1]
    return scripts[1:]


def _script(char: str) -> str:
    if unicodedata.east_asian_width(char) in "WFH" and unicodedata.category(char) != "So":  # not emoji
        return "CJK"
    return re.split("[ -]", unicodedata.name(char, "Other"))[0].capitalize()


def _run(text: str, script: str) -> str:
    if not script:
        return "".join(map(_command, text))
    if script in _ENCODED and not _ENCODED[script].fullmatch(text):
        script += " Extended"
    return rf"\nonlatin{{{script}}}{{{text}}}{{{_run(in_latin_letters(text) or '?', '')}}}"


def _command(char: str) -> str:
    if char in _COMMA_BELOW:
        return rf"\textcommabelow{{{_COMMA_BELOW[char]}}}"
    command = r"\textbar{}" if char == "|" else unicode_to_latex(char, unknown_char_warning=False)
    return rf"{{\fontencoding{{T1}}\selectfont{command}}}" if char in _IN_T1 else command
