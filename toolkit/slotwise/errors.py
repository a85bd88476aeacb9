"""How Slotwise tells a user that an input is wrong, or was not taken whole."""

from typing import NamedTuple


class Place(NamedTuple):
    """Where something was written."""

    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        return ", ".join(filter(None, [self.file, f"line {self.line}" if self.line else None]))


NOWHERE = Place()

HIDDEN = "<hidden>"
"""Stands in a report's command for a value that holds names. The command refuses it."""


class InputError(ValueError):
    """Input that cannot be used: names the file, the line, the cause and the next step."""

    def __init__(self, cause: str, next_step: str, place: Place = NOWHERE) -> None:
        super().__init__(cause, next_step, place)
        self.cause, self.next_step, self.place = cause, next_step, place
        self.file, self.line = place

    def __str__(self) -> str:
        where = f"{self.place}: " if str(self.place) else ""
        return f"{where}{self.cause}. {self.next_step}."

    def _render_traceback_(self) -> list[str]:
        """A notebook shows this in place of a traceback, since the fault is in the input and not in the code."""
        return [f"InputError: {self}"]

    def within(self, subject: str, place: Place = NOWHERE) -> "InputError":
        """The same fault, as seen from the knob or column that holds it."""
        return InputError(f"{subject}: {self.cause}", self.next_step, self.place if any(self.place) else place)


class InputWarning(UserWarning):
    """A reader left records out, or had to take a weaker figure."""


def excerpt(text: object, limit: int = 80) -> str:
    """A user's text in backquotes, on one line and short enough for a message."""
    line = " ".join(str(text).split())
    line = "".join(character if character.isprintable() else "?" for character in line[: limit + 1])
    return f"`{line}`" if len(line) <= limit else f"`{line[:limit]}...`"
