"""A fit by any method, with all that is shown of it."""

from dataclasses import dataclass
from typing import Any

from gaussmix.distribution.mixture import Mixture
from gaussmix.text.described import Uncertainty


@dataclass(frozen=True)
class Findings:
    mixture: Mixture
    trace: Any  # EM's mean objective, the variational bound, or the moment solver's loss
    selection: dict[str, Any] | None  # as `GaussianMixture.selection_`; None for the other methods
    uncertainty: Uncertainty | None
