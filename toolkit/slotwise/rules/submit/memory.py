"""What condor_submit and the schedd make of a job's memory: its request, its retries and its recorded usage."""

import re
from functools import lru_cache
from typing import NamedTuple

from slotwise.classad.evaluator import value_of
from slotwise.classad.parser import parse
from slotwise.classad.tree import UNDEFINED_LITERAL, Apply, Attribute, Expr, Literal, apply, if_then_else, nodes
from slotwise.errors import InputError, excerpt
from slotwise.policy.config import Config
from slotwise.rules.attributes import REQUEST_MEMORY, RETRIES

DEFAULT_REQUEST = "JOB_DEFAULT_REQUESTMEMORY"
MISSING_UNITS = "SUBMIT_REQUEST_MISSING_UNITS"
SUBMIT, SCHEDD = "SUBMIT", "SCHEDD"
"""The subsystems, as a knob's prefix names them."""

KIB, MIB = 1024, 1024**2
_QUANTITY = re.compile(
    r"\s*(?=[-+]?[0-9]|\.)([-+]?[0-9]{1,15})?(?:\.([0-9]{0,3})[0-9]*)?\s*(?:([KMGT])B?)?\s*", re.IGNORECASE
)


class Quantity(NamedTuple):
    amount: int
    has_unit: bool


def quantity(text: str, base_bytes: int = MIB) -> Quantity | None:
    """A size such as 1.5GB, rounded up to the base, which is also the unit of a bare number. None for other text."""
    found = _QUANTITY.fullmatch(text)
    if not found:
        return None
    unit_bytes = 1024 ** ("KMGT".index(found[3].upper()) + 1) if found[3] else base_bytes
    size_bytes = (int(found[1] or 0) + float(f"0.{found[2] or 0}")) * unit_bytes
    return Quantity(int(int(size_bytes + base_bytes - 1) / base_bytes), bool(found[3]))


def split_request(text: str) -> tuple[str, str | None]:
    """`1GB, 2GB, 4GB` as the first request and the retries. Any other text has no retries."""
    first, comma, rest = text.partition(",")
    return (first, rest.strip() or None) if comma and quantity(first) else (text, None)


def request_tree(text: str) -> Expr:
    """The first request of a request_memory line: a quantity, rounded up to MiB, or else an expression."""
    if re.fullmatch(r"\s*[0-9]{1,3}(,[0-9]{3})+\s*[KMGT]?B?\s*", text, re.IGNORECASE):
        raise InputError(
            f"to condor_submit the comma in {excerpt(text)} starts a list of retries", "Write the number without it"
        )
    return _size_or_expression(split_request(text)[0])


def _size_or_expression(text: str, version: tuple[int, ...] | None = None, base_bytes: int = MIB) -> Expr:
    size = quantity(text, base_bytes)
    return Literal(size.amount) if size else parse(text, version)


def names_in(config: Config, knob: str, subsystem: str) -> list[str]:
    """The items of a knob that holds a list."""
    return (config.text(knob, subsystem) or "").replace(",", " ").split()


def submit_attributes(config: Config, forced: bool | None = None) -> dict[str, Expr]:
    """What SUBMIT_ATTRS puts into every job that does not say otherwise, by the name as it is spelt there.

    `forced` picks those that are listed with a `+`, and so win over a submit command, or the others.
    """
    attributes: dict[str, Expr] = {}
    for knob in ("SUBMIT_ATTRS", "SUBMIT_EXPRS", "SYSTEM_SUBMIT_ATTRS"):
        for listed in names_in(config, knob, SUBMIT):
            name = re.sub(r"^(\+|my\.)", "", listed, flags=re.IGNORECASE)
            text = config.text(name, SUBMIT) if forced in (None, name != listed) else None
            try:
                attributes |= {name: parse(text, config.release.version)} if text else {}
            except InputError as error:
                if name != listed:  # Without the `+`, condor_submit drops what it cannot read.
                    raise error.within(name, config.place(name)) from None
    return attributes


def default_knob(config: Config) -> str | None:
    """The knob that gives the default request. None in releases that have it built in, or have none."""
    if config.release.built_in_request or not config.release.has_request_memory:
        return None
    listed = (name for name in submit_attributes(config) if name.lower() == "requestmemory")
    return next(listed, DEFAULT_REQUEST) if config.release.default_request_takes_units else DEFAULT_REQUEST


def default_line(config: Config) -> str | None:
    """The default request's text, if condor_submit reads it as it would a request_memory line."""
    config.require_known_hardware(DEFAULT_REQUEST, SUBMIT)
    if (flaw := config.flaw(DEFAULT_REQUEST, SUBMIT)) and flaw.is_readable:
        raise config.fault(DEFAULT_REQUEST, flaw.cause, flaw.next_step)
    is_a_line = config.release.default_request_takes_units and default_knob(config) == DEFAULT_REQUEST
    return config.text(DEFAULT_REQUEST, SUBMIT) if is_a_line else None


