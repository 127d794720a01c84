"""Which M-step a batch of models gets."""

from collections.abc import Sequence

from gaussmix.em.mstep.base import MStep
from gaussmix.em.mstep.fixed import FixedParameters
from gaussmix.em.mstep.likelihood import TO_THE_END, Likelihood
from gaussmix.em.records import Rules, Start, spans_of
from gaussmix.model.families import Family
from gaussmix.rows.block import Array


def make_m_step(starts: Sequence[Start], rules: Rules, turning: tuple[float, int] = TO_THE_END) -> MStep:
    m_step: MStep = Likelihood(starts, rules, turning)
    return m_step if rules.held is None else FixedParameters(m_step, rules.held)


def maximised(family: Family, moments: Array, rules: Rules) -> Array:
    """One model's parameters, given these moments."""
    m_step, spans = make_m_step([Start(family, moments, 0)], rules), spans_of([len(moments)])
    m_step.maximise(moments, spans)
    m_step.factors(spans)  # Factorising raises a matrix to the floor.
    return m_step.params
