"""Two mistakes in VM_MEMORY: the Windows installer's words for the hardware, and a share for each core."""

import re
from collections.abc import Iterable

from slotwise.errors import InputError
from slotwise.policy.policy import Policy, host_facts

VM_KNOBS = ("VM_MEMORY", "VM_MAX_NUMBER")
_MACROS = {"RAM": "$(DETECTED_MEMORY)", "NUMBER_OF_PROCESSORS": "$(DETECTED_CPUS)"}
_WORD = re.compile(r"(?i)(?:\$\()?\b(RAM|NUMBER_OF_PROCESSORS)\b(?:(?<=\$\(RAM)\)|(?<=\$\(NUMBER_OF_PROCESSORS)\))?")


def as_meant(text: str) -> str:
    """A knob's text with the installer's words as HTCondor's macros."""
    return _WORD.sub(lambda word: _MACROS[word[1].upper()], text)


def with_words_as_meant(policy: Policy) -> Policy:
    meant = {knob: as_meant(policy.config.raw(knob) or "") for knob in installers_words(policy, VM_KNOBS)}
    return policy.updated(**meant) if meant else policy  # A copy would read its config anew.


def installers_words(policy: Policy, knobs: Iterable[str]) -> dict[str, str]:
    """For each knob that is typed with RAM or NUMBER_OF_PROCESSORS: what that means, and what HTCondor does."""
    remarks = {}
    for knob in knobs:
        try:
            text, has_own = policy.config.raw(knob) or "", any(map(policy.config.raw, ("RAM", "NUMBER_OF_PROCESSORS")))
        except InputError:  # It differs between machines, so it is no line from the installer.
            continue
        if as_meant(text) != text and not has_own:
            remarks[knob] = (
                f"RAM and NUMBER_OF_PROCESSORS mean nothing to HTCondor: "
                f"as typed, {as_typed(policy, knob)}. "
                f"The figures are for what was meant, `{_spelt_for(policy, as_meant(text))}`. The line to use is "
                f"`{knob} = {mended(policy, knob)}`"
                + (", since this is one budget for all of a machine's VMs." if is_per_core(policy, knob) else ".")
            )
    return remarks


def typed_cautions(policy: Policy, knobs: Iterable[str]) -> list[str]:
    """What a page must say before it shows figures for what was meant."""
    return [f"As typed, {as_typed(policy, knob)}. Below is what was meant." for knob in installers_words(policy, knobs)]


def as_typed(policy: Policy, knob: str) -> str:
    if knob == "VM_MEMORY":
        return "VM_MEMORY is no number, so the machine runs no VM"
    if policy.config.release.version < (7, 7, 4):
        return "VM_MAX_NUMBER reads as 0, which means no limit, and the slots show VM_AvailNum = 10000"
    return "VM_MAX_NUMBER is no number, so the startd stops"


def is_per_core(policy: Policy, knob: str, ram_mib: int = 65_536) -> bool:
    """Whether VM_MEMORY falls when a machine has more cores."""
    if knob != "VM_MEMORY":
        return False
    few, many = (_amount_mib(policy, knob, {"cpus": cpus, "ram_mib": ram_mib}) for cpus in (2, 8))
    return 0 < 2 * many < few


def _amount_mib(policy: Policy, knob: str, machine: dict[str, int]) -> int:
    try:
        config = policy.resolved(host_facts(machine))
        return policy.updated(**{knob: as_meant(config.raw(knob) or "")}).resolved(config.facts).integer(knob)
    except InputError:
        return 0


def mended(policy: Policy, knob: str) -> str:
    meant = as_meant(policy.config.raw(knob) or "")
    return _spelt_for(policy, for_all_cores(meant) if is_per_core(policy, knob) else meant)


def _spelt_for(policy: Policy, text: str) -> str:
    """DETECTED_CPUS came with 8.1.4. Earlier releases expand it to nothing."""
    return text if policy.config.release.version >= (8, 1, 4) else text.replace("DETECTED_CPUS", "DETECTED_CORES")


def for_all_cores(text: str) -> str:
    """A share for each core, as the budget for all of them."""
    cores = r"\$\((?:DETECTED_CPUS|DETECTED_CORES|NUM_CPUS)\)"
    shorter = re.sub(rf"\((\d+) *\* *{cores}\)| */ *{cores}", lambda part: part[1] or "", text, flags=re.IGNORECASE)
    return shorter if shorter != text and not re.search(cores, shorter) else f"$(DETECTED_CPUS) * ({text})"
