"""A fit as one self-contained HTML page: the answer in words, then the pictures, then the tables."""

import base64
import html
import io
from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.figure import Figure

from gaussmix.files import PathLike, replacing
from gaussmix.inference.findings import Findings
from gaussmix.plot.files import blank_panel, tolerating_glyphs
from gaussmix.plot.fits import draw_selection, draw_trace
from gaussmix.plot.mixtures import separations
from gaussmix.plot.profile import profiles
from gaussmix.text.describe import Section, column_names, headline, sections
from gaussmix.text.findings import fits_section
from gaussmix.text.render import html_table, html_warnings
from gaussmix.words import count, listed

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff; }
body { max-width: 64rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.5rem; } h2 { font-size: 1.15rem; margin-top: 2rem; }
h1, p, li { overflow-wrap: anywhere; }
.answer { font-size: 1.15rem; }
details { margin: 1rem 0; } summary { cursor: pointer; font-weight: bold; margin-bottom: 0.4rem; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: 0.9rem; }
th, td { padding: 0.2rem 0.5rem; border-bottom: 1px solid #ddd; }
@media (max-width: 40rem) { table { font-size: 0.75rem; } th, td { padding: 0.2rem 0.35rem; } }
img { max-width: 100%; height: auto; }
pre { background: #f4f4f4; padding: 0.75rem; white-space: pre-wrap; overflow-wrap: anywhere; }
.warning { background: #fff4e0; border-left: 4px solid #E69F00; padding: 0.5rem 0.75rem; }
"""
_MOST_OPEN_ROWS = 15  # A longer table starts folded.
_MOST_LISTED = 6  # shares, in a sentence


def _image(title: str, figure: Figure) -> str:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=150)
    source = "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode()
    return f'<img alt="{title}" width="{figure.get_figwidth() * 100:.0f}" src="{source}">'


def _fold(title: str, content: str, is_open: bool = False) -> str:
    return f"<details{' open' if is_open else ''}><summary>{html.escape(title)}</summary>\n{content}</details>"


def _table(section: Section) -> str:
    return _fold(section.title, html_table(section), len(section.rows) <= _MOST_OPEN_ROWS)


def _answer(findings: Findings) -> str:
    mixture, info, k = findings.mixture, findings.mixture.fit_info, findings.mixture.n_components
    if info.get("n_models", 1) > 1:
        choice = f"Of {info['n_models']} models, {info['criterion'].upper()} prefers one"
        sentences = [f"{choice} with {count(k, 'component')}."]
    else:
        sentences = [f"The model has {count(k, 'component')}."]
    if k == 1:
        return sentences[0]
    shares = [f"{weight:.0%}" if weight >= 0.005 else "under 1%" for weight in mixture.weights]
    if k <= _MOST_LISTED:
        sentences.append(f"They hold {listed(shares)} of the rows.")
    else:
        sentences.append(f"The largest holds {shares[mixture.weights.argmax()]} of the rows.")
    if (n_groups := len(mixture.modes()[0])) < k:
        sentences.append(f"Some overlap, so that the density has {count(n_groups, 'peak')}.")
    if mixture.n_features > 2:
        names = [column_names(mixture)[j] for j in np.argsort(-separations(mixture))[:2]]
        sentences.append(f"They differ most in {listed(names)}.")
    if (classes := findings.classes) is not None:
        sureness = np.trace(classes.posteriors) / classes.counts.sum()
        sentences.append(
            f"On average a row belongs to its likeliest component with probability {sureness:.2f} "
            f"(entropy {classes.relative_entropy:.2f})."
        )
    return " ".join(sentences)


def _choice(findings: Findings) -> Iterator[str]:
    info, table = findings.mixture.fit_info, findings.selection
    if table is None:
        return
    family = info["covariance_type"]
    yield "<h2>The choice of model</h2>"
    if len(table["bic"]) > 1:
        picture = draw_selection(table, info["criterion"], (family, findings.mixture.n_components), blank_panel())
        yield _image("The criterion for each model", picture.figure)  # type: ignore[arg-type]
    is_own = table["covariance_type"] == family
    yield _table(fits_section(f"Fits with covariance {family} (lower criteria are better)", table, is_own))
    if not is_own.all():
        yield _table(fits_section(f"All {len(is_own)} fits", table, np.ones(len(is_own), bool)))


def _body(findings: Findings, picture: Figure, notes: Sequence[str], command: str) -> Iterator[str]:
    mixture = findings.mixture
    yield f'<p class="answer">{html.escape(_answer(findings))}</p>'
    yield from html_warnings(mixture)
    yield _image("The fit", picture)
    if mixture.n_features > 1 and mixture.n_components > 1:
        yield "<h2>Profiles</h2>"
        yield _image("Each component's means", profiles(mixture, blank_panel()).figure)  # type: ignore[arg-type]
    yield "<h2>The model</h2>\n<p>" + "<br>".join(map(html.escape, headline(mixture))) + "</p>"
    components, *others = sections(mixture, findings.uncertainty)
    yield from map(_table, [components, *findings.sections(), *others])
    yield from _choice(findings)
    yield "<h2>How it was made</h2>"
    yield from (f"<p>{html.escape(note)}</p>" for note in notes)
    yield f"<pre>{html.escape(command)}</pre>"
    if len(findings.trace):
        trace = draw_trace(findings.trace, mixture.fit_info.get("method", "em"), blank_panel())
        yield _fold("Convergence", _image("The objective at each iteration", trace.figure))  # type: ignore[arg-type]


def write_report(
    path: PathLike, title: str, findings: Findings, picture: Figure, notes: Sequence[str], command: str
) -> None:
    """`picture` shows the fit with its rows, `notes` say what was read, and `command` makes the fit again."""
    with replacing(path) as temporary, tolerating_glyphs():
        lines = [
            '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{html.escape(title)}</title>\n<style>{_STYLE}</style>\n</head>\n<body>",
            f"<h1>{html.escape(title)}</h1>",
            *_body(findings, picture, notes, command),
            "</body>\n</html>\n",
        ]
        temporary.write_text("\n".join(lines), encoding="utf-8", errors="replace")
