"""Refusing a fit that cannot be done, before any time goes on it."""

from gaussmix.data.rows.base import Rows
from gaussmix.em.options import Options, component_counts
from gaussmix.estep.choice import choose_e_step
from gaussmix.memory import TooLargeError, require_memory
from gaussmix.parameters.families import Family
from gaussmix.search.effort import EFFORT

_PARAMETER_COPIES = 20  # the loop's state, the sums in flight, and the results
_MOST_ALGEBRA = 1e11  # components × columns³. Each of a fit's hundreds of steps then takes many seconds.


def check_request(rows: Rows, families: list[Family], options: Options) -> list[int] | None:
    """Refuse what cannot be done, the cheapest checks first. Returns the numbers of components to try."""
    d = rows.n_columns
    largest = max(component_counts(options.n_components, rows.n_rows) or [EFFORT.first_range])
    needed = 8 * _PARAMETER_COPIES * largest * max(family.layout.width for family in families)
    require_memory(
        needed, f"Fitting {largest} components to {d} columns", "Use fewer of either, or a diagonal covariance"
    )
    if any(family.full for family in families) and largest * d**3 > _MOST_ALGEBRA and not options.has_all_inits:
        raise TooLargeError(
            f"Fitting {largest} covariance matrices to {d} columns would take too long: components × columns³ is "
            f"limited to {_MOST_ALGEBRA:.0e}. Use a diagonal covariance ('diag'), or fewer columns, such as the first "
            "principal components."
        )
    rows.require_observations()
    choose_e_step(rows, any(family.full for family in families), options.has_background)
    counts = component_counts(options.n_components, rows.survey.n_used)
    if counts is None or len(counts) * len(families) > 1:
        if options.has_inits or options.fixed:
            raise ValueError("Starting values belong to one model: give a single n_components and covariance_type.")
        if rows.survey.mass < 2 <= rows.survey.n_used:
            raise ValueError(
                f"The weights sum to {rows.survey.mass:.3g}, but they count as frequencies when models are compared. "
                "Scale them to sum to the number of observations."
            )
    return counts
