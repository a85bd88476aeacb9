"""A formula, typeset."""

from slotwise.errors import InputError
from slotwise.studies.formula import Formula
from slotwise.views.document import Block, Math, Page, Text, section


def page(result: Formula) -> Page:
    machine = result.machine
    title = result.name + (f" on {machine['cpus']:,} cores and {machine['ram_mib']:,} MiB" if machine else "")
    try:
        shown: Block = Math(result.latex, result.text)
    except InputError as error:
        shown = Text(str(error))
    meaning = [Text(f"{result.meaning.rstrip('.')}.", "aside")] * bool(result.meaning)
    return Page(title, [shown, *meaning, *section("Notes", result.notes)])
