"""Gaussian mixture models, by maximum likelihood and by the kernel method of moments.

`GaussianMixture` fits by EM, `BayesianGaussianMixture` by variational Bayes, and `MomentMixture` to a `Sketch` of the
rows. Each gives a `Mixture`, the distribution itself, and `bootstrap` gives a `Bootstrap`.
`MixtureClassifier` has a mixture for each class. `metrics` compares mixtures, and `plot` draws them.

The names in `__all__` are public; the modules behind them are not. In shapes, n counts rows, d columns, k components
and J test functions.
"""

# Imported on first use: scikit-learn alone takes longer to import than most fits take.
__lazy_modules__ = [
    "importlib.metadata",
    "gaussmix",
    "gaussmix.distribution.mixture",
    "gaussmix.estimators.bayesian",
    "gaussmix.estimators.classifier",
    "gaussmix.estimators.gaussian",
    "gaussmix.estimators.moment",
    "gaussmix.inference.uncertainty",
    "gaussmix.moments.sketch",
    "gaussmix.notices",
]

from importlib.metadata import version

from gaussmix import metrics, plot
from gaussmix.distribution.mixture import Mixture
from gaussmix.estimators.bayesian import BayesianGaussianMixture
from gaussmix.estimators.classifier import MixtureClassifier
from gaussmix.estimators.gaussian import GaussianMixture
from gaussmix.estimators.moment import MomentMixture
from gaussmix.inference.uncertainty import Bootstrap
from gaussmix.moments.sketch import Sketch
from gaussmix.notices import CoverageWarning, DegenerateFitWarning, FileNotice, OutlierWarning, RangeEdgeWarning

__all__ = [
    "BayesianGaussianMixture",
    "Bootstrap",
    "CoverageWarning",
    "DegenerateFitWarning",
    "FileNotice",
    "GaussianMixture",
    "Mixture",
    "MixtureClassifier",
    "MomentMixture",
    "OutlierWarning",
    "RangeEdgeWarning",
    "Sketch",
    "metrics",
    "plot",
]


def __getattr__(name: str) -> str:
    if name == "__version__":
        return version("gaussmix")
    raise AttributeError(f"module 'gaussmix' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
