"""Mistakes in a formula that HTCondor would pass over in silence."""

import difflib

import pandas as pd

from slotwise.classad.functions import is_known
from slotwise.classad.tree import Apply, nodes
from slotwise.errors import InputError, excerpt
from slotwise.policy.config import HOST_FACTS
from slotwise.policy.macros import names_without_default
from slotwise.policy.policy import Policy
from slotwise.rules.startd import MODIFY_MEMORY
from slotwise.rules.submit import DEFAULT_REQUEST, default_request
from slotwise.studies.pool import Pool, config_for
from slotwise.studies.probe import Probe

_LIKELY_NAMES = "RequestMemory RequestCpus MemoryUsage ImageSize Memory Cpus TotalSlotMemory TotalSlotCpus TotalMemory"
_PROBED_REQUEST_MIB = 1000


def refuse_typos(policy: Policy, pool: Pool, jobs: pd.DataFrame, knob: str) -> None:
    """Raise InputError if the knob misspells a name, or can give no number. `jobs` is a checked table."""
    config = config_for(policy, policy, pool.classes.iloc[0].to_dict())
    for macro in names_without_default(config.raw(knob) or ""):
        if not config.raw(macro):
            meant = difflib.get_close_matches(macro.upper(), [*HOST_FACTS, *config.settings], 1)
            advice = f"You may have meant $({meant[0]})" if meant else "Check its spelling"
            raise InputError(f"$({macro}) is not set, so HTCondor would leave it out", advice)
    if knob not in (DEFAULT_REQUEST, MODIFY_MEMORY):
        return  # The others are numbers, and a startd does not start without one.
    tree = default_request(policy.config) if knob == DEFAULT_REQUEST else config.tree(knob)
    if tree is None:
        return
    if unknown := [node.name for node in nodes(tree) if isinstance(node, Apply) and not is_known(node.name)]:
        raise InputError(f"there is no function {excerpt(unknown[0])}", "Check its spelling")

    # A job with every attribute that any job has, so that a formula meant for only some jobs passes.
    own = jobs.drop(columns=["request_memory_expr", "vm_memory_mib"], errors="ignore")
    job = {name: own[name][own[name].notna().argmax()] for name in own}
    probe = Probe(policy, pool, job | {"request_memory_mib": _PROBED_REQUEST_MIB if knob == MODIFY_MEMORY else None})
    kinds = pool.slots.join(pool.machines["class_row"], on="machine_row").drop_duplicates(["class_row", "startd"])
    for slot_row in kinds.index:
        value, lacking = probe.evaluate(tree, slot_row)
        for name in lacking:
            _refuse_near_miss(name)
        if isinstance(value, int | float):
            return
    if lacking:
        raise InputError(f"there is no attribute {excerpt(lacking[0])}", "Check its spelling, or guard it with ?:")
    raise InputError("it gives no number", "Check the arguments of its functions, and write lists as {a, b}")


def _refuse_near_miss(name: str) -> None:
    likely = {each.lower(): each for each in _LIKELY_NAMES.split()}
    if name.lower() in likely:
        raise InputError(f"{name} is looked up in the wrong ad", "Here MY is the job, and TARGET is the slot")
    if meant := difflib.get_close_matches(name.lower(), likely, 1, cutoff=0.87):
        raise InputError(f"there is no attribute {excerpt(name)}", f"You may have meant {likely[meant[0]]}")
