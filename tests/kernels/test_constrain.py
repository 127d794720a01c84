"""The closed-form M-steps against their formulas."""

import numpy as np
import oracle
import pytest
from helpers import as_matrices, random_gaussians

from gaussmix.kernels.constrain import constrain
from gaussmix.parameters.families import Family
from gaussmix.parameters.layout import Parameters, Statistics, spans_of


@pytest.mark.parametrize("codes", [("EII", "VII", "EEI", "VVI"), ("EEE", "VVV", "EEE")], ids=["diagonal", "full"])
@pytest.mark.parametrize("d", [2, 5])
@pytest.mark.parametrize(("own", "least", "ridge"), [(0, 0, 0), (4, 0, 0), (0, 4, 0), (0, 0, 0.3), (4, 4, 0.3)])
def test_a_batch_of_families_with_floors_and_a_ridge(codes, d, own, least, ridge):
    rng, families = np.random.default_rng(0), [Family(code, d) for code in (codes[0], *codes)]
    sizes = [2, 3, 4, 1, 3][: len(families)]
    models = [Statistics.of(*random_gaussians(k, d, m)).in_layout(families[m].layout) for m, k in enumerate(sizes)]
    statistics, spans = Statistics.joined(models), spans_of(sizes)[1:]
    own_floors, floor = own * rng.random((sum(sizes), d)), least * np.append(rng.random(d), 1)
    params, constraints = Parameters.zeros(sum(sizes), statistics.layout), np.array([f.constraints for f in families])
    constrain(
        statistics.array, spans, constraints, own_floors, np.tile(floor, (len(sizes), 1)), float(ridge), params.array
    )
    for m, low, high in spans:
        given, found = models[m], params[low:high]
        expected = oracle.closed_form(
            families[m].code, given.weights, as_matrices(given), own_floors[low:high], floor, ridge
        )
        np.testing.assert_allclose(as_matrices(found), expected, rtol=1e-12)
        assert np.array_equal(found.weights, given.weights) and np.array_equal(found.means, given.means)
    assert not params.array[:2].any()
