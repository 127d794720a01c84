"""What a search knows of one model."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field

from gaussmix.em.records import Fit
from gaussmix.search.moves import Moves

KEPT = 3


@dataclass
class Cell:
    near: float  # how far below the best a likelihood can be, with the order still in doubt
    fits: list[Fit] = field(default_factory=list)  # distinct optima, best first
    moves: Moves | None = None
    oversplit: Fit | None = None  # a fit with extra components, to be merged back down
    failures: int = 0  # rounds since it last improved
    # Where climbs ended, as merits:
    finished: list[float] = field(default_factory=list)  # sound ones that converged
    unfinished: list[float] = field(default_factory=list)  # sound ones that were cut short
    converged_ends: list[float] = field(default_factory=list)  # all that converged, spikes too
    fresh: list[float] = field(default_factory=list)  # those from fresh partitions
    near_misses: int = 0  # how many sound ones ended near the best, but not at it
    has_improved: bool = False  # whether its neighbours have yet to see its best fit
    is_rugged: bool = False  # whether fresh starts disagree, and the best fit's components are not Gaussian
    stiffened: bool = False
    closed: bool = False  # whether each distinct row has its own component

    @property
    def leader(self) -> Fit:
        return functools.reduce(lambda best, fit: fit if fit.is_preferred_to(best) else best, self.fits)

    def _near_gaps(self, likelihoods: list[float], distinct: float) -> list[float]:
        gaps = (self.fits[0].log_evidence - likelihood for likelihood in likelihoods)
        return [gap for gap in gaps if distinct < abs(gap) < self.near]

    def is_unanimous(self, distinct: float) -> bool:
        return len(self.fresh) > 1 and all(abs(end - self.fits[0].log_evidence) < distinct for end in self.fresh)

    def count_fresh_ends(self, nat: float) -> int:
        return len({round(end / nat) for end in self.fresh})

    def count_rivals(self, distinct: float) -> int:
        """Other optima that are nearly as good. The more there are, the likelier a better one is."""
        return len({round(gap / (2 * distinct)) for gap in self._near_gaps(self.converged_ends, distinct)})

    def offer(self, fit: Fit, distinct: float) -> None:
        if not self.fits or fit.log_evidence > self.fits[0].log_evidence + distinct:
            self.has_improved = (
                self.has_improved or not self.fits or fit.log_evidence > self.fits[0].log_evidence + 4 * distinct
            )
            self.moves, self.failures = None, 0
        if all(
            old.log_evidence < fit.log_evidence or old.log_evidence >= fit.log_evidence + distinct for old in self.fits
        ):
            others = [old for old in self.fits if abs(old.log_evidence - fit.log_evidence) >= distinct]
            self.fits = sorted([*others, fit], key=lambda fit: -fit.log_evidence)[:KEPT]
        if not fit.degeneracies:
            (self.finished if fit.converged else self.unfinished).append(fit.log_evidence)
        # A climb that was cut short just below the best was on its way there.
        misses = self._near_gaps(self.finished, distinct) + self._near_gaps(self.unfinished, 4 * distinct)
        self.near_misses = len(misses)
