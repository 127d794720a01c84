"""A description of a mixture as plain text or as HTML."""

from __future__ import annotations

import html
import shutil
import textwrap
from collections.abc import Sequence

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


def as_text(
    mixture: Described, uncertainty: Uncertainty | None = None, warnings: bool = True, more: Sequence[Section] = ()
) -> Text:
    room = max(shutil.get_terminal_size((110, 24)).columns, 40)
    lines = headline(mixture)
    for section in *sections(mixture, uncertainty), *more:
        lines += _text_table(section, room)
    for warning in mixture.fit_info.get("warnings", []) if warnings else ():
        lines += ["", f"Warning: {printable(warning)}"]
    return Text("\n".join(lines))


def html_table(section: Section) -> str:
    def row(tag: str, cells: list[str]) -> str:
        opening = f'<{tag} style="text-align:right;white-space:nowrap">'
        return "<tr>" + "".join(f"{opening}{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    head, body = row("th", section.header), "".join(row("td", cells) for cells in section.rows)
    return f'<div style="overflow-x:auto"><table><thead>{head}</thead><tbody>{body}</tbody></table></div>'


def html_warnings(mixture: Described) -> list[str]:
    texts = mixture.fit_info.get("warnings", [])
    return [f'<p class="warning"><b>Warning:</b> {html.escape(text)}</p>' for text in texts]


def as_html(mixture: Described) -> str:
    parts = ["<p>" + "<br>".join(map(html.escape, headline(mixture))) + "</p>", *html_warnings(mixture)]
    for section in sections(mixture):
        parts += [f"<p><b>{html.escape(section.title)}</b></p>", html_table(section)]
    # The classes keep notebooks from typesetting what lies between dollar signs in a name.
    return '<div class="tex2jax_ignore mathjax_ignore">' + "\n".join(parts) + "</div>"
