"""Results as HTML for a notebook."""

from collections.abc import Iterable
from html import escape

from slotwise.studies.ledger import LINES, UNITS
from slotwise.studies.run import Run
from slotwise.views import wording

_LEFT = 'style="text-align:left"'
_BAR_PX = 120


def as_text(text: object) -> str:
    """A user's text, safe from HTML and from MathJax, which takes what stands between two $ for a formula."""
    return escape(str(text)).replace("$", "<span>$</span>").replace("\\", "<span>\\</span>")


def bullets(heading: str, sentences: Iterable[str]) -> str:
    items = "".join(f"<li>{as_text(sentence)}</li>" for sentence in sentences)
    return f"<b>{heading}</b><ul>{items}</ul>" if items else ""


def fine_print(run: Run) -> str:
    return (
        bullets("Jobs that did not finish", wording.unfinished_sentences(run))
        + bullets("Notes", [wording.against_ram(run), *run.notes])
        + bullets("Assumptions", run.assumptions.sentences())
    )


def run_as_html(run: Run) -> str:
    summary = "".join(
        f"<tr><td {_LEFT}>{label}</td><td>{escape(value)}</td></tr>" for label, value in wording.summary_rows(run)
    )
    tables = "".join(
        f"<div>{table}</div>" for table in (f"<table>{summary}</table>", *(_ledger(run, each) for each in UNITS))
    )
    return (
        f"<p><b>{as_text(wording.title(run))}</b></p>"
        f'<div style="display:flex;flex-wrap:wrap;gap:0 24px">{tables}</div>{fine_print(run)}'
    )


def _ledger(run: Run, resource: str) -> str:
    rows = "".join(
        f'<tr title="{escape(LINES[line])}"><td {_LEFT}>{label}</td><td>{escape(wording.amount(amount))}</td>'
        f"<td>{escape(wording.percent(share))}</td>"
        f'<td><div style="height:10px;width:{share * _BAR_PX:.0f}px;'
        f'background:{wording.LINE_COLOURS[line]}"></div></td></tr>'
        for line, label, amount, share in wording.ledger_rows(run, resource)
    )
    head = (
        f"<tr><th {_LEFT}>{wording.RESOURCE_NAMES[resource]}</th><th>{UNITS[resource]}</th><th>share</th><th></th></tr>"
    )
    return f"<table>{head}{rows}</table>"
