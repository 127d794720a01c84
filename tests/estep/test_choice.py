"""Which E-step reads which rows, and which rows are refused."""

import numpy as np
import pytest

from gaussmix import GaussianMixture, Mixture, MomentMixture, Sketch
from gaussmix.data.rows.array import ArrayRows
from gaussmix.data.rows.extras import RowsWithExtras
from gaussmix.estep.choice import SUPPORT, Support, choose_e_step
from gaussmix.estep.dense import Dense
from gaussmix.estep.missing import MissingValues

WIDE = np.random.default_rng(0).normal(size=(50, 6))


@pytest.mark.parametrize(("cell", "e_step"), [(0, Dense), (np.nan, MissingValues)])
def test_rows_may_have_gaps_until_they_are_surveyed(cell, e_step):
    rows = ArrayRows(np.array([[1.0, 2], [3, cell]]))
    assert choose_e_step(rows) is MissingValues
    assert rows.survey.n_used == 2 and choose_e_step(rows) is e_step


@pytest.mark.parametrize(
    "use",
    [
        choose_e_step,
        lambda rows: GaussianMixture().fit(rows),
        lambda rows: GaussianMixture().partial_fit(rows),
        lambda rows: MomentMixture().fit(rows),
        lambda rows: Mixture([1], [[0, 0]], [1]).logpdf(rows),
        lambda rows: Sketch([[0, 0]], 1).update(rows),
    ],
    ids=["choice", "fit", "partial_fit", "moments", "logpdf", "sketch"],
)
def test_unknown_extras_are_refused_and_never_ignored(use):
    with pytest.raises(ValueError, match=r"Rows with ages are not supported|moments cannot use errors"):
        use(RowsWithExtras(ArrayRows(WIDE), {"ages": (2, 2)}))


def test_an_entry_in_the_table_admits_rows_with_extras(monkeypatch):
    class WithAges(Dense):
        pass

    monkeypatch.setitem(SUPPORT, ("ages", "CPU"), Support(lambda: WithAges))
    assert choose_e_step(RowsWithExtras(ArrayRows(WIDE), {"ages": (2, 2)})) is WithAges
