"""What a search beside noise needs: the noise's box, and rows without the junk to make its starts from."""

from dataclasses import replace

import numpy as np

from gaussmix.arrays import Array
from gaussmix.data.rows.array import ArrayRows
from gaussmix.data.rows.base import Rows, Summary
from gaussmix.data.rows.block import Block
from gaussmix.em.pilot import Pilot
from gaussmix.em.records import Settings, Start
from gaussmix.em.tuning.stages import run_tuned_em
from gaussmix.estep.density import Density
from gaussmix.parameters.families import Family
from gaussmix.parameters.noise import Noise
from gaussmix.search.effort import EFFORT
from gaussmix.search.partitions import partitions


def _extents(block: Block) -> Summary:
    return ([block.extent()],)


def box_widths(rows: Rows, pilot: Pilot) -> Array:
    """The logs of each column's range, plus the step that its values were recorded in."""
    ends = np.concatenate(rows.reduce(_extents)[0])
    low, high = np.fmin.reduce(ends), np.fmax.reduce(ends)
    rounding = pilot.scales.resolution.least_variances((low + high)[None] / 2, (high - low)[None] ** 2)[0]
    return np.log(high - low + np.sqrt(12 * np.maximum(rounding, pilot.floor[:-1])))


def rough_guide(rows: Rows, pilot: Pilot, settings: Settings, rng: np.random.Generator) -> Density:
    """A density whose noise takes the rows that lie where the data is thin. It need not know the groups."""
    noise, family = Noise(EFFORT.junk_guess, box_widths(rows, pilot)), Family("diag", pilot.d)
    k = int(np.clip(pilot.n // (3 * EFFORT.speck), 1, EFFORT.rough_components))
    start = Start(family, EFFORT.brief_steps, next(partitions(pilot, family, k, rng)))
    rough = Settings(pilot.floor, prior_strength=None, tops_up=True, noise=noise, tolerance=EFFORT.tolerance)
    (fit,) = run_tuned_em(pilot.rows, pilot, [start], replace(rough, on_pass=settings.on_pass), most_stages=1)
    params = fit.params[fit.params.weights >= min(EFFORT.speck / pilot.n, fit.params.weights.max())]
    return Density(params, noise._replace(share=EFFORT.thin))


def is_tame(guide: Density, values: Array) -> Array:
    return guide.noise_probabilities(ArrayRows(values)) < 0.5


def without_junk(pilot: Pilot, guide: Density | None, k: int) -> Pilot:
    """The rows that the guide does not take for noise, if they are enough to start k components from."""
    if guide is None:
        return pilot
    is_kept = is_tame(guide, pilot.values)
    has_every_column = (~np.isnan(pilot.values[is_kept])).any(axis=0).all()
    return pilot.only(is_kept) if is_kept.sum() >= max(k, pilot.n / 100) and has_every_column else pilot
