"""A mixture in words."""

from gaussmix import GaussianMixture


def test_the_summary_names_the_model_its_rivals_and_the_columns(faithful):
    import pandas as pd

    frame = pd.DataFrame(faithful, columns=["eruptions", "waiting"])
    text = GaussianMixture("auto", covariance_type="auto", random_state=0).fit(frame).summary()
    for phrase in (
        "3 components",
        "equal volume, shape and orientation",
        "Runners-up",
        "VVE",
        "+5.",
        "eruptions",
        "54.49 ± 5.80",
    ):
        assert phrase in text
