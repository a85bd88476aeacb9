"""A plan for a change."""

from slotwise.studies.rollout import FILE_NAME, Rollout
from slotwise.views.document import Block, Code, Heading, Page, Text, section, table_of


def page(result: Rollout) -> Page:
    return Page("Rollout plan", [Text(result.verdict, "lead"), *blocks(result), *section("Notes", result.notes)])


def blocks(result: Rollout, is_brief: bool = False) -> list[Block]:
    """A brief plan leaves out the names of the machines after the canary."""
    found = table_of(result.changes, {"knob": "knob", "read on": "role", "takes effect with": "takes_effect"})
    for scope, text in result.fragments.items():
        found += [Heading(f"{FILE_NAME}, for {scope}"), Code(text, True)]
    for number, step in enumerate(result.steps.itertuples(), 1):
        if is_brief and step.step.startswith("Batch"):
            found += [
                Heading(f"{number}. {step.step}"),
                Text(f"{step.what.partition(', and then')[0]}, as for the canary."),
            ]
        else:
            found += [Heading(f"{number}. {step.step}"), Text(step.what), Code(step.commands)]
    return found
