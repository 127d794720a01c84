"""Which M-step a batch of models gets."""

from gaussmix.arrays import Array
from gaussmix.em.batch import Starts
from gaussmix.em.mstep.base import MStep
from gaussmix.em.mstep.fixed import FixedParameters
from gaussmix.em.mstep.likelihood import TO_THE_END, Cycles, Likelihood
from gaussmix.em.mstep.noisy import BesideNoise
from gaussmix.em.mstep.penalised import Penalised
from gaussmix.em.records import PLAIN, Settings, Start, Tuning
from gaussmix.parameters.families import Family
from gaussmix.parameters.layout import Parameters, Statistics

# All but the last sentence is scikit-learn's wording, which users' code matches.
SINGULAR = (
    "Fitting the mixture model failed because some components have ill-defined empirical covariance "
    "(for instance caused by singleton or collapsed samples). Try to decrease the number of components, "
    "increase reg_covar, or scale the input data. reg_covar='auto' avoids this."
)


def make_m_step(starts: Starts, settings: Settings, cycles: Cycles = TO_THE_END, mass: float | Array = 1.0) -> MStep:
    # SciPy is slow to import, and most fits need neither of the two M-steps that use it.
    if settings.hyperparameters is not None:
        from gaussmix.em.mstep.variational import Variational

        return Variational(starts, settings, mass)
    m_step: MStep = Likelihood(starts, settings, cycles)
    if settings.adaptation is not None:
        from gaussmix.em.mstep.adapted import Adapted

        m_step = Adapted(m_step, settings.adaptation)
    if settings.noise is not None:
        m_step = BesideNoise(m_step, starts.lineup)
    if starts.tunings.strengths.any() or starts.tunings.top_ups.any():
        m_step = Penalised(m_step, starts)
    return m_step if settings.fixed is None else FixedParameters(m_step, settings.fixed)


def maximised(family: Family, statistics: Statistics, settings: Settings, tuning: Tuning = PLAIN) -> Parameters:
    """One model's parameters, given these statistics."""
    starts = Starts.of([Start(family, 0, statistics, tuning=tuning)])
    m_step, spans = make_m_step(starts, settings), starts.lineup.spans
    m_step.maximise(statistics, spans)
    m_step.factors(spans)  # Factorising raises a matrix to the floor.
    if m_step.singular[0]:
        raise ValueError(SINGULAR)
    return m_step.params
