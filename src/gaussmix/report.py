"""A fit as one self-contained HTML page."""

import base64
import html
import io
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

from gaussmix.files import PathLike, replacing
from gaussmix.inference.findings import Findings
from gaussmix.plot.files import blank_panel, tolerating_glyphs
from gaussmix.plot.fits import draw_selection, draw_trace
from gaussmix.text.render import as_html

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff; }
body { max-width: 60rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.5rem; } h2 { font-size: 1.15rem; margin-top: 2rem; }
h1, p, li { overflow-wrap: anywhere; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: 0.9rem; }
th, td { padding: 0.2rem 0.6rem; border-bottom: 1px solid #ddd; }
@media (max-width: 40rem) {
  table { font-size: 0.7rem; }
  th, td { padding: 0.2rem; white-space: normal !important; }
  th { overflow-wrap: anywhere; }
}
img { max-width: 100%; height: auto; }
pre { background: #f4f4f4; padding: 0.75rem; white-space: pre-wrap; overflow-wrap: anywhere; }
.warning { background: #fff4e0; border-left: 4px solid #E69F00; padding: 0.5rem 0.75rem; }
"""


def _image(title: str, figure: Figure) -> str:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=150)
    source = "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode()
    return f'<h2>{title}</h2>\n<img alt="{title}" width="{figure.get_figwidth() * 100:.0f}" src="{source}">'


def _figures(findings: Findings, picture: Figure) -> dict[str, Any]:
    info, selection = findings.mixture.fit_info, findings.selection
    figures: dict[str, Any] = {"The fit": picture}
    if selection is not None and len(selection["bic"]) > 1:
        winner = info["covariance_type"], findings.mixture.n_components
        figures["The choice of model"] = draw_selection(selection, info["criterion"], winner, blank_panel()).figure
    figures["Convergence"] = draw_trace(findings.trace, info["method"], blank_panel()).figure
    return figures


def write_report(
    path: PathLike, title: str, findings: Findings, picture: Figure, notes: Sequence[str], command: str
) -> None:
    """`picture` shows the fit with its rows, `notes` say what was read, and `command` makes the page again."""
    with replacing(path) as temporary, tolerating_glyphs():
        page = _page(title, findings, _figures(findings, picture), notes, command)
        temporary.write_text(page, encoding="utf-8", errors="replace")


def _page(title: str, findings: Findings, figures: Mapping[str, Figure], notes: Sequence[str], command: str) -> str:
    return "\n".join(
        [
            '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{html.escape(title)}</title>\n<style>{_STYLE}</style>\n</head>\n<body>",
            f"<h1>{html.escape(title)}</h1>",
            as_html(findings.mixture, findings.uncertainty),
            *(_image(name, figure) for name, figure in figures.items()),
            "<h2>The data</h2>",
            *(f"<p>{html.escape(note)}</p>" for note in notes),
            f"<h2>To reproduce</h2>\n<pre>{html.escape(command)}</pre>",
            "</body>\n</html>\n",
        ]
    )