def default_request(config: Config) -> Expr:
    """The RequestMemory of a job whose user asked for nothing."""
    release, knob, line = config.release, default_knob(config), default_line(config)
    if knob is None:
        return parse(release.built_in_request or "undefined")
    if line is None:
        return config.tree(knob, SUBMIT) or UNDEFINED_LITERAL
    try:
        return _size_or_expression(split_request(line)[0] if release.has_memory_retries else line, release.version)
    except InputError as error:
        raise error.within(knob, config.place(knob)) from None


def missing_units(config: Config) -> str | None:
    """What condor_submit does about a size with no unit: "error", "warning" or nothing. Even `false` warns."""
    text = config.text(MISSING_UNITS, SUBMIT)
    return None if text is None else "error" if text.strip().lower() == "error" else "warning"


def refusal_of_default(config: Config) -> str | None:
    """Why condor_submit refuses every job that asks for nothing, if it does."""
    size = quantity(split_request(default_line(config) or "")[0])
    if size is None or size.has_unit or missing_units(config) != "error":
        return None
    return f"{MISSING_UNITS} = error refuses the default request, {size.amount}, which has no unit"


def retry_steps(text: str, base_bytes: int = MIB) -> list[Expr]:
    """The requests of a retry_request_memory line: quantities, then perhaps an expression."""
    steps: list[Expr] = []
    rest: str | None = text
    while rest:
        first, rest = split_request(rest)
        steps.append(_size_or_expression(first, base_bytes=base_bytes))
    sizes = [step.value for step in steps if isinstance(step, Literal) and isinstance(step.value, int)]
    if len(sizes) > 1 and (sizes != sorted(set(sizes)) or sizes[0] <= 0):
        raise InputError("condor_submit rejects a list of retries that does not increase", "Put it in rising order")
    return steps


def retry_tree(text: str) -> Expr:
    """The next request after a memory hold. The last step repeats."""
    steps = retry_steps(text)
    position = apply("min", Apply("{}", (RETRIES, Literal(len(steps) - 1))))
    return apply("?:", apply("[]", Apply("{}", tuple(steps)), position), REQUEST_MEMORY)


def increased_request(increase: str) -> Expr:
    """The next request by retry_request_memory_increase: a size to add, or an expression for the new value."""
    size = quantity(increase)
    tree = apply("+", Attribute("RequestMemory"), Literal(size.amount)) if size else parse(increase)
    reads_request = any(isinstance(node, Attribute) and node.name.lower() == "requestmemory" for node in nodes(tree))
    if not reads_request or (size and size.amount <= 0):
        raise InputError(
            f"condor_submit rejects {excerpt(increase)} as an increase",
            "Give a positive size, or an expression that reads RequestMemory",
        )
    return tree


def retry_by_increase(increase: str | None, maximum: str | None, first_request_mib: int) -> list[Expr]:
    """The steps that retry_request_memory_increase and _max stand for. An increase with no maximum is taken once."""
    steps = retry_steps(maximum) if maximum else []
    if increase is None or len(steps) > 1:
        return steps
    if steps:
        return [apply("min", Apply("{}", (increased_request(increase), steps[0])))]
    once = value_of(increased_request(increase), {"requestmemory": Literal(first_request_mib)})
    if not isinstance(once, int | float):
        raise InputError(
            f"condor_submit cannot work out the increase {excerpt(increase)}",
            "Let it read only RequestMemory, or give retry_request_memory_max too",
        )
    return [Literal(int(once))]


def rounded_by_schedd(config: Config, attribute: str, raw: Expr) -> Expr:
    """A usage figure as the queue stores it: rounded up to a share of its order of magnitude, or to a power of ten."""
    knob = f"SCHEDD_ROUND_ATTR_{attribute}"
    text = config.text(knob)
    if text is None:
        return raw
    setting = re.fullmatch(r"([0-9]{1,3}(?:\.[0-9]+)?)\s*%|([0-9])", text.strip())
    if not setting:
        raise InputError(f"{knob} = {excerpt(text)} is not understood", "Write 25%, or a digit", config.place(knob))
    return _rounded(raw, setting[1], int(setting[2] or 0), config.release.round_exact_multiples_up)


@lru_cache(maxsize=1000)
def _rounded(raw: Expr, percent: str | None, digits: int, raises_multiples: bool) -> Expr:
    step: Expr = Literal(10**digits)
    if percent:
        limits = Apply("{}", tuple(Literal(5 * 10**power) for power in range(12)))
        magnitude = apply("/", apply("quantize", apply("+", raw, Literal(1)), limits), Literal(5))
        step = apply("/", apply("*", magnitude, Literal(float(percent))), Literal(100))
    least = apply("+", raw, Literal(1)) if raises_multiples and digits else raw
    return if_then_else(apply("isundefined", raw), raw, apply("int", apply("quantize", least, step)))
