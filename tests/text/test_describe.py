"""A mixture in words."""

import re

import pandas as pd
import pytest

from gaussmix import GaussianMixture


def test_the_summary_names_the_model_its_rivals_and_the_columns(faithful):
    frame = pd.DataFrame(faithful, columns=["eruptions", "waiting"])
    model = GaussianMixture("auto", covariance_type="auto", random_state=0).fit(frame)
    text, table = model.summary(), model.selection_
    for phrase in "3 components", "equal volume, shape and orientation", "eruptions", "54.49 ± 5.80":
        assert phrase in text
    sound = ~table["degenerate"]
    margins = table["bic"][sound] - model.bic(frame)
    models = zip(table["covariance_type"][sound], table["n_components"][sound], strict=True)
    by_model = dict(zip(models, margins, strict=True))
    shown = re.findall(r"([EVI]{3})\W+(\d+)\W+?([+-]\d+\.\d\d)", text.partition("Runners-up")[2])
    assert [float(margin) for *_, margin in shown] == pytest.approx(sorted(margins)[1:4], abs=0.0051)
    for code, k, margin in shown:
        assert float(margin) == pytest.approx(by_model[code, int(k)], abs=0.0051)
