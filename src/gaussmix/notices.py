"""The warnings that fits raise."""


class FileNotice(UserWarning):
    """Lines or columns of a file were left out, or a fitted column looks like labels or years.

    Examples
    --------
    >>> import pathlib, tempfile, warnings
    >>> from gaussmix import GaussianMixture
    >>> with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(record=True, action="always") as caught:
    ...     path = pathlib.Path(folder, "trees.csv")
    ...     _ = path.write_text("name,height\\nash,2.5\\nelm,3.1\\noak,4.7\\nyew,1.9\\n")
    ...     model = GaussianMixture().fit(path)
    >>> caught[0].category.__name__
    'FileNotice'
    """


class DegenerateFitWarning(UserWarning):
    """A component rests on too few rows, or on one value of a rounded column.

    It is also raised when a much better fit was passed over for that reason, and when missing values, errors, bins or a
    window leave a parameter undetermined. The message names the cause.

    Examples
    --------
    >>> import warnings
    >>> from gaussmix import GaussianMixture
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     model = GaussianMixture(3, random_state=0).fit([0.1, 1.3, 2.2, 3.7, 4.5])
    >>> caught[0].category.__name__
    'DegenerateFitWarning'
    """


class OutlierWarning(UserWarning):
    """A few wild rows were set aside, because they would have taken or wrecked a component. The message names them.

    Examples
    --------
    >>> import warnings
    >>> from gaussmix import GaussianMixture, Mixture
    >>> X, _ = Mixture([0.5, 0.5], [0, 6], [1, 1]).sample(200, random_state=0)
    >>> X[7] = 600
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     model = GaussianMixture(2, random_state=0).fit(X)
    >>> caught[0].category.__name__
    'OutlierWarning'
    """


class RangeEdgeWarning(UserWarning):
    """The chosen number of components is at the edge of the range that was tried.

    A better one may lie beyond it. Widen the range, or use `n_components="auto"`.

    Examples
    --------
    >>> import warnings
    >>> from gaussmix import GaussianMixture, Mixture
    >>> X, _ = Mixture([0.4, 0.3, 0.3], [0, 10, 20], [1, 1, 1]).sample(500, random_state=0)
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     model = GaussianMixture([1, 2], random_state=0).fit(X)
    >>> caught[0].category.__name__
    'RangeEdgeWarning'
    """


class CoverageWarning(UserWarning):
    """A moment fit leaves much of the data unexplained.

    Either the components cannot describe the data, or many rows lie where the model or the sketch does not reach.

    Examples
    --------
    >>> import warnings
    >>> from gaussmix import Mixture, MomentMixture, Sketch
    >>> X, _ = Mixture([0.6, 0.4], [0, 50], [1, 1]).sample(2000, random_state=0)
    >>> sketch = Sketch.design(X[X < 25], 1, random_state=0).update(X)  # The pilot lacks a group.
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     model = MomentMixture(1, random_state=0).fit_sketch(sketch)
    >>> caught[0].category.__name__
    'CoverageWarning'
    """


class NotConverged(UserWarning):
    """The estimators raise this as scikit-learn's ConvergenceWarning."""


def range_edge_warnings(k: int, counts: list[int] | None) -> list[Warning]:
    if counts is None or len(counts) == 1 or not (k == counts[-1] or k == counts[0] > 1):
        return []
    edge = "largest" if k == counts[-1] else "smallest"
    return [
        RangeEdgeWarning(
            f"The best number of components, {k}, is at the edge of the range: it is the {edge} one tried. Widen the "
            "range."
        )
    ]


def tiling_warning(k: int) -> Warning:
    return RangeEdgeWarning(
        f"Stopped at {k} components, since more found no more separate groups: the groups are not Gaussian. A larger "
        f"range, such as n_components=range({k}, {4 * k}) or -k {k}-{4 * k}, would sharpen the density."
    )
