"""One fault, with where it is, an example of it and its cure."""

import tomllib
from dataclasses import dataclass
from importlib.resources import files

from slotwise.errors import Place
from slotwise.studies.check.remedies import Edit

ERROR, WARNING, NOTE = SEVERITIES = ("error", "warning", "note")
CODES: dict[str, list[str]] = tomllib.loads(files(__package__).joinpath("codes.toml").read_text(encoding="utf-8"))
TYPOS = ("unknown-name", "wrong-ad", "can-be-undefined", "unreadable", "wrong-units", "out-of-range")
"""The codes for text that does not say what its writer meant."""
IN_MIB = "Write it in MiB, with no unit: 1 GB is 1024."


@dataclass(frozen=True)
class Finding:
    code: str
    severity: str
    knob: str
    message: str
    example: str
    fix: str
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        place = Place(self.file, self.line)
        lead = f"{place}: " if str(place) else ""
        return f"{lead}{self.severity} [{self.code}] {self.knob}: {self.message} {self.example} Fix: {self.fix}"


@dataclass(frozen=True)
class Untried:
    """A finding whose fix is a definite edit."""

    finding: Finding
    edit: Edit
    instead: Finding | None = None
    """What to say if the edit does harm. Without it the fix is a guess at what was meant, given with that harm."""


def finding(code: str, knob: str, place: Place, message: str, example: str, fix: str, severity: str = "") -> Finding:
    return Finding(code, severity or CODES[code][0], knob, message, example, fix, *place)
