"""A plan for a change."""

from slotwise.studies.rollout import Rollout
from slotwise.views.document import Block, Bullets, Code, Heading, Page, Text, section, table_of
from slotwise.views.pages.standing import standing


def page(result: Rollout) -> Page:
    return Page("Rollout plan", [*standing(result), *blocks(result)])


def blocks(result: Rollout) -> list[Block]:
    """All but the verdict and the cautions."""
    found = table_of(result.changes, {"knob": "knob", "read on": "role", "takes effect with": "takes_effect"})
    if result.faults:
        found += [Heading("Why there is no plan"), Bullets(result.faults)]
    for role, name, text in result.files.itertuples(index=False):
        found += [Heading(f"For {role}: {name}"), Code(text, True)]
    for role, file, text in result.edits.itertuples(index=False):
        found += [Heading(f"For {role}: at the end of {file}"), Code(text.lstrip(), True)]
    if len(result.files) or len(result.edits):
        checked = "Adding these lines to today's config gives the proposal. Removing them gives today's policy."
        found.append(Text(checked, "aside"))
    found += section("Before you start" if len(result.steps) else "Notes", result.notes)
    for number, step in enumerate(result.steps.itertuples(), 1):
        found += [Heading(f"{number}. {step.step}"), Text(step.what)]
        if step.commands:
            found.append(Code(step.commands, is_shell=True))
    return found
