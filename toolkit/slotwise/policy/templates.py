"""What `use CATEGORY : Name(arguments)` stands for."""

import re
from collections.abc import Callable, Iterator

from slotwise.errors import Place, excerpt
from slotwise.policy.statements import Assignment, Conditional, Failure, Omission, Statement

_MEMORY_EXCEEDED = "(JobUniverse != 13 && MemoryUsage =!= UNDEFINED && MemoryUsage > Memory)"

# Templates that exist but have no bearing on which job gets which slot.
_HARMLESS = re.compile(
    r"(ROLE|SECURITY|EXPERIMENTAL|UPGRADE):.*|POLICY:(ALWAYS_RUN_JOBS|STARTD_PUBLISH_CPUSUSAGE|ONLYREGISTERED\w+)"
    r"|FEATURE:(GPUS\w*|MONITOR|\w*CRON\w+|REMOTE_\w+|PELICAN\w+|COMMONCLOUD\w+|\w*USERMAP\w*|CHILDCOLLECTOR|VMWARE"
    r"|KRB|OAUTH|ADSTASH|GANGLIA|LIBRARIAN|HPC_ANNEX|JOBSHAVEINSTANCEIDS|DEFAULTCHECKPOINTDESTINATION)"
)
_UNMODELLED = re.compile(
    r"POLICY:(\w*DESKTOP\w*|LIMIT_JOB_RUNTIMES|(PREEMPT|HOLD)_IF_(RUNTIME_EXCEEDS|CPUS_EXCEEDED|DISK_EXCEEDED))"
    r"|FEATURE:(ASSIGNACCOUNTINGGROUP|ASSIGNPROJECTNAME|POLICY_\w+|\w+_POLICY_VALUES)"
)


def _partitionable_slot(place: Place, slot_type: str = "", *share: str) -> list[Statement]:
    return _slot_type(place, slot_type or "1", "1", ", ".join(share) or "100%", "true")


def _static_slots(place: Place, slot_type: str = "", count: str = "", *share: str) -> list[Statement]:
    return _slot_type(place, slot_type or "1", count or "$(NUM_CPUS)", ", ".join(share), "false")


def _slot_type(place: Place, slot_type: str, count: str, share: str, partitionable: str) -> list[Statement]:
    return [
        Assignment(f"NUM_SLOTS_TYPE_{slot_type}", count, place),
        Assignment(f"SLOT_TYPE_{slot_type}_PARTITIONABLE", partitionable, place),
        Assignment(f"SLOT_TYPE_{slot_type}", share, place),
    ]


def _also_when(place: Place, knob: str, condition: str) -> Statement:
    widened, alone = Assignment(knob, f"{condition} || $({knob})", place), Assignment(knob, condition, place)
    return Conditional(f"defined {knob}", (widened,), (alone,), place)


def _preempt_if(place: Place, trigger: str = "", *_: str) -> list[Statement]:
    return [
        _also_when(place, "PREEMPT", f"$({trigger})"),
        Assignment("MAXJOBRETIREMENTTIME", f"ifthenelse($({trigger}),-1,$(MAXJOBRETIREMENTTIME:0))", place),
        Assignment("WANT_SUSPEND", f"$({trigger}) =!= true && $(WANT_SUSPEND:False)", place),
    ]


def _hold_if(place: Place, trigger: str = "", subcode: str = "", *reason: str) -> list[Statement]:
    details = {"WANT_HOLD_SUBCODE": subcode, "WANT_HOLD_REASON": f'"{", ".join(reason)}"'}
    return [
        *_preempt_if(place, trigger),
        _also_when(place, "WANT_HOLD", f"(JobUniverse != 1 && $({trigger}))"),
        *(
            Assignment(knob, f"ifThenElse($({trigger}), {value}, $({knob}:UNDEFINED))", place)
            for knob, value in details.items()
        ),
    ]


def _preempt_if_memory_exceeded(place: Place, *_: str) -> list[Statement]:
    return [Assignment("MEMORY_EXCEEDED", _MEMORY_EXCEEDED, place), *_preempt_if(place, "MEMORY_EXCEEDED")]


def _hold_if_memory_exceeded(place: Place, *_: str) -> list[Statement]:
    return [
        Assignment("MEMORY_EXCEEDED", _MEMORY_EXCEEDED, place),
        Assignment("HOLD_REASON_MEMORY_EXCEEDED", "memory usage exceeded request_memory", place),
        *_hold_if(place, "MEMORY_EXCEEDED", "$(HOLD_SUBCODE_MEMORY_EXCEEDED:102)", "$(HOLD_REASON_MEMORY_EXCEEDED)"),
    ]


_TEMPLATES: dict[str, Callable[..., list[Statement]]] = {
    "FEATURE:PARTITIONABLESLOT": _partitionable_slot,
    "FEATURE:STATICSLOTS": _static_slots,
    "POLICY:PREEMPT_IF": _preempt_if,
    "POLICY:WANT_HOLD_IF": _hold_if,
    "POLICY:PREEMPT_IF_MEMORY_EXCEEDED": _preempt_if_memory_exceeded,
    "POLICY:HOLD_IF_MEMORY_EXCEEDED": _hold_if_memory_exceeded,
}


def used(category: str, calls: str, place: Place) -> Iterator[Statement]:
    """The statements of one `use` line, which may name several templates."""
    for call in _split(re.sub(r"\s+\(", "(", calls), ", \t"):
        if not call:
            continue
        name, _, arguments = call.partition("(")
        key = f"{category}:{name}".upper()
        if key in _TEMPLATES:
            yield from _TEMPLATES[key](place, *_split(arguments.removesuffix(")"), ","))
        elif _UNMODELLED.fullmatch(key):
            yield Omission(f"use {category} : {call}", "this template is not modelled", place)
        elif not _HARMLESS.fullmatch(key):
            yield Failure(f"there is no template {excerpt(f'{category} : {name}')}", "Check its spelling", place)


def _split(text: str, separators: str) -> list[str]:
    """Split at the separators that stand outside brackets."""
    parts, depth = [""], 0
    for character in text:
        depth += (character == "(") - (character == ")")
        if character in separators and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts]
