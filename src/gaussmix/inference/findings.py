"""A fit by any method, with all that is shown of it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gaussmix.distribution.mixture import Mixture
from gaussmix.estep.classes import Classes
from gaussmix.text.describe import Section
from gaussmix.text.described import Uncertainty
from gaussmix.text.findings import classes_section, tests_section

_MOST_CLASSES = 30  # in a square table


@dataclass(frozen=True)
class Findings:
    mixture: Mixture
    trace: Any  # EM's mean objective, the variational bound, or the moment solver's loss
    selection: dict[str, Any] | None = None  # as `GaussianMixture.selection_`, for EM
    uncertainty: Uncertainty | None = None
    classes: Classes | None = None
    tests: dict[str, Any] | None = None  # from `likelihood_ratio_tests`
    n_test_replicates: int = 0

    def sections(self) -> list[Section]:
        """The tables beyond the mixture's own."""
        found = []
        if self.classes is not None and self.mixture.n_components > 1:
            posteriors = self.classes.posteriors
            if len(posteriors) > _MOST_CLASSES:
                posteriors = np.diagonal(posteriors)[:, None]
            found.append(classes_section(self.classes.counts, posteriors))
        if self.tests is not None:
            found.append(tests_section(self.tests, self.n_test_replicates))
        return found

    def table(self) -> dict[str, Any]:
        """Every model that was tried. A test is in the row of its larger model, as papers have it."""
        assert self.selection is not None
        table = dict(self.selection)
        if self.tests is not None:
            is_tested = table["covariance_type"] == self.mixture._fit["covariance_type"]
            for name in "statistic", "p_value":
                by_k = dict(zip(self.tests["n_components"] + 1, self.tests[name], strict=True))
                table[f"lrt_{name}"] = np.where(is_tested, [by_k.get(k, np.nan) for k in table["n_components"]], np.nan)
        return table
