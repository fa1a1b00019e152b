"""A sum such as `a * b - 1` as a list of terms, in R's order."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from bootcover.errors import BootcoverError
from bootcover.formula.syntax import Node
from bootcover.limits import MAX_COLUMNS, MAX_EXPANSION

Term = tuple[int, ...]  # the variables that it multiplies, by their place in Terms.variables


@dataclass(frozen=True, eq=False)
class Terms:
    intercept: bool
    variables: tuple[Node, ...]  # in order of first appearance
    terms: tuple[Term, ...]  # main effects first, then interactions of two, and so on

    def used(self) -> list[Node]:
        return [self.variables[place] for place in sorted({place for term in self.terms for place in term})]


def expand(summands: Iterable[tuple[int, Node]]) -> Terms:
    intercept = True
    variables = _Variables()
    terms: dict[Term, None] = {}
    for sign, node in summands:
        if node.kind == "constant" and node.text in ("0", "1"):
            intercept = (node.text == "1") == (sign > 0)
            continue
        for term in variables.multiply_out(node):
            if sign > 0:
                terms[term] = None
            else:
                terms.pop(term, None)
        if len(terms) > MAX_COLUMNS:
            raise BootcoverError(f"The formula has too many terms; the limit is {MAX_COLUMNS:,} columns.")
    return Terms(intercept, tuple(variables.nodes), tuple(sorted(terms, key=len)))


class _Variables:
    """Numbers the variables, so that formulaic's algebra sees `v0 * v1` and never the user's text."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.places: dict[str, int] = {}
        self.products = 0

    def multiply_out(self, node: Node) -> list[Term]:
        algebra, _ = self.rewrite(node)
        if node.kind != "chain":
            return [(self.places[node.text],)]
        from formulaic import Formula

        terms = Formula(f"0 + {algebra}", _ordering="none")
        return [tuple(sorted(int(factor.expr[1:]) for factor in term.factors)) for term in terms]

    def rewrite(self, node: Node) -> tuple[str, int]:
        """The expression in placeholders, and a bound on its number of terms."""
        node = node.unwrapped()
        if node.is_chain("^"):
            return self.rewrite_power(node)
        if not node.is_chain("+", "-", "*", "/", ":", "%in%"):
            return self.placeholder(node), 1
        algebra, count = self.rewrite(node.args[0])
        for operator, arg in zip(node.tags, node.args[1:], strict=True):
            right, right_count = self.rewrite(arg)
            if operator == "%in%" and right_count > 1:
                raise BootcoverError(f"In {node.text!r}, a sum after %in% is not supported. Use ':' or '/'.")
            if operator in ("*", ":", "%in%"):
                count = count * right_count + (count + right_count if operator == "*" else 0)
            else:
                count += right_count
            algebra = f"({algebra} {operator.replace('%in%', ':')} {right})"
            self.charge(count, node)
        return algebra, count

    def rewrite_power(self, node: Node) -> tuple[str, int]:
        base, power = node.args
        algebra, count = self.rewrite(base)
        if count == 1:
            # R reads x^2 as x, which nobody who writes it means.
            raise BootcoverError(f"In a formula '^' crosses terms. For a power write I({node.text}).")
        if not power.text.isdecimal() or power.value < 1:
            raise BootcoverError(f"In {node.text!r}, the power must be a whole number from 1 up.")
        order = min(int(power.value), count)
        self.charge(count ** min(order, 64), node)
        return f"({algebra} ** {order})", sum(math.comb(count, size + 1) for size in range(order))

    def charge(self, products: int, node: Node) -> None:
        self.products += products
        if self.products > MAX_EXPANSION:
            raise BootcoverError(
                f"Multiplying out {node.text[:60]!r} gives too many terms; the limit is {MAX_EXPANSION:,} "
                f"products and {MAX_COLUMNS:,} columns."
            )

    def placeholder(self, node: Node) -> str:
        if node.is_chain("|", "||") or node.is_call("offset", "ar1"):
            raise BootcoverError(
                f"{node.text!r} must be a term of its own in the main formula, added with '+'."
            )
        if node.text == ".":
            raise BootcoverError("'.' for all other columns is not supported. Name the columns.")
        if node.kind not in ("name", "call") and not node.is_chain("==", "!=", "<", ">", "<=", ">=", "&"):
            raise BootcoverError(f"{node.text!r} is not a term. Put arithmetic inside I(), as in I(2 * x).")
        if node.text not in self.places:
            self.places[node.text] = len(self.nodes)
            self.nodes.append(node)
        return f"v{self.places[node.text]}"
