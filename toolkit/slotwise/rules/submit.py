"""What condor_submit and the schedd make of a job's memory: its request, its retries and its recorded usage."""

import re

from slotwise.classad.parser import parse
from slotwise.classad.tree import UNDEFINED_LITERAL, Apply, Expr, Literal, apply, if_then_else
from slotwise.errors import InputError, excerpt
from slotwise.policy.config import Config
from slotwise.rules.attributes import REQUEST_MEMORY, RETRIES

DEFAULT_REQUEST = "JOB_DEFAULT_REQUESTMEMORY"

_MIB = 1024**2
_QUANTITY = re.compile(r"\s*([-+]?[0-9]{1,15})(?:\.([0-9]{0,3})[0-9]*)?\s*(?:([KMGT])B?)?\s*", re.IGNORECASE)


def request_tree(text: str) -> Expr:
    """A request_memory line: a quantity such as 1.5GB, rounded up to MiB, or else an expression."""
    quantity = _QUANTITY.fullmatch(re.sub(r"^\s*\.(?=[0-9])", "0.", text))
    if not quantity:
        return parse(text)
    unit_bytes = 1024 ** ("KMGT".index((quantity[3] or "M").upper()) + 1)
    amount = int(quantity[1]) + float(f"0.{quantity[2] or 0}")
    return Literal(max(int(amount * unit_bytes + _MIB - 1) // _MIB, 0))


def default_request(config: Config) -> Expr:
    """The RequestMemory of a job whose user asked for nothing."""
    text = config.text(DEFAULT_REQUEST)
    if text is None:
        return UNDEFINED_LITERAL
    try:
        return request_tree(text) if config.release.default_request_takes_units else parse(text)
    except InputError as error:
        raise error.within(DEFAULT_REQUEST, config.place(DEFAULT_REQUEST)) from None


def retry_tree(text: str) -> Expr:
    """The next request after a memory hold, from retry_request_memory: quantities, then perhaps an expression."""
    steps: list[Expr] = []
    while "," in text and _QUANTITY.fullmatch(text.partition(",")[0]):
        first, _, text = text.partition(",")
        steps.append(request_tree(first))
    steps.append(request_tree(text))
    sizes = [step.value for step in steps if isinstance(step, Literal) and isinstance(step.value, int)]
    if sizes != sorted(set(sizes)):
        raise InputError("condor_submit rejects a list of retries that does not increase", "Put it in rising order")
    position = apply("min", Apply("{}", (RETRIES, Literal(len(steps) - 1))))
    return apply("?:", apply("[]", Apply("{}", tuple(steps)), position), REQUEST_MEMORY)


def rounded_by_schedd(config: Config, attribute: str, raw: Expr) -> Expr:
    """A usage figure as the queue stores it: rounded up to a share of its order of magnitude, or to a power of ten."""
    knob = f"SCHEDD_ROUND_ATTR_{attribute}"
    text = config.text(knob)
    if text is None:
        return raw
    setting = re.fullmatch(r"([0-9]{1,3}(?:\.[0-9]+)?)\s*%|([0-9])", text.strip())
    if not setting:
        raise InputError(f"{knob} = {excerpt(text)} is not understood", "Write 25%, or a digit", config.place(knob))
    step: Expr = Literal(10 ** int(setting[2] or 0))
    if setting[1]:
        limits = Apply("{}", tuple(Literal(5 * 10**power) for power in range(12)))
        magnitude = apply("/", apply("quantize", apply("+", raw, Literal(1)), limits), Literal(5))
        step = apply("/", apply("*", magnitude, Literal(float(setting[1]))), Literal(100))
    return if_then_else(apply("isundefined", raw), raw, apply("int", apply("quantize", raw, step)))
