"""What a search knows of one model."""

from __future__ import annotations

from dataclasses import dataclass, field

from gaussmix.em.moves import Moves
from gaussmix.em.records import Fit

KEPT = 3


@dataclass
class Cell:
    """What is known of one model."""

    fits: list[Fit] = field(default_factory=list)  # distinct optima, best first
    moves: Moves | None = None
    swollen: Fit | None = None  # a fit with extra components, to be merged back down
    failures: int = 0  # rounds since it last improved
    near_misses: int = 0  # climbs that ended near the best, finished or not
    summits: list[float] = field(default_factory=list)  # the likelihoods of the climbs that converged
    fresh: list[float] = field(default_factory=list)  # the likelihoods that fresh partitions led to
    news: bool = False  # whether its neighbours have yet to see its best fit
    stiffened: bool = False
    closed: bool = False  # whether each distinct row has its own component

    def is_unanimous(self, distinct: float) -> bool:
        return len(self.fresh) > 1 and all(abs(end - self.fits[0].merit) < distinct for end in self.fresh)

    def count_rivals(self, distinct: float, near: float) -> int:
        """Other optima that are nearly as good. The more there are, the likelier a better one is."""
        gaps = (self.fits[0].merit - end for end in self.summits)
        return len({round(gap / (2 * distinct)) for gap in gaps if distinct < abs(gap) < near})

    def offer(self, fit: Fit, distinct: float, near: float) -> None:
        if self.fits and not fit.flaws and distinct < abs(fit.merit - self.fits[0].merit) < near:
            self.near_misses += 1
        if not self.fits or fit.merit > self.fits[0].merit + distinct:
            self.news = self.news or not self.fits or fit.merit > self.fits[0].merit + 4 * distinct
            self.moves, self.failures = None, 0
        if all(old.merit < fit.merit or old.merit >= fit.merit + distinct for old in self.fits):
            others = [old for old in self.fits if abs(old.merit - fit.merit) >= distinct]
            self.fits = sorted([*others, fit], key=lambda fit: -fit.merit)[:KEPT]
