"""What the import contracts in pyproject.toml cannot say."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import bootcover

PACKAGE = Path(bootcover.__file__).parent
ALLOWED = [
    ("model.fitted", "inference.confidence"),
]


def modules():
    for path in sorted(PACKAGE.rglob("*.py")):
        name = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
        yield name, ast.parse(path.read_text(encoding="utf-8"))


def imported_names(tree):
    """Wherever the statement stands: in a function too, or under TYPE_CHECKING."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "Imports are absolute."
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_only_the_model_reads_its_own_internals():
    found = [
        f"{name}:{node.lineno}"
        for name, tree in modules()
        if not name.startswith("bootcover.model")
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute)
        and node.attr in ("coordinates", "layout", "effects")
        and (node.attr == "coordinates" or "problem" in ast.unparse(node.value).rpartition(".")[2])
    ]
    assert found == []


def test_no_circle_of_imports():
    trees = dict(modules())
    graph = {
        name: {each if each in trees else each.rpartition(".")[0] for each in imported_names(tree)} - {name}
        for name, tree in trees.items()
    }
    for importer, imported in ALLOWED:
        graph.get(f"bootcover.{importer}", set()).discard(f"bootcover.{imported}")
    assert len(list(TopologicalSorter(graph).static_order())) >= len(trees) > 100
