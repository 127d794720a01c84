"""Which models `n_components="auto"` tries: the families that stay in the race, and as many components as groups."""

import itertools
from collections.abc import Callable

from gaussmix.distribution.modes import find_modes
from gaussmix.em.records import Fit, Start
from gaussmix.estep.density import Density
from gaussmix.parameters.families import Family
from gaussmix.parameters.layout import pass_cost
from gaussmix.search.driver import Search, sampling_noise
from gaussmix.search.effort import EFFORT


def _may_catch_up(search: Search, families: list[Family], k: int, top: int) -> list[Family]:
    """The families that would come near the leader by `top` components, if each gained as much as the last did."""
    selection, leader, kept = search.selection(), search.best, []
    for family in families:
        if (family, k) in selection.fits and (family, k - 1) in selection.fits:
            before, now = (selection.value(selection.fits[family, count]) for count in (k - 1, k))
            hope = now - max(before - now, 0) * (top - k) - 2 * sampling_noise((family, k)) * search.nat
            if family == leader.family or hope < selection.value(leader):
                kept.append(family)
    return kept or [leader.family]


def try_first_range(search: Search, families: list[Family], top: int) -> None:
    """From 1 to `top` components, a few counts at a time, leaving behind the families that are hopeless."""
    wave: list[int] = []
    for k in range(1, top + 1):
        wave.append(k)
        work = search.terms.rows.n_rows * sum(pass_cost(sum(wave), family.layout) for family in families)
        if k == top or (k > 1 and work > EFFORT.wave_work):
            search.add(itertools.product(families, wave))
            families, wave = _may_catch_up(search, families, k, top), []
    search.run()


def count_groups(fit: Fit) -> int:
    return len(find_modes(Density(fit.params))[0])


def _probe(search: Search, families: list[Family], k: int) -> Fit:
    """The best fit with k components. It is also tried with one component for each of its peaks."""
    search.add((family, k) for family in families)
    widest = next((fit for fit in search.selection().ranked(finished=False) if fit.k == k), search.best)
    if 0 < (spare := widest.k - count_groups(widest)) < widest.k / 2:
        joined = search.moves(widest).joined(spare)
        search.race([Start(widest.family, search.terms.max_steps, start.statistics) for start in joined])
    return widest


def widen(
    search: Search, simplest: Family, top: int, most: int, enlarged: Callable[[Search, list[Family], int], Search]
) -> tuple[Search, int]:
    """Try ever more components if the best fit is near the top, for as long as they find more separate groups.

    Returns the search, which `enlarged` may have moved to more rows, and the most components that are of use.
    """
    limit, misses = top, 0
    if search.best.k < top - 1:
        return search, limit
    groups = count_groups(search.best)
    while top < most:
        leaders = list(dict.fromkeys([search.best.family, simplest]))
        top = min(round(EFFORT.widening * top), most)
        search = enlarged(search, leaders, top)
        widest = _probe(search, leaders, top)
        # Groups are counted in the fit that the criterion prefers, since spare components make peaks by chance.
        found = count_groups(search.best)
        groups, misses = (found, 0) if found > max(groups, search.best.k / 2) else (groups, misses + 1)
        # A lattice looks like a rippled plane until k nears its count, so look further while that is cheap.
        is_blurred = widest.label_entropy > EFFORT.blur * search.mass and count_groups(widest) > top / 2
        is_cheap = search.terms.rows.n_rows * pass_cost(top, widest.family.layout) < EFFORT.probe_work
        if misses >= (EFFORT.look_ahead if is_blurred and is_cheap else 1):
            break
    # Room for a rare group that turns up among all the rows, and to see that one more component does not pay.
    limit = max(limit, min(groups + max(2, groups // 10), most))
    search.keep_only(range(limit + 1))
    return search, limit
