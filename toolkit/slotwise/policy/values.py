"""Whether a knob's text is within the type and range that knobs.toml gives it."""

import difflib
import math
import re
from functools import lru_cache
from typing import NamedTuple

from slotwise.classad.evaluator import value_of
from slotwise.classad.parser import parse
from slotwise.classad.tree import Attribute, Literal, nodes
from slotwise.errors import InputError
from slotwise.figures import listed
from slotwise.policy.knobs import Knob, knob_named
from slotwise.policy.macro_functions import number_in
from slotwise.policy.releases import Release

TYPES = {
    "integer": "a whole number, or arithmetic on numbers",
    "real": "a number, or arithmetic on numbers",
    "boolean": "true or false",
    "choice": "one word",
    "rounding": "a percentage, or a power of ten",
    "condition": "an expression that is true or false",
    "size": "an expression that gives MiB",
    "formula": "an expression that gives a number",
    "expression": "any expression",
    "list": "names between commas or blanks",
    "slot type": "shares or amounts of a machine's resources",
    "transform": "commands that edit a job",
    "text": "any text",
}
EXPRESSION_TYPES = ("condition", "size", "formula", "expression")

_INTEGER_RANGE = (-(2**31), 2**31 - 1)
_COMMENT = re.compile(r'(?P<value>(?:[^"#]|"(?:[^"\\]|\\.)*+")*+)#.*', re.DOTALL)
_QUOTED = re.compile(r"""(["'])(?P<value>(?:(?!\1).)*)\1""", re.DOTALL)
_SIZE_WITH_UNIT = re.compile(r"[\d.]+\s*[KMGT]?B?\s*(,.*)?", re.IGNORECASE)
_MEANT_TRUTHS = dict.fromkeys(["yes", "y", "on", "t"], "true") | dict.fromkeys(["no", "n", "off", "f"], "false")
_MEANT_MACROS = {
    "DETECTED_MEMORY": r"DETECTED_?MEMORY|RAM|TOTALMEMORY",
    "DETECTED_CPUS": r"DETECTED_?CPUS|NUM_CPUS|NUMBER_OF_PROCESSORS|TOTALCPUS",
}


class Flaw(NamedTuple):
    cause: str
    """It follows the line, as in: MEMORY = "64" is not a number."""
    effect: str
    """What HTCondor then does."""
    next_step: str
    taken_as: str | None
    """The text that has that same effect. None if there is none."""
    is_readable: bool = False
    """True for a value of the right kind that is out of range, or none of the choices."""


def range_of(knob: Knob) -> tuple[float | None, float | None]:
    least, most = _INTEGER_RANGE if knob.type == "integer" else (None, None)
    return least if knob.least is None else knob.least, most if knob.most is None else knob.most


def allowed_by(knob: Knob) -> str:
    """A knob's type and range, in words."""
    if knob.type == "choice":
        return listed(list(knob.choices), "or")
    least, most = (None if end is None else f"{end:,f}".rstrip("0").rstrip(".") for end in (knob.least, knob.most))
    return TYPES[knob.type] + (f", from {least}" + (f" to {most}" if most else "") if least else "")


@lru_cache(maxsize=10_000)
def flaw_in(name: str, text: str, release: Release) -> Flaw | None:
    """`name` is canonical, and `text` has its macros expanded."""
    knob, text = knob_named(name), text.strip()
    flaw = _flaw(knob, text, release) if knob else None
    if knob and flaw and _COMMENT.fullmatch(text):
        return flaw._replace(next_step="Put the comment on a line of its own: here it is part of the value")
    if knob and flaw and _QUOTED.fullmatch(text):
        return flaw._replace(next_step="Take the quotes away")
    return flaw


