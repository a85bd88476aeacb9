"""A formula, typeset."""

from slotwise.errors import InputError
from slotwise.rules.vm_formulas import typed_cautions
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
    as_typed = [Text(sentence, "lead") for sentence in typed_cautions(result.inputs.policies["config"], [result.name])]
    return Page(title, [*as_typed, shown, *meaning, *section("Notes", result.notes)])
