"""Text that does not say what the learner meant. Naming the slip helps more than saying how the jobs fare."""

import difflib
import re

from slotwise.classad.functions import is_known
from slotwise.classad.parser import parse
from slotwise.classad.tree import Attribute, nodes
from slotwise.errors import InputError
from slotwise.studies.check.check import check
from slotwise.studies.check.finding import TYPOS
from slotwise.workshop.exercises import Exercise
from slotwise.workshop.pools import STOCK

_SLIPS = {*TYPOS, "integer-division", "wrong-machine"} - {"can-be-undefined"}
_FUNCTIONS = ("ceiling", "floor", "round", "int", "real", "quantize", "max", "min", "ifThenElse", "isUndefined")
_TAKES_NO_COMMAS = r"^(?!.*(\{|ifThenElse|quantize))"
_MISWRITTEN = (
    (
        r"quantize\s*\([^,{]+,\s*[(\[]?\s*\d+\s*,[^{]*$",
        "The sizes need braces, as in quantize(RequestMemory, {512, 1024}).",
    ),
    (r"\b(max|min)\s*\([^{]*,[^{]*$", "max and min take one list, so they need braces, as in max({a, b})."),
    (_TAKES_NO_COMMAS + r".*(?<![\w.])\d+,\d{3}\b", "Write each number with no comma in it."),
    (_TAKES_NO_COMMAS + r".*(?<![\w.])\d,\d{1,2}\b", "A fraction takes a point, not a comma: write 1.5."),
    (r"^\w+\s*=(?![=?!])", "Give only the expression, with no name and `=` before it."),
)


def slip_in(exercise: Exercise, answer: str) -> str | None:
    if exercise.attributes is None or re.fullmatch(r"[\d.]+", answer):
        return None
    for pattern, hint in _MISWRITTEN:
        if re.search(pattern, answer, re.IGNORECASE):
            return hint
    return (
        _wrong_cores(exercise, answer) or _wrong_name(exercise.attributes, answer) or _found_by_check(exercise, answer)
    )


def _wrong_cores(exercise: Exercise, answer: str) -> str | None:
    """Each knob has its own word for the cores."""
    text = answer.upper()
    if exercise.knob == "VM_MEMORY" and re.search(r"\b(TOTAL|REQUEST)?CPUS\b", text):
        return "VM_MEMORY can read no attribute of a slot or a job. The PC's cores are $(DETECTED_CPUS)."
    if exercise.attributes == ("RequestCpus",) and "DETECTED_CPUS" in text and "DETECTED_MEMORY" not in text:
        return "$(DETECTED_CPUS) gives the submit machine's cores here. The job's cores are RequestCpus."
    return None


def _wrong_name(attributes: tuple[str, ...], answer: str) -> str | None:
    for name in attributes:
        if re.search(rf"\$\(\s*{name}\s*\)", answer, re.IGNORECASE):
            return (
                f"$({name}) is a config macro, and no macro has that name. {name} is an attribute: leave out the $()."
            )
    for word in re.findall(r"(?<![$\w])([A-Za-z]\w*)\s*\(", answer):
        meant = [name for name in _FUNCTIONS if difflib.get_close_matches(word.lower(), [name.lower()], 1, 0.7)]
        if meant and not is_known(word.lower()):
            return f"ClassAds have no function {word}(). You may have meant {meant[0]}()."
    try:
        read = [node.name for node in nodes(parse(answer)) if isinstance(node, Attribute)]
    except InputError:
        return None
    for name in read:
        if attributes and name.lower() not in map(str.lower, attributes) and "DETECTED" not in name.upper():
            meant = difflib.get_close_matches(name, attributes, 1, 0)
            return f"{name} is not the attribute to read here. You may have meant {meant[0]}."
    return None


def _found_by_check(exercise: Exercise, answer: str) -> str | None:
    if exercise.knob is None or exercise.machines is None:
        return None
    findings = check(STOCK.updated(**{exercise.knob: answer}), exercise.machines)
    for each in findings:
        if each.code in _SLIPS:
            message = "" if each.code == "unreadable" else each.message
            return f"{message} {each.example} {each.fix}".strip()
    return None
