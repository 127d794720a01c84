"""Gaussian mixture models, by maximum likelihood and by the kernel method of moments.

`GaussianMixture` fits by EM, `BayesianGaussianMixture` by variational Bayes, and `MomentMixture` to a `Sketch` of the
rows. Each gives a `Mixture`, the distribution itself, and `bootstrap` gives a `Bootstrap`.
`metrics` compares mixtures, and `plot` draws them.

The names in `__all__` are public; the modules behind them are not. In shapes, n counts rows, d columns, k components
and J test functions.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gaussmix import metrics, plot
    from gaussmix.distribution.mixture import Mixture
    from gaussmix.estimators.bayesian import BayesianGaussianMixture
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
    "MomentMixture",
    "OutlierWarning",
    "RangeEdgeWarning",
    "Sketch",
    "metrics",
    "plot",
]

# Imported on first use: scikit-learn alone takes longer to import than most fits take.
_HOMES = {
    "BayesianGaussianMixture": "estimators.bayesian",
    "Bootstrap": "inference.uncertainty",
    "CoverageWarning": "notices",
    "FileNotice": "notices",
    "MomentMixture": "estimators.moment",
    "Sketch": "moments.sketch",
    "DegenerateFitWarning": "notices",
    "GaussianMixture": "estimators.gaussian",
    "Mixture": "distribution.mixture",
    "OutlierWarning": "notices",
    "RangeEdgeWarning": "notices",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"gaussmix.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"gaussmix.{name}")
    if name == "__version__":
        return import_module("importlib.metadata").version("gaussmix")
    raise AttributeError(f"module 'gaussmix' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
