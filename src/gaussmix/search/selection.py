"""The models that were fitted, and the choice among them."""

from collections.abc import Iterable

from gaussmix.em.mstep.choice import SINGULAR
from gaussmix.em.records import Fit
from gaussmix.parameters.criteria import bic_penalty, criteria
from gaussmix.parameters.families import Family

Model = tuple[Family, int]
BOUND = "bound"  # the criterion of variational Bayes, whose fits have paid for their parameters already


class Selection:
    """The best fit so far of each model, to rows of total weight `mass`.

    `n_extra` parameters are counted beyond a family's: more for noise, and fewer for fixed ones.
    """

    def __init__(self, criterion: str, mass: float, n_extra: int = 0) -> None:
        self.criterion, self.mass, self.n_extra = criterion, mass, n_extra
        self.fits: dict[Model, Fit] = {}

    def offer(self, fits: Iterable[Fit]) -> None:
        for fit in fits:
            if fit.failed:
                continue
            old = self.fits.setdefault((fit.family, fit.k), fit)
            if fit.is_preferred_to(old):
                self.fits[fit.family, fit.k] = fit

    def with_fits(self, fits: Iterable[Fit]) -> "Selection":
        """The same comparison, of other fits."""
        selection = Selection(self.criterion, self.mass, self.n_extra)
        selection.offer(fits)
        return selection

    def n_parameters(self, fit: Fit) -> int:
        return fit.family.n_parameters(fit.k) + self.n_extra

    def criteria(self, fit: Fit) -> dict[str, float]:
        return criteria(fit.log_likelihood - fit.rounding_cost, fit.label_entropy, self.n_parameters(fit), self.mass)

    def value(self, fit: Fit) -> float:
        return -2 * fit.log_evidence if self.criterion == BOUND else self.criteria(fit)[self.criterion]

    def extra_penalty(self, model: Model, other: Model) -> float:
        """By how much the criterion charges one model more than another."""
        extra = model[0].n_parameters(model[1]) - other[0].n_parameters(other[1])
        return 0.0 if self.criterion == BOUND else criteria(0.0, 0.0, extra, self.mass)[self.criterion]

    def hidden_penalty(self, model: Model, other: Model) -> float:
        """About how many nats more a fit's own figure charges one model than another."""
        extra = model[0].n_parameters(model[1]) - other[0].n_parameters(other[1])
        return bic_penalty(extra, self.mass) / 2 if self.criterion == BOUND else 0.0

    def ranked(self, finished: bool = True) -> list[Fit]:
        """Sound fits first and, if the runs are `finished`, converged ones. Ties go to the simpler family."""
        if not self.fits:
            raise ValueError(SINGULAR)
        return sorted(
            self.fits.values(),
            key=lambda fit: (
                bool(fit.degeneracies),
                finished and not fit.converged,
                round(self.value(fit), 6),
                sum(fit.family.constraints),
            ),
        )
