"""An lme4 formula, split into its response, fixed terms, offsets and random terms."""

from dataclasses import dataclass, replace
from functools import lru_cache

from bootcover.errors import BootcoverError
from bootcover.formula.bars import BARS, refuse_structures
from bootcover.formula.expressions import require_known_functions
from bootcover.formula.syntax import Node, column_names, parse
from bootcover.formula.terms import Terms, expand
from bootcover.limits import MAX_RANDOM_TERMS
from bootcover.tables.names import require_unicode

_EXAMPLE = "'y ~ x + (1 | group)'"
_INTERCEPT = Terms(True, (), ())


@dataclass(frozen=True, eq=False)
class RandomSpec:
    """One covariance block."""

    columns: tuple[str, ...]  # together they identify a cluster; none for one AR(1) chain through all rows
    effects: Terms
    time: Node | None = None  # AR(1): the time as written, such as factor(year)
    diagonal: bool = False  # each column of the effects is a block of its own

    @property
    def group(self) -> str:
        return ":".join(self.columns) or "1"


@dataclass(frozen=True, eq=False)
class Formula:
    response: Node
    fixed: Terms
    offsets: tuple[Node, ...]
    random: tuple[RandomSpec, ...]
    covariates: tuple[str, ...]  # every column that the right side computes with
    ids: tuple[str, ...]  # the grouping columns


def parse_formula(source: object) -> Formula:
    if not isinstance(source, str):
        raise BootcoverError(f"The formula must be text such as {_EXAMPLE}, not {type(source).__name__}.")
    return _parse_formula(source)


def parse_predictor(source: object, option: str) -> Terms:
    """The formula of an option of `fit`, such as its dispersion: fixed effects alone."""
    if source is None:
        return _INTERCEPT
    if not isinstance(source, str):
        raise BootcoverError(
            f"{option} must be a formula such as '~ sex' or '~ 1', not {type(source).__name__}."
        )
    return _parse_predictor(source, f"The {option} formula")


@lru_cache(maxsize=256)
def _parse_formula(source: str) -> Formula:
    require_unicode(source, "The formula")
    tree = parse(source) if source.strip() else None
    if tree is None or tree.tags != ("~",):
        raise BootcoverError(f"A formula has a response, one '~' and then its terms, as in {_EXAMPLE}.")
    response, right = tree.args[0].unwrapped(), tree.args[1]
    if right.is_chain("|", "||"):
        raise BootcoverError(f"Put each random term in brackets, as in {_EXAMPLE}.")
    offsets: dict[str, Node] = {}
    random: list[RandomSpec] = []

    def claim(node: Node) -> bool:
        if node.is_call("offset"):
            refuse_structures(node)
            offsets[node.text] = _only_argument(node)
            return True
        random.extend(blocks := _random_blocks(node))
        require_few_terms(len(random))
        return bool(blocks)

    fixed = expand(right, claim)
    computed = [*fixed.used(), *offsets.values()]
    for spec in random:
        computed += [spec.time] if spec.time else spec.effects.used()
    _require_computable([*(response.args if response.is_call("cbind") else [response]), *computed])
    if any(node.text == response.text for node in fixed.used()):
        raise BootcoverError(f"The response {response.text!r} is also among the terms. Remove it from them.")
    ids = tuple(dict.fromkeys(column for spec in random for column in spec.columns))
    return Formula(response, fixed, tuple(offsets.values()), tuple(random), column_names(computed), ids)


@lru_cache(maxsize=256)
def _parse_predictor(source: str, what: str) -> Terms:
    require_unicode(source, what)
    tree = parse(source)
    if tree.is_chain("~"):
        raise BootcoverError(f"{what} has no response. Write it as '~ sex'.")
    right = tree.args[0] if tree.kind == "unary" and tree.value == "~" else tree
    for _, node in right.summands():
        if node.is_chain("|", "||") or node.is_call("offset", "ar1"):
            raise BootcoverError(
                f"{what} takes fixed effects only, and no offset. Remove {node.text[:60]!r}."
            )
    terms = expand(right)
    if not terms.intercept:
        raise BootcoverError(f"{what} needs its intercept. Remove the '0 +' or '- 1'.")
    _require_computable(terms.used())
    return terms


def _require_computable(nodes: list[Node]) -> None:
    for node in nodes:
        refuse_structures(node)
    require_known_functions(nodes)


def require_few_terms(count: int) -> None:
    if count > MAX_RANDOM_TERMS:
        raise BootcoverError(f"The formula has too many random terms; the limit is {MAX_RANDOM_TERMS}.")


def _only_argument(call: Node) -> Node:
    if len(call.args) != 1:
        raise BootcoverError(f"In {call.text!r}, {call.value}() takes one argument.")
    return call.args[0].unwrapped()


def _effects(bar: Node) -> Terms:
    if len(bar.args) != 2:
        raise BootcoverError(f"({bar.text}) has more than one bar. Write one term per grouping factor.")
    effects = expand(bar.args[0])
    if not effects.intercept and not effects.terms:
        raise BootcoverError(f"({bar.text}) has no effect in it. For a random intercept write (1 | group).")
    return effects


def _random_blocks(node: Node) -> list[RandomSpec]:
    """Empty for a fixed term."""
    if node.is_chain("|", "||"):
        return _blocks(node)
    if not node.is_call("ar1", "us", "diag") or not (node.args and node.args[0].unwrapped().is_chain(*BARS)):
        return []
    if node.value == "ar1":
        return _ar1_blocks(node)
    return [replace(block, diagonal=node.value == "diag") for block in _blocks(_only_argument(node))]


def _blocks(bar: Node) -> list[RandomSpec]:
    effects, groupings = _effects(bar), _groupings(bar.args[1])
    parts = [effects]
    if bar.tags == ("||",):
        parts = [_INTERCEPT] * effects.intercept
        parts += [Terms(False, effects.variables, (term,)) for term in effects.terms]
    return [RandomSpec(columns, part) for part in parts for columns in groupings]


def _ar1_blocks(call: Node) -> list[RandomSpec]:
    bar = _only_argument(call)
    effects = _effects(bar)
    groupings = [()] if bar.args[1].unwrapped().text == "1" else _groupings(bar.args[1])
    if effects.intercept or len(effects.used()) != 1 or bar.tags != ("|",):
        raise BootcoverError(f"Write {call.text!r} as ar1(0 + factor(time) | group), with one time variable.")
    return [RandomSpec(columns, _INTERCEPT, effects.used()[0]) for columns in groupings]


def _groupings(node: Node) -> list[tuple[str, ...]]:
    """The columns of each factor after a bar, innermost first: `a/b` gives (b, a) and (a,)."""
    node = node.unwrapped()
    if node.kind == "name":
        return [(node.value,)]
    if node.is_call("factor", "as.factor"):
        return _groupings(_only_argument(node))
    if node.is_chain("/") and len(node.args) <= MAX_RANDOM_TERMS:
        nested = _groupings(node.args[0])
        for arg in node.args[1:]:
            nested = [tuple(dict.fromkeys(inner + nested[0])) for inner in _groupings(arg)] + nested
        return nested
    if node.is_chain(":") or (node.is_call("interaction") and node.args and not any(node.tags)):
        parts = [_groupings(arg) for arg in node.args]
        if all(len(part) == 1 for part in parts):
            return [tuple(dict.fromkeys(column for part in parts for column in part[0]))]
    raise BootcoverError(
        f"The grouping {node.text[:60]!r} is not supported. After the bar write a column, a:b or a/b; "
        "crossed factors are (1 | a) + (1 | b)."
    )
