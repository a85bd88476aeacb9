"""A verdict with what it stands on, the same on every page."""

from typing import Protocol

from slotwise.metrics.standing import CHECKED
from slotwise.views.document import Block, Text, cautions

_CHECKED = "Checked: today's policy, replayed, reproduces the history."


class Advice(Protocol):
    @property
    def verdict(self) -> str: ...

    @property
    def standing(self) -> str: ...

    @property
    def cautions(self) -> list[str]: ...


def standing(result: Advice) -> list[Block]:
    """A verdict that is unchecked or contradicted says so itself."""
    checked = [Text(_CHECKED, "aside")] if result.standing == CHECKED else []
    return [Text(result.verdict, "lead"), *checked, *cautions(result.cautions)]
