"""What a learner is told about an answer."""

from dataclasses import dataclass

from slotwise.errors import InputError, excerpt
from slotwise.workshop.exercises import EXERCISES


@dataclass(frozen=True, repr=False)
class Feedback:
    hint: str | None

    def __repr__(self) -> str:
        return f"Not yet. {self.hint}" if self.hint else "Right."


def check_answer(exercise: str, answer: str | float) -> Feedback:
    """Try an answer out. Any answer that does what the exercise asks is right."""
    if exercise not in EXERCISES:
        raise InputError(f"there is no exercise {excerpt(exercise)}", f"Choose from {', '.join(EXERCISES)}")
    if not (text := str(answer).strip()):
        return Feedback("Write your answer in the cell above, and run both cells.")
    try:
        return Feedback(EXERCISES[exercise](text))
    except InputError as error:
        return Feedback(str(error))
