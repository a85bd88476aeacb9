"""Names in a config that are close to those of a memory knob or attribute, and so were probably meant as those."""

import difflib
import re

from slotwise.policy.knobs import canonical, knob_named, memory_knobs, unmodelled_topic, unprefixed
from slotwise.policy.policy import Policy
from slotwise.policy.statements import Assignment, flattened

_OF_JOBS = ("RequestMemory", "RequestCpus", "MemoryUsage", "ResidentSetSize", "ResidentSetSize_RAW", "ImageSize")
_OF_SLOTS = ("Memory", "Cpus", "TotalSlotMemory", "TotalSlotCpus", "TotalMemory", "TotalCpus", "DetectedMemory")
MEMORY_ATTRIBUTES = {name.lower(): name for name in (*_OF_JOBS, *_OF_SLOTS)}
MACHINE_ATTRIBUTES = {name.lower() for name in _OF_SLOTS}
_NEAR_BUT_REAL = ("gpusmemoryusage", "cpususage", "gpusmemorymb", "totalvirtualmemory", "originalmemory", "requestswap")


def assignments_of(policy: Policy) -> list[Assignment]:
    return [each for each in flattened(policy.statements) if isinstance(each, Assignment)]


def misspelt_knobs(policy: Policy) -> dict[str, str]:
    """Each name that is set, that nothing reads and that is close to a memory knob's, with that knob."""
    statements = assignments_of(policy)
    read = set(re.findall(r"[\w.]+", " ".join(each.value for each in statements).upper()))
    names = dict.fromkeys(canonical(unprefixed(each.name)) for each in statements)
    unknown = (name for name in names if not (name in read or knob_named(name) or unmodelled_topic(name)))
    return {name: meant[0] for name in unknown if (meant := _close_knobs(name))}


def _close_knobs(name: str) -> list[str]:
    """A short name with two letters swapped is far by difflib's measure."""
    swapped = [knob for knob in memory_knobs() if sorted(knob) == sorted(name)]
    return swapped or difflib.get_close_matches(name, memory_knobs(), 1, 0.9)


def meant_attribute(name: str) -> str | None:
    """The attribute that an unknown one is close to."""
    if name.lower() in _NEAR_BUT_REAL or name.lower() in MEMORY_ATTRIBUTES:
        return None
    return next(
        (MEMORY_ATTRIBUTES[each] for each in difflib.get_close_matches(name.lower(), MEMORY_ATTRIBUTES, 1, 0.84)), None
    )
