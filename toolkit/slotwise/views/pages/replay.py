"""A replay."""

from slotwise.figures import amount, percent
from slotwise.simulation.ledger import UNITS
from slotwise.simulation.run import Run
from slotwise.views import wording
from slotwise.views.document import Block, Chart, Heading, Page, Table, Text, section


def page(run: Run) -> Page:
    blocks: list[Block] = [Table(["", ""], wording.summary_rows(run), [1])]
    for resource, unit in UNITS.items():
        rows = [(words, amount(total), percent(share)) for _, words, total, share in wording.ledger_rows(run, resource)]
        table = Table(["", unit, "of the pool"], rows, [1, 2])
        blocks += [Heading(wording.RESOURCE_NAMES[resource]), Chart("ledger", (run, resource)), table]
    return Page(wording.title(run), [*blocks, Text(wording.against_ram(run)), *fine_print(run)])


def fine_print(run: Run) -> list[Block]:
    return [
        *section("Jobs that did not finish", wording.unfinished_sentences(run)),
        *section("Notes", run.notes),
        *section("Assumptions", run.assumptions.sentences()),
    ]
