"""A fit as one self-contained HTML page."""

import base64
import html
import io
from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from gaussmix.model.mixture import Mixture
from gaussmix.model.render import as_html
from gaussmix.model.uncertainty import Bootstrap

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


def report_page(
    title: str,
    mixture: Mixture,
    bootstrap: Bootstrap | None,
    figures: Mapping[str, Figure],
    notes: Sequence[str],
    command: str,
) -> str:
    return "\n".join(
        [
            '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{html.escape(title)}</title>\n<style>{_STYLE}</style>\n</head>\n<body>",
            f"<h1>{html.escape(title)}</h1>",
            as_html(mixture, bootstrap),
            *(_image(name, figure) for name, figure in figures.items()),
            "<h2>The data</h2>",
            *(f"<p>{html.escape(note)}</p>" for note in notes),
            f"<h2>To reproduce</h2>\n<pre>{html.escape(command)}</pre>",
            "</body>\n</html>\n",
        ]
    )
