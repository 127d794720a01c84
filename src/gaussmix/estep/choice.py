"""Which E-step reads which rows, and what none of them can."""

from collections.abc import Callable
from typing import NamedTuple

from gaussmix.data.rows.base import Rows
from gaussmix.data.rows.labelled import LabelledRows
from gaussmix.data.rows.sets import SetRows
from gaussmix.estep.base import EStep
from gaussmix.estep.dense import Dense
from gaussmix.estep.errors import MeasurementErrors
from gaussmix.estep.intervals import Intervals
from gaussmix.estep.labelled import Labelled
from gaussmix.estep.missing import MissingValues
from gaussmix.estep.pruned import Pruned
from gaussmix.estep.sets import OwnRows


def _on_device() -> type[EStep]:
    from gaussmix.estep.device import OnDevice  # PyTorch is optional, and slow to import.

    return OnDevice


class Support(NamedTuple):
    e_step: Callable[[], type[EStep]]
    takes_matrices: bool = True  # or only the axis-aligned families
    takes_noise: bool = True


_INTERVALS = Support(lambda: Intervals, takes_matrices=False, takes_noise=False)

# For each kind of observation and each processor: its E-step, or the reason that there is none.
SUPPORT: dict[tuple[str, str], Support | str] = {
    ("complete", "CPU"): Support(lambda: Dense),
    ("complete", "GPU"): Support(_on_device),
    ("missing", "CPU"): Support(lambda: MissingValues),
    ("missing", "GPU"): (
        "The data has missing values (NaN), which the GPU path does not cover. Fit it on the CPU: pass "
        "device='cpu' or, for a tensor, X.cpu()."
    ),
    ("errors", "CPU"): Support(lambda: MeasurementErrors),
    ("bounds", "CPU"): _INTERVALS,
    ("a window", "CPU"): _INTERVALS,
    ("shortlists", "CPU"): Support(lambda: Pruned),
    ("labels", "CPU"): Support(lambda: Labelled, takes_noise=False),
    ("sets", "CPU"): Support(lambda: OwnRows, takes_noise=False),
}


def _kind_of_observation(rows: Rows) -> str:
    """Rows with extras are named for them. Rows that have not been surveyed may have missing values."""
    if isinstance(rows, SetRows):
        return "sets"
    if isinstance(rows, LabelledRows):
        return "labels"
    if rows.extra_shapes:
        return " and ".join(rows.extra_shapes)
    if rows.window is not None:
        return "a window"
    return "complete" if rows.has_gaps is False else "missing"


def support_for(rows: Rows) -> Support:
    kind, processor = _kind_of_observation(rows), "GPU" if rows.on_device else "CPU"
    entry = SUPPORT.get((kind, processor), f"Rows with {kind} are not supported on the {processor}.")
    if not isinstance(entry, str):
        return entry
    if rows.has_gaps is None:  # Refuse only what is known to be there.
        _ = rows.survey
        return support_for(rows)
    raise ValueError(entry)


def choose_e_step(rows: Rows, full: bool = False, with_noise: bool = False) -> type[EStep]:
    """For models that have covariance matrices if `full`, and a noise component if `with_noise`."""
    support = support_for(rows)
    if full and not support.takes_matrices:
        raise ValueError(
            f"Rows with {_kind_of_observation(rows)} need an axis-aligned covariance: 'diag', 'spherical', EII, EEI, "
            "VEI or EVI. Set covariance_type (--covariance) to one of them, or to 'auto'."
        )
    if with_noise and not support.takes_noise:
        raise ValueError(f"Rows with {_kind_of_observation(rows)} cannot have a noise component.")
    return support.e_step()
