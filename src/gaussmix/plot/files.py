"""Pictures for files and reports. They never touch pyplot, so no window system is needed."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gaussmix.data.rows.base import Rows
from gaussmix.distribution.mixture import Mixture
from gaussmix.files import replacing
from gaussmix.plot.mixtures import density, pairs


def blank_panel() -> Axes:
    return Figure((7, 4.6), layout="constrained").add_subplot()


def model_figure(mixture: Mixture, rows: Rows | None) -> Figure:
    if mixture.n_features > 2:
        return pairs(mixture, rows, figure=Figure())
    return density(mixture, rows, blank_panel()).figure  # type: ignore[return-value]


@contextmanager
def tolerating_glyphs() -> Iterator[None]:
    """A name in a script that the font lacks is drawn as boxes; a warning for each letter helps nobody."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def save_figure(figure: Figure, path: Path) -> None:
    with replacing(path) as temporary, tolerating_glyphs():
        figure.savefig(temporary, dpi=130, format=path.suffix[1:].lower() or "png")
