"""The sketch: the mean of each test function over the rows seen."""

from __future__ import annotations

import copy
import functools
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from gaussmix.arrays import Array
from gaussmix.checks import check_count, checked_names, frozen, make_rng
from gaussmix.data.inputs import as_rows, check_columns
from gaussmix.data.rows.base import Rows, Summary
from gaussmix.data.rows.block import Block, counted_weights
from gaussmix.distribution.mixture import Mixture
from gaussmix.distribution.test_functions import checked_test_functions
from gaussmix.estep.base import EStep
from gaussmix.estep.choice import choose_e_step
from gaussmix.files import PathLike, reading_document, write_document
from gaussmix.moments.design import design
from gaussmix.moments.guide import Guide, pilot_size, refuse_gaps
from gaussmix.parameters.layout import Factors, Layout
from gaussmix.parameters.noise import Noise

FORMAT_VERSION = 1


def require_plain(rows: Rows) -> None:
    if not rows.is_plain:
        raise ValueError("The method of moments cannot use errors, bounds or a window. Use GaussianMixture.")


def _block_sums(e_step: type[EStep], functions: Factors, block: Block) -> Summary:
    if block.has_gaps:
        refuse_gaps(block.values[counted_weights(block) > 0])
    return e_step.sketch(functions, block)


def _guide_entry(guide: Guide) -> dict[str, Any]:
    noise = guide.noise
    return {
        "junk": noise.share,
        "has_background": noise.share * guide.n_rows > guide.n_rows**0.5,  # Only release 0.1 reads this.
        "log_widths": noise.log_widths.tolist(),
        "depth": noise.depth,
        "n_rows": guide.n_rows,
        "moments": None if guide.moments is None else guide.moments.tolist(),
        **guide.mixture._parameters(),
    }


def _read_guide(entry: dict[str, Any], sketch: Sketch) -> Guide:
    """Files from release 0.1 have only the mixture and its share of junk."""
    mixture, (count, d) = Mixture(entry["weights"], entry["means"], entry["covariances"]), sketch.centers.shape
    log_widths = np.array(frozen("log_widths", entry.get("log_widths", sketch._log_widths())))
    noise = Noise(float(entry["junk"]), log_widths, float(entry.get("depth", 0)))
    n_rows = float(entry.get("n_rows", min(pilot_size(None), sketch._n_rows or np.inf)))
    moments = None if entry.get("moments") is None else frozen("moments", entry["moments"])
    is_shaped = mixture.n_features == d and log_widths.shape == (d,) and (moments is None or moments.shape == (count,))
    if not (is_shaped and 0 <= noise.share < 1 and np.isfinite(noise.depth) and 0 < n_rows < np.inf):
        raise ValueError("its guide does not match its test functions.")
    return Guide(mixture, noise, n_rows, moments)


