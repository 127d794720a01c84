"""Score new eruptions of Old Faithful by how rare so low a density is under the model."""

from pathlib import Path

from gaussmix import GaussianMixture

mixture = GaussianMixture(2, random_state=0).fit(Path(__file__).with_name("faithful.csv")).mixture_
usual = mixture.logpdf(mixture.sample(100_000, random_state=0)[0])

new = [[4.4, 80], [2.0, 54], [2.0, 85]]
for row, log_density in zip(new, mixture.logpdf(new), strict=True):
    rarity = (usual <= log_density).mean()
    print(f"{row}: {rarity:.1%} of eruptions are this unusual" + (": an anomaly" if rarity < 0.001 else ""))
