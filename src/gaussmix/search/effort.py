"""Every tuned number of the search, with its reason."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Effort:
    # What a step of EM must gain, as a share of what the model leaves unexplained. On speech that is about 0.002 nats
    # for each row, where another hundred steps would buy under 0.1.
    price: float = 0.004
    round_steps: int = 120  # what a round of proposals costs, in steps: a few runs of a few dozen
    least_round_gain: float = 1e-3  # nats for each row. Ways to tile a flat shape differ by this much without end.
    sample_discount: float = 0.5  # Work on a sample is cheap, but only part of its gain is real: the share's root.
    assumed_misfit: float = 0.5  # nats for each row, until a first fit measures it; usual for real tables
    least_misfit: float = 0.06  # what true Gaussians seem to have, by error or with a component misplaced
    sample_misfit: float = 0.005  # the least on a sample, whose last digits the other rows will overrule
    scarce_rows: float = 4  # times the d + 1 or 2 that a covariance needs; with fewer, all of a gain may be chance
    least_chance: float = 0.003  # nats for each parameter that count as unexplained even in a perfect model
    optimism: float = 1.5  # A cut gains about this much more than its estimate, once EM has moved the neighbours.
    decay: float = 0.6  # of a proposal's credibility, with each round that fails
    simpler_rounds: float = 8  # what a whole search in a simpler family costs
    cut_steps: int = 6  # of the power method and of 2-means; enough where a component really hides two groups
    barren: float = 0.36  # a further decay, after a round that finds no new optimum at all, even a worse one
    daring: float = 0.55  # places down the rankings of cuts and merges that a swap is drawn from, for each failure
    most_misfit: float = 0.02  # for each column; beyond it a few odd rows are the cause, which search can mend
    starts: int = 2  # for a lone model: the fewest that can disagree
    cheap_starts: int = 5  # instead, where their passes cost less than Python's overhead, or a tenth of the polish's
    crowded_starts: int = 5  # times as many, where a prior keeps spare components alive: they can sit in many ways
    overhead: float = 2e4  # nanoseconds for each step of a batch, in Python
    few: int = 10  # components, up to which a fresh partition has a fair chance
    small_model: int = 60  # parameters, up to which fresh starts find whatever a simpler family would
    swaps: int = 3  # single swaps in a round; more share its trip through Python, but are seldom the one
    neighbours: int = 4  # that each component may merge with, which keeps the pairs from growing as k²
    steps: int = 100  # for a trial, which only has to be ranked
    slow_steps: int = 500  # instead, under errors, bins or a window, which hide much of what EM needs
    brief_steps: int = 12  # for a fit that is only there to be merged back down
    tolerance: float = 0.02  # nats: enough to rank optima
    retune_tolerance: float = 3.0  # nats; the evidence hardly depends on the tuning
    distinct: float = 0.25  # nats between fits that count as different optima
    kept: int = 4  # optima of one model, since more rows may reorder them
    most_far_rows: int = 256  # from each block, which is ample to place a rare group
    rounded_work: float = 1e7  # nanoseconds in a pass, from which a search in float32 repays its checks
    table_work: float = 2e8  # in a pass for all the models that were asked for, up to which each is polished
    free_work: float = 1e9  # nanoseconds by `pass_cost`, about a quarter of a second, in which a polish has no price
    many: int = 128  # components, from which a pruned pass is the quicker, and k-means the slower start
    last_growth: float = 1.5  # of k in the last round of cuts, which can then choose whom to cut; the others double
    growth_steps: int = 2  # between doublings; the last size gets the rest
    set_rounds: int = 3  # of moves on many small sets at once; after the second, under one in a hundred still gains
    background_contrast: float = 4  # in variance, between a slope and the rows, and between the rows' groups and peaks
    junk_guess: float = 0.2  # the noise's share in a start; EM moves it quickly either way
    rough_components: int = 16  # enough to tell dense regions from thin ones, whatever the groups
    speck: int = 8  # rows; a rough component with fewer is a chance huddle of junk
    thin: float = 0.5  # of the box's mean density. Junk lies below it unless it is over half the rows.
    first_range: int = 9  # components that "auto" always tries, as mclust does
    wave_work: float = 1e6  # nanoseconds in a pass for the models that are started together, before some are dropped
    widening: float = 1.5  # of k, between the sizes that are tried beyond the first range
    look_ahead: int = 6  # such sizes in a row that may find no more groups, where they are cheap: from 9 to 108
    probe_work: float = 4e6  # nanoseconds in a pass, up to which they are
    blur: float = 0.15  # nats of label entropy for each row, above which components overlap as tiles do


EFFORT = Effort()
