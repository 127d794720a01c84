"""The packed layout as kernels see it: one row for each component, of 1 + d + d or 1 + d + d² numbers.

`parameters.layout` names the parts. The kernels' docstrings use these words:

packed: (k, width), for the k components of all a batch's models. A row is a number, a vector of d, and then a
    diagonal of d or a row-major matrix of d², so width is 1 + 2d or 1 + d + d².
spans: (some models, 3), of integers: a model's index, its first component, and the end of its components. Only these
    models are touched. An array with an entry for each model, (models, ...), is indexed by the first column.
flat: a matrix as its d² numbers, row by row
n, d: the numbers of rows and columns
"""

from gaussmix.kernels.compiler.jit import inlined


@inlined
def diagonal_step(row_width: int, d: int) -> int:
    """The distance between a covariance's diagonal entries: 1 in the diagonal layout."""
    return d + 1 if row_width > 1 + 2 * d else 1
