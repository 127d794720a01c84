"""Choosing among models, and the table of them."""

import warnings

import numpy as np
import pytest
from helpers import WINE
from oracle import groups

from gaussmix import DegenerateFitWarning, GaussianMixture, Mixture


@pytest.mark.parametrize("criterion", ["bic", "aic", "icl"])
@pytest.mark.filterwarnings("ignore::gaussmix.RangeEdgeWarning")  # AIC takes all the components that it is offered.
def test_the_criterion_chooses_and_matches_its_method(criterion, faithful):
    fit = GaussianMixture(range(1, 8), covariance_type=["tied", "VVI"], criterion=criterion, random_state=0).fit(
        faithful
    )
    sound = ~fit.selection_["degenerate"]
    assert getattr(fit, criterion)(faithful) == pytest.approx(fit.selection_[criterion][sound].min())
    assert fit.icl(faithful) == pytest.approx(
        fit.bic(faithful) - 2 * np.log(fit.predict_proba(faithful).max(axis=1)).sum()
    )


def test_one_column_has_two_families():
    fit = GaussianMixture("auto", covariance_type="auto", random_state=0).fit(
        groups(0, [0, 9], [200, 200], [1, 2.5])[0]
    )
    assert set(fit.selection_["covariance_type"]) == {"E", "V"}
    assert (fit.covariance_type_, fit.n_components_) == ("V", 2)


def test_a_degenerate_model_is_never_chosen_but_is_pointed_out():
    X = np.append(groups(0, [0, 8], [300, 200])[0], 9999)
    with pytest.warns(DegenerateFitWarning, match="passed over.*9999"):
        fit = GaussianMixture(range(1, 4), prior=None, random_state=0).fit(X)
    assert not fit.selection_["degenerate"][fit.n_components_ - 1]


@pytest.mark.parametrize("criterion", ["bic", "aic", "icl"])
@pytest.mark.parametrize("decimals", [2, 0])
def test_the_criteria_match_the_table_and_the_likelihood_is_plain(criterion, decimals):
    X = WINE[:, :5].round(decimals)
    model = GaussianMixture(range(1, 6), criterion=criterion, random_state=0).fit(X)
    assert getattr(model, criterion)(X) == pytest.approx(model.selection_[criterion].min())
    assert model.log_likelihood_ == pytest.approx(model.score(X) * len(X))


def test_a_trial_that_fails_does_not_end_the_search():
    X = np.append(groups(0, [0, 8], [60, 60])[0], [4.0, 4.0])
    with warnings.catch_warnings(action="ignore", category=DegenerateFitWarning):
        assert GaussianMixture(range(1, 9), reg_covar=0, random_state=0).fit(X).n_components_ == 2
    with pytest.raises(ValueError, match="ill-defined empirical covariance"):
        GaussianMixture(2, reg_covar=0).fit(np.ones((9, 2)))


@pytest.mark.parametrize("seed", range(3))
def test_a_few_families_start_each_other_although_they_are_not_next_in_line(seed):
    X = Mixture.random(10, 10, 4, seed).sample(4000, seed)[0]
    model = GaussianMixture(10, covariance_type=["spherical", "diag", "full"], random_state=0).fit(X)
    assert model.covariance_type_ == "spherical"
