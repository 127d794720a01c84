"""The warnings that fits raise."""


class FileNotice(UserWarning):
    """Lines or columns of a file were left out."""


class DegenerateFitWarning(UserWarning):
    """A component rests on too few rows, or on one value of a rounded column."""


class RangeEdgeWarning(UserWarning):
    """The chosen number of components is at the edge of the range that was tried."""


class CoverageWarning(UserWarning):
    """The data lies where the model or the sketch does not describe it."""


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
