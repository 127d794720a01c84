"""The packed layout as kernels see it: one row for each component, of 1 + d + d or 1 + d + d² numbers.

`parameters.layout` names the parts. In the kernels' docstrings, "packed" is such an array, with k rows, and `spans`
is (models, 3): each model's index, its first component, and the end of its components.
"""

from gaussmix.kernels.compiler.jit import inlined


@inlined
def diagonal_step(row_width: int, d: int) -> int:
    """The distance between a covariance's diagonal entries: 1 in the diagonal layout."""
    return d + 1 if row_width > 1 + 2 * d else 1
