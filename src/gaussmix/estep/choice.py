"""Which E-step reads which rows, and what none of them can."""

from collections.abc import Callable

from gaussmix.data.rows.base import Rows
from gaussmix.data.rows.sets import SetRows
from gaussmix.estep.base import EStep
from gaussmix.estep.dense import Dense
from gaussmix.estep.missing import MissingValues
from gaussmix.estep.pruned import Pruned
from gaussmix.estep.sets import OwnRows


def _on_device() -> type[EStep]:
    from gaussmix.estep.device import OnDevice  # PyTorch is optional, and slow to import.

    return OnDevice


# For each kind of observation and each processor: what gives the E-step, or the reason that there is none.
SUPPORT: dict[tuple[str, str], Callable[[], type[EStep]] | str] = {
    ("complete", "CPU"): lambda: Dense,
    ("complete", "GPU"): _on_device,
    ("missing", "CPU"): lambda: MissingValues,
    ("shortlists", "CPU"): lambda: Pruned,
    ("sets", "CPU"): lambda: OwnRows,
    ("missing", "GPU"): (
        "The data has missing values (NaN), which the GPU path does not cover. Fit it on the CPU: pass "
        "device='cpu' or, for a tensor, X.cpu()."
    ),
}


def _kind_of_observation(rows: Rows) -> str:
    """Rows with extras are named for them. Rows that have not been surveyed may have missing values."""
    if isinstance(rows, SetRows):
        return "sets"
    if rows.extra_shapes:
        return " and ".join(rows.extra_shapes)
    return "complete" if rows.has_gaps is False else "missing"


def choose_e_step(rows: Rows) -> type[EStep]:
    kind, processor = _kind_of_observation(rows), "GPU" if rows.on_device else "CPU"
    entry = SUPPORT.get((kind, processor), f"Rows with {kind} are not supported on the {processor}.")
    if not isinstance(entry, str):
        return entry()
    if rows.has_gaps is None:  # Refuse only what is known to be there.
        _ = rows.survey
        return choose_e_step(rows)
    raise ValueError(entry)
