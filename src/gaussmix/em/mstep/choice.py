"""Which M-step a batch of models gets."""

from collections.abc import Sequence

from gaussmix.em.mstep.base import MStep
from gaussmix.em.mstep.fixed import FixedParameters
from gaussmix.em.mstep.likelihood import TO_THE_END, Likelihood
from gaussmix.em.mstep.penalised import Penalised
from gaussmix.em.records import PLAIN, Rules, Start, Tuning, spans_of
from gaussmix.model.families import Family
from gaussmix.rows.block import Array

# All but the last sentence is scikit-learn's wording, which users' code matches.
SINGULAR = (
    "Fitting the mixture model failed because some components have ill-defined empirical covariance "
    "(for instance caused by singleton or collapsed samples). Try to decrease the number of components, "
    "increase reg_covar, or scale the input data. reg_covar='auto' avoids this."
)


def make_m_step(starts: Sequence[Start], rules: Rules, turning: tuple[float, int] = TO_THE_END) -> MStep:
    m_step: MStep = Likelihood(starts, rules, turning)
    if not all(start.tuning.is_plain for start in starts):
        m_step = Penalised(m_step, starts)
    return m_step if rules.held is None else FixedParameters(m_step, rules.held)


def maximised(family: Family, moments: Array, rules: Rules, tuning: Tuning = PLAIN) -> Array:
    """One model's parameters, given these moments."""
    m_step, spans = make_m_step([Start(family, moments, 0, tuning=tuning)], rules), spans_of([len(moments)])
    m_step.maximise(moments, spans)
    m_step.factors(spans)  # Factorising raises a matrix to the floor.
    if m_step.singular[0]:
        raise ValueError(SINGULAR)
    return m_step.params