def as_meant(name: str, raw: str, release: Release) -> str:
    """A line's text without its comment and quotes, and with a choice or a boolean spelt as HTCondor has it."""
    text = raw.strip()
    for pattern in (_COMMENT, _QUOTED):
        text = found["value"].strip() if (found := pattern.fullmatch(text)) else text
    knob = knob_named(name)
    if knob and knob.type == "choice":
        choices = {choice.lower(): choice for choice in knob.choices_in(release)}
        return next((choices[each] for each in difflib.get_close_matches(text.lower(), choices, 1, 0.7)), text)
    return _MEANT_TRUTHS.get(text.lower(), text) if knob and knob.type == "boolean" else text


def reads_attributes(text: str, release: Release) -> bool:
    try:
        return any(isinstance(node, Attribute) for node in nodes(parse(text, release.version)))
    except InputError:
        return False


def advice_on_number(text: str) -> str:
    for macro, spellings in _MEANT_MACROS.items():
        if found := re.search(rf"\b({spellings})\b", text, re.IGNORECASE):
            return f"{found[0]} means nothing to HTCondor here: write $({macro})"
    return _syntax_advice(text, None) or "Write a number, or arithmetic on numbers and $(MACROS) that are set"


def _flaw(knob: Knob, text: str, release: Release) -> Flaw | None:
    def flaw(cause: str, next_step: str, is_readable: bool = False) -> Flaw:
        stops = "each job's starter would exit" if knob.daemon == "STARTER" else "HTCondor would not start"
        return Flaw(cause, knob.if_invalid or stops, next_step, knob.taken_as, is_readable)

    if knob.type == "choice":
        choices = knob.choices_in(release)
        if text in choices or (not knob.case_matters and text.lower() in map(str.lower, choices)):
            return None
        return flaw("is none of its choices", f"Write {allowed_by(knob)}", True)
    if knob.type == "list" and re.search("[#\"']", text):
        return Flaw("is not a plain list", "each word counts as a name, just as it stands", "Write only names", text)
    if knob.type == "slot type" and ("#" in text or _QUOTED.fullmatch(text)):
        return Flaw("is not a plain slot type", "each word counts as an item", "Write only shares and amounts", text)
    if knob.type in EXPRESSION_TYPES:
        if knob.daemon == "SUBMIT" and knob.unit and _SIZE_WITH_UNIT.fullmatch(text):
            return None  # condor_submit reads it as it would a user's request.
        if advice := _syntax_advice(text, release):
            return flaw("does not parse", advice)
        tree = parse(text, release.version)
        if knob.type != "expression" and isinstance(tree, Literal) and isinstance(tree.value, str):
            effect = "it is never true" if knob.type == "condition" else "it gives no number"
            return Flaw("is a string", effect, f"Write {allowed_by(knob)}", text)
        is_fixed = knob.type == "size" and not reads_attributes(text, release)
        if is_fixed and isinstance(size := value_of(tree), float) and not math.isfinite(size):
            return Flaw("is no finite number", "it gives no size", "Write a number of MiB", None, True)
    if knob.type not in ("integer", "real", "boolean", "rounding") or (knob.type == "rounding" and text.endswith("%")):
        return None
    number = number_in(text, release.version, knob.type == "real")
    is_misspelt_truth = knob.type == "boolean" and text.isidentifier()
    if number is None and knob.reads_ads and reads_attributes(text, release) and not is_misspelt_truth:
        return None
    if number is None and knob.type == "boolean":
        return flaw("is neither true nor false", "Write true or false")
    if number is None:
        found = flaw("is not a number", advice_on_number(text))
        if knob.reads_ads and not _syntax_advice(text, release):
            return found._replace(effect="the startd sets no limit", taken_as="-1")
        return found
    least, most = range_of(knob)
    number = number if knob.type == "real" else int(number)
    if (least is not None and number < least) or (most is not None and number > most):
        end = f"at least {least:,}" if least is not None and number < least else f"at most {most:,}"
        return flaw("is out of range", f"Write {end}", True)
    return None


def _syntax_advice(text: str, release: Release | None) -> str | None:
    try:
        parse(text, release.version if release else None)
    except InputError as error:
        return error.next_step
    return None
