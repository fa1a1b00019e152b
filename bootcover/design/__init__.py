"""From a table and a formula to frozen arrays."""

from bootcover.design.build import build_design
from bootcover.design.frozen import Design
from bootcover.design.tables import read_table

__all__ = ["Design", "build_design", "read_table"]
