"""From a table and a formula to frozen arrays."""

from bootcover.design.build import build_design
from bootcover.design.frozen import Design

__all__ = ["Design", "build_design"]
