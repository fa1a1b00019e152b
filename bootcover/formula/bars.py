"""A bar inside a function means "or", unless the function is a covariance structure that we do not have.

Their names cannot tell the two apart: glmmTMB's spatial structure is called `exp`.
"""

from bootcover.errors import BootcoverError
from bootcover.formula.syntax import Node

BARS = ("|", "||")

_LOGICAL = ("==", "!=", "<", ">", "<=", ">=", "%in%", "&", "|")
_TAKE_TRUTHS = ("I", "ifelse", "factor", "as.factor", "as.logical", "as.numeric", "as.double", "as.integer")


def refuse_structures(node: Node, within: Node | None = None) -> None:
    """`within` is the nearest call around the node."""
    if within is not None and node.is_chain(*BARS) and not _is_or(node, within):
        is_known = within.is_call("ar1", "us", "diag", "offset", *_TAKE_TRUTHS)
        raise BootcoverError(
            f"In {within.text[:60]!r}, a random term must stand on its own, added with '+'."
            if is_known
            else f"The covariance structure {within.value[:40]}() is not supported. Use (x | group), "
            'diag(x | group) or ar1(0 + factor(time) | group); for "or", write I(a | b).'
        )
    for arg in node.args:
        refuse_structures(arg, node if node.kind == "call" else within)


def _is_or(bar: Node, within: Node) -> bool:
    """It is before a condition, which no grouping is, and between columns where a truth value is expected."""
    first, *others = (side.unwrapped() for side in bar.args)
    has_intercept = any(part.text in ("0", "1") for _, part in first.summands())
    is_expected = within.is_call(*_TAKE_TRUTHS) and not has_intercept
    return bar.is_chain("|") and (is_expected or any(map(_is_condition, others)))


def _is_condition(node: Node) -> bool:
    is_negation = node.kind == "unary" and node.value == "!"
    return is_negation or node.is_chain(*_LOGICAL) or node.is_call("as.logical")
