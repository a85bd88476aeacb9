"""Findings."""

from collections.abc import Iterable

from slotwise.errors import Place
from slotwise.figures import counted, listed
from slotwise.studies.check.check import Findings
from slotwise.studies.check.finding import SEVERITIES, Finding
from slotwise.views.document import Block, Heading, Page, Table


def page(result: Findings) -> Page:
    return Page(tally(result), blocks(result))


def tally(result: Findings) -> str:
    counts = [counted(len(found), severity) for severity in SEVERITIES if (found := result.of(severity))]
    return f"The check found {listed(counts) or 'nothing'}"


def blocks(result: Iterable[Finding]) -> list[Block]:
    found: list[Block] = []
    for each in result:
        place = Place(each.file, each.line)
        found.append(Heading(f"{each.severity}: {each.code}, in `{each.knob}`" + (f" ({place})" if str(place) else "")))
        found.append(Table(["", ""], [("fault", each.message), ("example", each.example), ("fix", each.fix)]))
    return found
