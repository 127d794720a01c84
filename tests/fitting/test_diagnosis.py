"""The warnings about a fit."""

import numpy as np
import pytest
from helpers import fit
from oracle import groups

from gaussmix import DegenerateFitWarning

WILD = np.append(groups(0, [0, 8], [300, 200])[0], 9999)
THREE_VALUES = np.random.default_rng(0).choice([10.0, 20, 30], 90)
WIDE = np.random.default_rng(0).standard_normal((30, 50))


@pytest.mark.parametrize(
    ("X", "settings", "message", "cure"),
    [
        (
            WILD,
            {"k": 2, "noise": False},
            r"component 1 sits on a single row, at \(9999\).*wild value",
            {"X": WILD[:-1]},
        ),
        (
            THREE_VALUES,
            {"k": 3, "reg_covar": 1e-6},
            "component 0 has collapsed onto the value 10 of column 0.*reg_covar='auto'",
            {"reg_covar": "auto"},
        ),
        (WIDE, {"k": 1, "prior": None}, "component 0 rests on 30 rows.*prior='auto'", {"prior": "auto"}),
        (WIDE[:4], {"k": 2}, "rests on 2 rows.*fewer components", {"k": 1}),
    ],
)
def test_one_warning_names_the_component_the_cause_and_a_cure_that_works(X, settings, message, cure):
    with pytest.warns(DegenerateFitWarning, match=message) as caught:
        model = fit(X, **settings)
    assert len(caught) == 1
    assert X.min() - 1e-6 <= model.means_.min() and model.means_.max() <= X.max() + 1e-6
    assert not fit(**{"X": X, **settings, **cure}).mixture_.fit_info["warnings"]


@pytest.mark.parametrize(
    ("extra", "kind", "message"),
    [(np.full(400, 7.0), "spherical", "column 1, which is constant"), (None, "tied", "9999")],
)
def test_sound_but_surprising_fits_are_pointed_out(extra, kind, message):
    X = groups(0, [0, 8], [200, 200])[0]
    with pytest.warns(DegenerateFitWarning, match=message):
        fit(np.append(X, 9999) if extra is None else np.column_stack([X, extra]), 3, kind=kind, noise=False)
