"""A description of a mixture as plain text or as HTML."""

from __future__ import annotations

import html
import shutil
import textwrap

from gaussmix.text.describe import Section, headline, printable, sections
from gaussmix.text.described import Described, Uncertainty


class Text(str):
    """A string that shows as itself at a prompt."""

    def __repr__(self) -> str:
        return str(self)


def _text_table(section: Section, room: int) -> list[str]:
    """Columns that do not fit go on in another table, under the first column again."""
    from rich.cells import cell_len

    table = [section.header, *section.rows]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    groups = [[0]]
    for j in range(1, len(widths)):
        if len(groups[-1]) > 1 and sum(widths[i] + 3 for i in [*groups[-1], j]) > room:
            groups.append([0])
        groups[-1].append(j)
    lines = ["", *textwrap.wrap(section.title, room)]
    for group in groups:
        lines += [
            "  " + "   ".join(" " * (widths[j] - cell_len(row[j])) + row[j] for j in group).rstrip() for row in table
        ] + [""]
    return lines[:-1]


def as_text(mixture: Described, uncertainty: Uncertainty | None = None, warnings: bool = True) -> Text:
    room = max(shutil.get_terminal_size((110, 24)).columns, 40)
    lines = headline(mixture) + [
        line for section in sections(mixture, uncertainty) for line in _text_table(section, room)
    ]
    for warning in mixture.fit_info.get("warnings", []) if warnings else ():
        lines += ["", f"Warning: {printable(warning)}"]
    return Text("\n".join(lines))


def as_html(mixture: Described, uncertainty: Uncertainty | None = None) -> str:
    def row(tag: str, cells: list[str]) -> str:
        return (
            "<tr>"
            + "".join(
                f'<{tag} style="text-align:right;white-space:nowrap">{html.escape(cell)}</{tag}>' for cell in cells
            )
            + "</tr>"
        )

    parts = ["<p>" + "<br>".join(map(html.escape, headline(mixture))) + "</p>"]
    parts += [
        f'<p class="warning"><b>Warning:</b> {html.escape(text)}</p>' for text in mixture.fit_info.get("warnings", [])
    ]
    for section in sections(mixture, uncertainty):
        head = f"<thead>{row('th', section.header)}</thead>"
        body = "".join(row("td", cells) for cells in section.rows)
        parts.append(f"<p><b>{html.escape(section.title)}</b></p>")
        parts.append(f'<div style="overflow-x:auto"><table>{head}<tbody>{body}</tbody></table></div>')
    # The classes keep notebooks from typesetting what lies between dollar signs in a name.
    return '<div class="tex2jax_ignore mathjax_ignore">' + "\n".join(parts) + "</div>"