class Sketch:
    """The means of Gaussian test functions exp(−‖x − center‖² / (2·scale²)) over all the rows that it has seen.

    It starts empty. `Sketch.design` chooses the test functions for you, and `MomentMixture.fit_sketch` fits to the
    result. Sketches with the same test functions add: `a + b` and `sum(sketches)` are new sketches of all their rows.

    Parameters
    ----------
    centers : array_like of shape (J, d)
        The test functions' centres; (J,) for one column.
    scales : float or array_like of shape (J,) or (J, d)
        Their widths, all positive. (J, d) is for columns in different units, and must have the same proportions in
        every row.

    Attributes
    ----------
    feature_names : tuple of str or None
        The columns' names, from the first rows that had any. Later tables are checked against them.

    References
    ----------
    - V. Spokoiny's method of moments for Gaussian mixtures, as the `gmm-recovery` package describes it.

    Examples
    --------
    >>> from gaussmix import Sketch
    >>> a = Sketch(centers=[0, 1], scales=1).update([0, 0, 0])
    >>> b = Sketch(centers=[0, 1], scales=1).update([1])
    >>> a + b
    <Sketch of 4 rows: 2 test functions in 1-D>
    >>> (a + b).moments.round(3)
    array([0.902, 0.705])
    """

    def __init__(self, centers: ArrayLike, scales: ArrayLike) -> None:
        self._centers, self._scales = checked_test_functions(centers, scales)
        self._sums, self._mass, self._n_rows = np.zeros(len(self._centers)), 0.0, 0
        self.feature_names: tuple[str, ...] | None = None
        self._guide: Guide | None = None

    @classmethod
    def design(
        cls,
        pilot_rows: Any,
        max_components: int | None,
        random_state: Any = None,
        *,
        covariance_type: str = "auto",
        n_test_functions: int | None = None,
    ) -> Sketch:
        """An empty sketch whose test functions suit data like `pilot_rows`.

        Parameters
        ----------
        pilot_rows : array_like or table or path
            A sample of all the data: a group that it lacks will count as outliers. It is not added to the sketch.
        max_components : int or None
            The most components that you will fit. With None, the pilot decides how many groups to cover.
        random_state : int or Generator or RandomState, default=None
            The source of random numbers. None draws from NumPy's global state.
        covariance_type : str, default="auto"
            The family to design for: "spherical", "diag", "full", or "auto" to choose by BIC on the pilot.
        n_test_functions : int, default=None
            How many to place. None suits the number to the model, up to 4,000.

        Returns
        -------
        Sketch
            The empty sketch. Update a `copy.copy` of it on each shard, so that the results add.
        """
        check_count("max_components", 1 if max_components is None else max_components, 1)
        counts = None if max_components is None else list(range(1, max_components + 1))
        return cls._designed(as_rows(pilot_rows), counts, covariance_type, n_test_functions, make_rng(random_state))

    @classmethod
    def _designed(
        cls, rows: Rows, counts: list[int] | None, kind: str, count: int | None, rng: np.random.Generator
    ) -> Sketch:
        centers, scales, guide, pilot = design(rows, counts, kind, count, rng)
        sketch = cls(centers, scales)
        sketch._guide = replace(guide, moments=cls(centers, scales).update(pilot.rows).moments)
        sketch.feature_names = rows.names
        return sketch

    def _log_widths(self) -> Array:
        """Of the box that the test functions reach."""
        reach = self._scales.reshape(len(self._scales), -1)
        return np.log((self._centers + reach).max(axis=0) - (self._centers - reach).min(axis=0))

    @property
    def centers(self) -> Array:
        """The test functions' centres, as (J, d)."""
        return self._centers

    @property
    def scales(self) -> Array:
        """The test functions' widths, as (J,), or (J, d) where the columns have units of their own."""
        return self._scales

    @property
    def moments(self) -> Array:
        """Each test function's weighted mean over the rows seen, as (J,). They are 0 while the sketch is empty."""
        return self._sums / (self._mass or 1.0)

    @property
    def n_samples(self) -> float:
        """The total weight of the rows seen."""
        return int(self._mass) if self._mass.is_integer() else self._mass

    def _emptied(self) -> Sketch:
        empty = copy.copy(self)
        empty._sums, empty._mass, empty._n_rows = np.zeros(len(self._centers)), 0.0, 0
        return empty

    def _as_factors(self) -> Factors:
        """Each test function as a diagonal Gaussian with a peak of 1."""
        n_functions, d = self._centers.shape
        functions = Factors.zeros(n_functions, Layout.of(d, False))
        functions.means[:] = self._centers
        functions.whiteners[:] = 1 / self._scales.reshape(n_functions, -1)
        return functions

    def update(self, X: Any, sample_weight: Any = None) -> Self:
        """Add rows, in one read. If any is refused, the sketch stays as it was.

        Parameters
        ----------
        X : array_like or table or path
            The rows, as (n, d), or (n,) for one column. Missing values are refused.
        sample_weight : array_like of shape (n,) or str, default=None
            Frequencies: a row of weight 2 counts as two rows. For files and Dask frames it may name a column.

        Returns
        -------
        self
            This sketch, changed in place.
        """
        n_functions, d = self._centers.shape
        if getattr(X, "shape", None) in ((0,), (0, d)):  # An empty shard.
            return self
        rows = as_rows(X, sample_weight, like=(self.feature_names, d))
        check_columns(rows, d, self.feature_names, "Sketch")
        require_plain(rows)
        sums, mass, n_rows = rows.reduce(
            functools.partial(_block_sums, choose_e_step(rows), self._as_factors()), n_functions * (2 + d / 6)
        )
        self._sums, self._mass, self._n_rows = (self._sums + sums, self._mass + float(mass), self._n_rows + int(n_rows))
        self.feature_names = self.feature_names or rows.names
        return self

    def __add__(self, other: Sketch) -> Sketch:
        if not isinstance(other, Sketch):
            return NotImplemented
        if not (np.array_equal(self._centers, other._centers) and np.array_equal(self._scales, other._scales)):
            raise ValueError(
                "These sketches have different test functions, so they cannot be added. Design one sketch, and "
                "update a copy of it on each shard."
            )
        if self.feature_names and other.feature_names and self.feature_names != other.feature_names:
            raise ValueError(f"These sketches have different columns: {self.feature_names} and {other.feature_names}.")
        total = copy.copy(other if self._guide is None else self)
        total._sums, total._mass = self._sums + other._sums, self._mass + other._mass
        total._n_rows = self._n_rows + other._n_rows
        total.feature_names = self.feature_names or other.feature_names
        return total

    def __radd__(self, other: int) -> Sketch:
        """So that `sum(sketches)` works."""
        return copy.copy(self) if isinstance(other, int) and other == 0 else NotImplemented

    def save(self, path: PathLike) -> None:
        """Write a sketch file: JSON that reads back exactly.

        The centres are in the file. With the published strategies they are near-copies of rows, and with the default
        design they can be where a group is tiny: guard the file as you would the data.

        Parameters
        ----------
        path : str or path
            Where to write. If the write fails, an earlier file is left whole.
        """
        document = {
            "format": "gaussmix.sketch",
            "version": FORMAT_VERSION,
            "feature_names": self.feature_names,
            "n_rows": self._n_rows,
            "total_weight": self._mass,
            "guide": self._guide and _guide_entry(self._guide),
            "centers": self._centers.tolist(),
            "scales": self._scales.tolist(),
            "sums": self._sums.tolist(),
        }
        write_document(path, document)

    @classmethod
    def load(cls, path: PathLike) -> Sketch:
        """Read a sketch file. No code in it is run.

        Parameters
        ----------
        path : str or path
            A file from `save`.

        Returns
        -------
        Sketch
            The saved sketch, ready to update, add or fit.
        """
        with reading_document(path, "sketch", FORMAT_VERSION) as document:
            sketch = cls(document["centers"], document["scales"])
            sketch._sums = frozen("sums", document["sums"])
            sketch._mass = float(document["total_weight"])
            sketch._n_rows = int(document["n_rows"])
            sketch._guide = _read_guide(document["guide"], sketch) if document["guide"] else None
            sketch.feature_names = checked_names(document["feature_names"], sketch._centers.shape[1])
            within = (
                sketch._sums.min(initial=0) >= 0 and sketch._sums.max(initial=0) <= sketch._mass * (1 + 1e-9) < np.inf
            )
            if sketch._sums.shape != sketch._centers.shape[:1] or not within:
                raise ValueError("its sums do not match its test functions and its total weight.")
        return sketch

    def __repr__(self) -> str:
        return f"<Sketch of {self.n_samples} rows: {len(self._centers)} test functions in {self._centers.shape[1]}-D>"
