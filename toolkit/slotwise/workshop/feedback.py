"""What a learner is told about an answer."""

import re
import textwrap
import warnings
from dataclasses import dataclass

from slotwise.errors import InputError, InputWarning, excerpt
from slotwise.policy.knobs import canonical
from slotwise.workshop.exercises import EXERCISES
from slotwise.workshop.slips import slip_in


@dataclass(frozen=True, repr=False)
class Feedback:
    hint: str | None

    def __repr__(self) -> str:
        return _wrapped(f"Not yet. {self.hint}") if self.hint else "Right."


def _wrapped(text: str) -> str:
    """A notebook would break a long line in the middle of a word."""
    return textwrap.fill(text, 100, break_long_words=False, break_on_hyphens=False)


def say(text: str) -> None:
    """Print a verdict, or any other long sentence."""
    print(_wrapped(text))


def check_answer(exercise: str, answer: str | float) -> Feedback:
    """Try an answer out. Any answer that does what the exercise asks is right."""
    if exercise not in EXERCISES:
        raise InputError(f"there is no exercise {excerpt(exercise)}", f"Choose from {', '.join(EXERCISES)}")
    if not (text := str(answer).strip()):
        return Feedback("Write your answer in the cell above, and run both cells.")
    knob = EXERCISES[exercise].knob
    if knob and (line := re.fullmatch(r"(\w+)\s*=(?![=?!])\s*(.+)", text)):
        if canonical(line[1]) != knob:
            return Feedback(f"That line sets {line[1]}, and this exercise is about {knob}.")
        text = line[2]
    try:
        with warnings.catch_warnings(action="ignore", category=InputWarning):  # The hint says the same.
            hint = EXERCISES[exercise].hint_for(text)
    except InputError as error:
        hint = f"{error.cause}. {error.next_step}."
    return Feedback(hint and (slip_in(EXERCISES[exercise], text) or hint))
