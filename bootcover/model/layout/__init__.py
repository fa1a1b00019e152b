"""From a design to the kernels' layout: bases, the numbering of the effects, and the factor's pattern."""
