"""A column as the labels that a model sees."""

from bootcover.tables.columns import Columns


def labels(table, name):
    factor = Columns(table, indexed=False).labelled(name)
    return [[*factor.labels, None][code] for code in factor.codes]
