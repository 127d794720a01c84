"""The public names' docstrings are whole and true, and MomentMixture refuses options that it would ignore."""

import ast
import doctest
import inspect
import re

import matplotlib.pyplot as plt
import numpy as np
import pytest

import gaussmix
from gaussmix import Mixture, MomentMixture, Sketch


def public_objects():
    for name in gaussmix.__all__:
        owner = getattr(gaussmix, name)
        yield name, owner
        if inspect.ismodule(owner):
            yield from ((f"{name}.{member}", getattr(owner, member)) for member in owner.__all__)
            continue
        for member in dir(owner):
            value = getattr(owner, member)
            home = getattr(getattr(value, "fget", value), "__module__", None) or ""
            if not member.startswith("_") and home.startswith("gaussmix"):
                yield f"{name}.{member}", value


PUBLIC = dict(public_objects())
CALLABLES = [name for name, value in PUBLIC.items() if callable(value) and not name.endswith(("Warning", "Notice"))]


def entries(value, title):
    """The unindented lines of one section of a docstring."""
    parts = re.split(r"^(.+)\n-{3,}\n", inspect.cleandoc(value.__doc__), flags=re.MULTILINE)
    return re.findall(r"^\S.*", dict(zip(parts[1::2], parts[2::2], strict=True)).get(title, ""), re.MULTILINE)


def test_our_inherited_members_are_checked_and_scikit_learns_are_not():
    assert {"MomentMixture.predict", "GaussianMixture.mixture_", "Mixture.load", "plot.pairs"} <= set(PUBLIC)
    assert not {"GaussianMixture.get_params", "GaussianMixture.set_fit_request"} & set(PUBLIC)


@pytest.mark.parametrize("name", PUBLIC)
def test_it_has_a_docstring_of_its_own(name):
    assert (PUBLIC[name].__doc__ or "").strip()


@pytest.mark.parametrize("name", CALLABLES)
def test_every_parameter_is_documented_with_its_default(name):
    value = PUBLIC[name]
    parameters = {key: found for key, found in inspect.signature(value).parameters.items() if key != "self"}
    lines = (line.split(" : ") for line in entries(value, "Parameters") + entries(value, "Other Parameters"))
    documented = {key: kind for keys, kind in lines for key in keys.split(", ")}
    assert list(documented) == list(parameters)
    for key, parameter in parameters.items():
        default = documented[key].partition(", default=")[2]
        assert (ast.literal_eval(default) if default else parameter.empty) == parameter.default, key


@pytest.mark.parametrize("name", [name for name in CALLABLES if not inspect.isclass(PUBLIC[name])])
def test_what_is_returned_is_documented(name):
    returns_nothing = inspect.signature(PUBLIC[name]).return_annotation in (None, "None")
    assert bool(entries(PUBLIC[name], "Returns")) != returns_nothing


@pytest.mark.parametrize("name", ["GaussianMixture", "BayesianGaussianMixture", "MomentMixture"])
def test_the_documented_attributes_are_the_fitted_ones(name, rows):
    model = PUBLIC[name](2, random_state=0).fit(rows)
    documented = {line.split(" : ")[0] for line in entries(PUBLIC[name], "Attributes")}
    fitted = {key for key in vars(model) if key.endswith("_")}
    assert documented == fitted | {"feature_names_in_"} | (set() if name.startswith("Bayes") else {"bootstrap_"})


@pytest.mark.parametrize(
    "name", [name for name, value in PUBLIC.items() if name in gaussmix.__all__ or ">>>" in (value.__doc__ or "")]
)
def test_the_examples_run_as_written(name):
    examples = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, {}, name, None, None)
    try:
        failed, attempted = doctest.DocTestRunner(verbose=False).run(examples)
    finally:
        plt.close("all")
    assert attempted and not failed


GRID = np.linspace(-4, 10, 30), 1.0


@pytest.fixture(scope="module")
def rows():
    return Mixture([0.6, 0.4], [0, 6], [1, 1]).sample(400, random_state=0)[0]


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tol": 1e-3}, "tol=0.001 has no effect with solver='auto'.*solver='alternating'"),
        ({"bandwidth": 2}, "bandwidth=2 has no effect with test_functions='auto'.*'per_point' or 'multiscale'"),
        ({"jitter": 0}, "jitter=0 has no effect with test_functions='auto'"),
        ({"bandwidth": 2, "test_functions": GRID}, "bandwidth=2 has no effect with your own"),
        ({"jitter": 0.5, "test_functions": GRID}, "jitter=0.5 has no effect with your own"),
        ({"n_test_functions": 50, "test_functions": GRID}, "n_test_functions=50 has no effect with your own"),
        ({"n_test_functions": 50, "test_functions": "per_point"}, "no effect with test_functions='per_point'"),
    ],
)
def test_an_option_with_no_effect_is_refused(settings, message, method, rows):
    model = MomentMixture(2, **settings)
    with pytest.raises(ValueError, match=message):
        getattr(model, method)(rows)


def test_fit_sketch_refuses_them_too(rows):
    sketch = Sketch(*GRID).update(rows)
    with pytest.raises(ValueError, match="has no effect with solver='auto'"):
        MomentMixture(2, tol=1e-3).fit_sketch(sketch)
    designed = Sketch.design(rows, 2, random_state=0, covariance_type="diag").update(rows)
    assert MomentMixture(2, covariance_type="auto", random_state=0).fit_sketch(designed).covariance_type_ == "diag"


@pytest.mark.parametrize(
    ("setting", "option"),
    [
        ({"solver": "alternating"}, {"tol": 0.5}),
        ({"test_functions": "auto"}, {"n_test_functions": 50}),
        ({"test_functions": "multiscale"}, {"n_test_functions": 50}),
        ({"test_functions": "multiscale"}, {"bandwidth": 40}),
        ({"test_functions": "multiscale"}, {"jitter": 0.5}),
        ({"test_functions": "per_point"}, {"bandwidth": 40}),
        ({"test_functions": "per_point"}, {"jitter": 0.5}),
    ],
    ids=str,
)
def test_an_option_that_is_accepted_changes_the_fit(setting, option, rows):
    plain, changed = (MomentMixture(2, random_state=0, **setting, **extra).fit(rows) for extra in ({}, option))
    assert plain.mixture_ != changed.mixture_
