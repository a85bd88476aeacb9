"""What the user has laid over the inputs: config text, hardware and pinned options."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

from slotwise.views.explorer.hardware import Edits, MachineClass


@dataclass(frozen=True)
class Option:
    """A proposal that was pinned, to set beside others."""

    text: str
    hardware: Edits

    @property
    def lines(self) -> list[str]:
        return [*self.text.splitlines(), *map(str, self.hardware)]


class Mistake(NamedTuple):
    """What a control was given and could not take."""

    error: str
    text: str | None = None
    """For its box, if it was typed there."""


@dataclass(frozen=True)
class Change:
    """All that the user has laid over the inputs, as typed. Undo goes back through these."""

    text: str = ""
    """The config box: the whole change from today's policy."""
    error: str = ""
    """What is wrong with that text."""
    working_text: str = ""
    """The same as `text`; while that has an error, the last one that worked, with the controls' moves since."""
    mistakes: Mapping[str, Mistake] = field(default_factory=dict)
    """By the pattern of the control's knobs."""
    hardware: Edits = ()
    options: tuple[Option, ...] = ()
    is_untried: bool = False
    """Whether it was made on other inputs."""
    notice: str = field(default="", compare=False)
    """What became of it when the inputs changed, or the page was reloaded. It goes at the next edit."""

    @property
    def is_empty(self) -> bool:
        return not (self.text or self.hardware or self.options)

    def as_json(self) -> str:
        return json.dumps(asdict(replace(self, mistakes={}, notice="")))

    @classmethod
    def of_json(cls, text: str) -> "Change":
        fields = json.loads(text)

        def edits(part: Mapping[str, Any]) -> Edits:
            return tuple(MachineClass(**each) for each in part["hardware"])

        options = tuple(Option(each["text"], edits(each)) for each in fields["options"])
        return cls(**fields | {"hardware": edits(fields), "options": options})

    @property
    def rest_as_comments(self) -> str:
        """All but its text, in lines that can stand in a config."""
        lines = [f"Hardware: {each}" for each in self.hardware]
        for number, option in enumerate(self.options, 1):
            lines += [f"Pinned option {number}:", *(f"  {line}" for line in option.lines)]
        return "\n".join(f"# {line}" for line in lines)
