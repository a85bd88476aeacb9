"""How a slider's position becomes a knob's text, and how a knob's text is read back as a position."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from slotwise.classad.evaluator import value_of
from slotwise.classad.parser import parse
from slotwise.classad.tree import Apply, Attribute, Literal
from slotwise.errors import InputError, excerpt
from slotwise.inputs.sheets.units import MIB_PER_UNIT, SECONDS_PER_UNIT
from slotwise.policy.config import Config
from slotwise.rules.startd import MODIFY_MEMORY
from slotwise.rules.submit.memory import DEFAULT_REQUEST, default_request

_NUMBER = r"\d+(?:\.\d*)?|\.\d+"
_FACTOR_FIRST = re.compile(rf"\s*(?P<factor>{_NUMBER})\s*\*\s*(?P<base>.+)", re.DOTALL)
_FACTOR_LAST = re.compile(rf"(?P<base>.+?)\s*\*\s*(?P<factor>{_NUMBER})\s*", re.DOTALL)
_AMOUNT = re.compile(rf"(?P<number>[1-9]\d{{0,2}}(?:,\d{{3}})+|{_NUMBER})\s*(?P<unit>[A-Za-z]*)")
_LARGEST_FACTOR = 10
_RAM = "$(DETECTED_MEMORY)"


@dataclass(frozen=True)
class Dial:
    knob: str
    label: str
    low: float
    high: float
    step: float
    write: Callable[[float, str], str]
    """From a position and the knob's text so far."""
    position: Callable[[Config], float | None]
    """None for a formula that no position stands for."""
    units: Mapping[str, float] = field(default_factory=dict)
    quantity: str = ""
    """What its formula gives. Without it no formula is typeset."""
    if_unset: str = "0"

    def position_in(self, config: Config) -> float | None:
        try:
            return self.position(config)
        except InputError:
            return None

    def typed_position(self, text: str) -> float:
        """From what was typed over the slider's number, such as `2GB`."""
        found = _AMOUNT.fullmatch(text.strip())
        unit = found["unit"].lower() if found else ""
        if not found or (unit and unit not in self.units):
            raise InputError(f"{excerpt(text)} is no number for this slider", "Type a formula in the box under it")
        position = float(found["number"].replace(",", "")) * self.units.get(unit, 1)
        if self.step >= 1 and not position.is_integer():
            raise InputError(f"{excerpt(text)} comes to {position:g}", "Give a whole number")
        return position


def _plain_text(number: float, _: str) -> str:
    return f"{number:.0f}"


def _default_position(config: Config) -> float | None:
    request = default_request(config)
    return request.value if isinstance(request, Literal) and isinstance(request.value, int) else None


def _quantum_text(quantum_mib: float, _: str) -> str:
    return f"quantize(RequestMemory, {{{quantum_mib:.0f}}})" if quantum_mib else "RequestMemory"


def _quantum_position(config: Config) -> float | None:
    match parse(config.text(MODIFY_MEMORY) or "RequestMemory"):
        case Attribute(name) if name.lower() == "requestmemory":
            return 0
        case Apply("quantize", (Attribute(), Apply("{}", (step,)) | step)) if isinstance(mib := value_of(step), int):
            return mib
    return None


def _is_product(text: str) -> bool:
    """Whether a factor at either end scales all of the text. In `2 * RAM - 100` it does not."""
    try:
        tree = parse(re.sub(r"\$\w*\([\w.]+(:?)", lambda macro: "(" if macro[1] else "(macro", text))
    except InputError:
        return False
    return isinstance(tree, Apply) and tree.name == "*"


def _factor_and_base(text: str) -> tuple[float, str] | None:
    """For a formula of the site's own that is a factor times something. `2500 * cores` has no such factor."""
    scaled = _is_product(text) and (_FACTOR_FIRST.fullmatch(text) or _FACTOR_LAST.fullmatch(text))
    if not scaled or float(scaled["factor"]) > _LARGEST_FACTOR:
        return None
    # A cure scales today's formula, which may have a factor of its own.
    bracketed = re.fullmatch(r"\s*\((.*)\)\s*", scaled["base"], re.DOTALL)
    inner, base = _factor_and_base(bracketed[1] if bracketed else scaled["base"]) or (1, scaled["base"])
    return float(scaled["factor"]) * inner, base


def _overcommit_text(factor: float, text: str) -> str:
    _, base = _factor_and_base(text) or (1, _RAM)
    return f"{factor:.10g} * {base}"


def _overcommit_position(config: Config) -> float:
    if scaled := _factor_and_base(config.raw("MEMORY") or ""):
        return scaled[0]
    ram_mib = int(config.facts["DETECTED_MEMORY"])
    return (config.integer("MEMORY") or ram_mib) / ram_mib


def _whole(knob: str, label: str, high: int, step: int, units: Mapping[str, float], if_unset: int = 0) -> Dial:
    def position(config: Config) -> int | None:
        number = config.integer(knob, if_unset)
        return number if number >= 0 else None

    return Dial(knob, label, 0, max(high // step, 1) * step, step, _plain_text, position, units)


def dials(ram_mib: int, cpus: int) -> list[Dial]:
    """The hardware is a typical machine's, and sets the sliders' ranges."""
    vm_step = 64 if ram_mib <= 16384 else 512
    default = Dial(DEFAULT_REQUEST, "Default request", 128, 8192, 128, _plain_text, _default_position)
    quantum = Dial(MODIFY_MEMORY, "Quantization", 0, 4096, 32, _quantum_text, _quantum_position)
    vm_memory = _whole("VM_MEMORY", "VMMEMORY", ram_mib, vm_step, MIB_PER_UNIT)
    overcommit = Dial("MEMORY", "Overcommit", 0.5, 4, 0.05, _overcommit_text, _overcommit_position)
    return [
        replace(default, units=MIB_PER_UNIT, quantity="request", if_unset=""),
        replace(quantum, units=MIB_PER_UNIT, quantity="slot", if_unset="RequestMemory"),
        replace(overcommit, quantity="advertised", if_unset="DETECTED_MEMORY"),
        replace(vm_memory, quantity="VM budget"),
        _whole("RESERVED_MEMORY", "Reserve, MiB", min(ram_mib // 2, 16384), 128, MIB_PER_UNIT),
        _whole("CLAIM_WORKLIFE", "Claim life, seconds", 14_400, 300, SECONDS_PER_UNIT, -1),
        _whole("VM_MAX_NUMBER", "Most VMs on a machine", cpus, 1, {}),
    ]


def quota_dial(knob: str, is_static: bool, pool_weight: int) -> Dial:
    """For a group's quota: an amount of SLOT_WEIGHT, or a share."""

    def position(config: Config) -> float:
        return config.number(knob, 0)

    if is_static:
        return Dial(knob, "Quota", 0, max(pool_weight, 1), 1, _plain_text, lambda config: round(position(config)))
    return Dial(knob, "Share", 0, 1, 0.01, lambda share, _: f"{share:.10g}", position)
