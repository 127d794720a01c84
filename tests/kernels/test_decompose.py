"""The iterative M-steps against plain ones. They are run through `Likelihood`, which keeps the kernel's frames."""

import numpy as np
import oracle
import pytest
from helpers import as_matrices, random_gaussians

from gaussmix.em.batch import Starts
from gaussmix.em.mstep.likelihood import TO_THE_END, Cycles, Likelihood
from gaussmix.em.records import Settings, Start
from gaussmix.parameters.families import Family
from gaussmix.parameters.layout import Parameters, Statistics, spans_of


def m_step_for(codes, d, cycles=TO_THE_END, floor=0.0):
    """A batch of models of three components, whose axes start from those of other statistics."""
    starts = []
    for m, code in enumerate(codes):
        family = Family(code, d)
        statistics = Statistics.of(*random_gaussians(3, d, m)).in_layout(family.layout)
        nearby = Parameters.of(*random_gaussians(3, d, 10 + m)).in_layout(family.layout)
        starts.append(Start(family, 0, statistics, nearby=nearby))
    m_step = Likelihood(Starts.of(starts), Settings(np.full(d + 1, floor)), cycles)
    return m_step, Statistics.joined([start.statistics for start in starts]), spans_of([3] * len(codes))


@pytest.mark.parametrize(
    ("codes", "d"),
    [(("VEI", "EVI"), d) for d in (2, 17)]
    + [(("VEE", "EVE", "VVE"), d) for d in (2, 3, 5)]
    + [(("EEV", "VEV", "EVV"), d) for d in (2, 5, 15, 16, 33)],  # From 16 columns, LAPACK supplies the axes.
    ids=str,
)
def test_a_batch_of_families_matches_the_plain_m_steps(codes, d):
    m_step, statistics, spans = m_step_for(codes, d)
    m_step.maximise(statistics, spans)
    for m, low, high in spans:
        given, found = statistics[low:high], m_step.params[low:high]
        expected = oracle.decomposed(codes[m], given.weights, as_matrices(given))
        np.testing.assert_allclose(as_matrices(found), expected, rtol=0, atol=2e-5)
        ours, theirs = (oracle.misfit(given.weights, as_matrices(given), c) for c in (as_matrices(found), expected))
        assert ours == pytest.approx(theirs, abs=1e-9)


@pytest.mark.parametrize("code", ["VEE", "EVE", "VVE"])
@pytest.mark.parametrize("d", [4, 16])
def test_each_cycle_gains_what_it_reports(code, d):
    m_step, statistics, spans = m_step_for([code], d, Cycles(0.0, 1))
    misfits, gains = [], []
    for _ in range(4):
        m_step.maximise(statistics, spans)
        misfits.append(oracle.misfit(statistics.weights, statistics.covariances, m_step.params.covariances))
        gains.append(m_step.last_gains[0])
    np.testing.assert_allclose(-np.diff(misfits) / 2, gains[1:], rtol=0, atol=1e-10)
    assert gains[0] > 1e-3


@pytest.mark.parametrize("code", ["EEV", "VEV"])
@pytest.mark.parametrize("d", [3, 16])
def test_a_variance_along_an_axis_is_raised_to_the_floor(code, d):
    m_step, statistics, spans = m_step_for([code], d, floor=0.8)
    m_step.maximise(statistics, spans)
    expected = oracle.decomposed(code, statistics.weights, statistics.covariances, 0.8)
    assert np.linalg.eigvalsh(statistics.covariances).min() < 0.8
    np.testing.assert_allclose(m_step.params.covariances, expected, rtol=0, atol=2e-5)
