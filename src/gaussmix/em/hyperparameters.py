"""The priors that a user sets on all the parameters: those of variational Bayes, and a mixture to adapt from."""

from typing import NamedTuple

from gaussmix.arrays import Array
from gaussmix.parameters.layout import Parameters


class Hyperparameters(NamedTuple):
    """A Dirichlet prior on the weights, and a Gauss-Wishart one on each component (Bishop 2006, section 10.2).

    On `SetRows`, the mean and the scatter may have a first axis for the data sets.
    """

    n_components: int  # A run may have fewer. The others are then empty, and come last.
    is_process: bool  # whether the weights are broken from a stick (Blei and Jordan 2006)
    concentration: float
    mean_precision: float
    mean: Array  # (d,)
    degrees_of_freedom: float
    scatter: Array  # the inverse of the Wishart's scale, as (d,) or (d, d) by the layout


class Adaptation(NamedTuple):
    """Each component starts with pseudo-rows from the same component of a background mixture."""

    background: Parameters
    strength: float  # pseudo-rows for each component
    n_rows: float  # the real rows that they are weighed against
