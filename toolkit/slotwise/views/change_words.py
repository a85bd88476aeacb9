"""What a proposal changes, in words for people who know no HTCondor."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from slotwise.figures import counted, duration, first_few, listed, rough_percent
from slotwise.model.hardware_change import HardwareChange
from slotwise.policy.knobs import bears_on, knob_named
from slotwise.policy.table import readable, undecided
from slotwise.rules.startd import MODIFY_MEMORY
from slotwise.rules.submit.memory import DEFAULT_REQUEST
from slotwise.studies.compare import Comparison

_MOST_NAMED, _MOST_VALUES = 2, 3
_IN_ONE_CLASS = re.compile(r"(?s)(.+) (on .+|elsewhere)")
_SIZE = re.compile(r"(\d+(?:\.\d+)?) *(?:([MG])B?)?", re.IGNORECASE)
_LADDER = re.compile(r"quantize\((?:TARGET\.)?RequestMemory, *\{?(\d+(?:, *\d+)*)\}?\)", re.IGNORECASE)
_SIZE_NAMES = {"cpus": "cores", "ram_mib": "RAM", "gpus": "GPUs"}
_TOPICS = {
    DEFAULT_REQUEST: ("another default request", "Jobs that ask for no memory get another amount"),
    f"{MODIFY_MEMORY}|CONSUMPTION_MEMORY": ("other rounding", "Requests for memory are rounded differently"),
    "RESERVED_MEMORY": ("another reserve", "Machines keep another amount of memory back from jobs"),
    "VM_MEMORY": ("another VM budget", "Machines set another amount of memory aside for virtual machines"),
    "NUM_CPUS": ("other advertised cores", "Machines advertise another number of cores"),
    r"NUM_SLOTS\w*|SLOT_TYPE_\d+(_PARTITIONABLE)?": ("another slot layout", "Machines are divided up differently"),
    r"CGROUP_\w*LIMIT\w*": ("another memory limit", "The limit at which a job is killed for its memory changes"),
    r"DEFRAG_\w+": ("other draining", "The emptying of machines, to make room for large jobs, changes"),
    r"NEGOTIATOR_(PRE|POST)_JOB_RANK|NEGOTIATOR_DEPTH_FIRST": ("other packing", "Jobs are placed in another order"),
    "SLOT_WEIGHT": ("other accounting", "What a job counts against its owner's share of the pool changes"),
    r"GROUP_(QUOTA|ACCEPT_SURPLUS|AUTOREGROUP|NAMES).*": ("other quotas", "The groups' shares of the pool change"),
    r".*PRIO_FACTOR.*": ("other priorities", "Some users' priority changes"),
    r"START|APPEND_REQ\w+": ("other matching", "Which jobs may run on which machines changes"),
    r"JOB_TRANSFORM\w+": ("a job transform", "New jobs are edited as they are submitted"),
    r"SYSTEM_PERIODIC\w+|PREEMPT\w*|WANT_HOLD\w*": ("other job rules", "When jobs are stopped or retried changes"),
}
"""For a line whose value says no more: its few words, and its sentence."""


class Words(NamedTuple):
    short: str
    sentence: str


class Line(NamedTuple):
    """A changed knob."""

    words: Words
    knob: str
    today: str | None
    proposal: str | None
    where: str = ""
    """Such as 'on gpu', unless it is for all machines."""


def change_name(result: Comparison) -> str:
    """A few words, such as 'Overcommit memory 25% and add 10 machines'."""
    parts = [*(line.words.short for line in changed_lines(result)), *_of_hardware(result.hardware)]
    if result.proposal.policy.release != result.baseline.policy.release:
        parts.append(f"move to HTCondor {result.proposal.policy.release}")
    if "new-jobs" in result.inputs.tables:
        parts.append("other jobs")
    parts = list(dict.fromkeys(parts)) or ["other machines" if result.other_changes else "no change"]
    if len(parts) > _MOST_NAMED + 1:
        parts[_MOST_NAMED:] = [counted(len(parts) - _MOST_NAMED, "more change")]
    return as_sentence(listed(parts)).removesuffix(".")


def as_sentence(clause: str) -> str:
    return f"{clause[:1].upper()}{clause[1:]}."


def changed_lines(result: Comparison) -> list[Line]:
    """Those that bear on memory come first."""
    lines = []
    for row in result.touched.itertuples():
        old, new = (text if isinstance(text, str) else None for text in (row.baseline, row.proposal))
        for today, proposal, where in _by_value(old, new):
            words = _words(result, str(row.knob), today or "", proposal or "")
            if where and row.knob != "MEMORY":  # Its words count the machines.
                sentence = f"On some machines, {words.sentence[0].lower()}{words.sentence[1:]}"
                words = Words(f"{words.short} on some machines", sentence)
            lines.append(Line(words, str(row.knob), today, proposal, where))
    return sorted(lines, key=lambda line: not bears_on(line.knob, "memory"))


def _by_value(old: str | None, new: str | None) -> list[tuple[str | None, str | None, str]]:
    """Today's text, the new one and where it holds, for each new text of a knob. What stays is left out."""
    olds, news = _by_class(old), _by_class(new)
    changed: dict[str | None, dict[str, str | None]] = {}
    for label in olds or news:
        if (before := olds.get(label, old)) != (after := news.get(label, new)):
            changed.setdefault(after, {})[label] = before
    if not 0 < len(changed) <= _MOST_VALUES or (olds and news and olds.keys() != news.keys()):
        return [(old, new, "")]
    found = []
    for after, befores in changed.items():
        first, *others = set(befores.values())
        where = first_few(list(befores), _MOST_VALUES).replace(", on ", ", ") if news else ""
        found.append((readable(undecided(befores)) if others else first, after, where))
    return found


def _by_class(text: str | None) -> dict[str, str | None]:
    """From [512 on gpu; 0 elsewhere], as `Policy.diff` has it. Empty for any other text."""
    if not (text and text.startswith("[") and text.endswith("]")):
        return {}
    parts = [_IN_ONE_CLASS.fullmatch(part) for part in text[1:-1].split("; ")]
    return {part[2]: None if part[1] == "(unset)" else part[1] for part in parts if part} if all(parts) else {}


def _words(result: Comparison, knob: str, old: str, new: str) -> Words:
    plain = re.sub(r"^SLOT_TYPE_\d+_(?!PARTITIONABLE)", "", knob)
    if plain == "MEMORY":
        return _advertised(result)
    if words := _of_value(plain, old, new):
        return words
    if topic := next((words for pattern, words in _TOPICS.items() if re.fullmatch(pattern, plain)), None):
        return Words(*topic)
    meaning = known.meaning if (known := knob_named(knob)) else "A setting that Slotwise does not model"
    return Words(f"change {knob}", f"This changes: {meaning[0].lower()}{meaning[1:]}")


def _of_value(knob: str, old: str, new: str) -> Words | None:
    size = _size(new)
    if knob == DEFAULT_REQUEST and size:
        return Words(f"default request of {size}", f"Jobs that ask for no memory get {size}")
    if knob == "RESERVED_MEMORY" and size:
        return Words(f"reserve {size}", f"Each machine keeps {size} of memory back from jobs")
    if knob == "VM_MEMORY" and size:
        return Words(f"{size} for VMs", f"Each machine sets {size} aside for virtual machines")
    if knob == "VM_MEMORY" and (part := re.fullmatch(r"\$\(DETECTED_MEMORY\) */ *([1-9]\d*)", new)):
        share = rough_percent(1 / int(part[1]))
        return Words(f"{share} of RAM for VMs", f"Each machine sets {share} of its RAM aside for virtual machines")
    if knob in (MODIFY_MEMORY, "CONSUMPTION_MEMORY"):
        return _rounding(new)
    if knob == "CLAIM_WORKLIFE" and new.isdecimal():
        if not int(new):
            return Words("never reuse slots", "Every job queues for a slot of its own")
        span, was = duration(int(new)), f" (today {duration(int(old))})" if old.isdecimal() else ""
        sentence = f"A user can start job after job in a slot, without queueing again, for up to {span}{was}"
        return Words(f"reuse slots for up to {span}", sentence)
    if knob == "NEGOTIATOR_INTERVAL" and new.isdecimal():
        return Words(f"match every {duration(int(new))}", f"Waiting jobs are placed every {duration(int(new))}")
    if knob == "CGROUP_MEMORY_LIMIT_POLICY" and new.lower() == "none":
        return Words("no memory limit", "Jobs are no longer killed for using more memory than they were given")
    if knob == "SLOT_WEIGHT" and "memory" in new.lower() and "memory" not in old.lower():
        return Words("charge for memory", "Memory counts against a user's share of the pool, as cores do")
    if knob == "DAEMON_LIST" and "DEFRAG" in new.upper() and "DEFRAG" not in old.upper():
        return Words("drain machines", "Machines are emptied now and then, to make room for large jobs")
    return None


def _size(text: str) -> str:
    """Empty for a formula."""
    if not (found := _SIZE.fullmatch(text)):
        return ""
    mib = float(found[1]) * (1024 if (found[2] or "").upper() == "G" else 1)
    return f"{mib / 1024:g} GiB" if mib >= 1024 and not mib % 256 else f"{mib:,.0f} MiB"


def _rounding(text: str) -> Words | None:
    if text.lower() == "requestmemory":
        return Words("no rounding", "Requests for memory are not rounded up")
    if not (found := _LADDER.fullmatch(text)):
        return None
    first, *others = map(_size, re.findall(r"\d+", found[1]))
    if others:
        sizes = counted(len(others) + 1, "size")
        return Words(
            f"round to {sizes}", f"Requests for memory are rounded up to {sizes}, from {first} to {others[-1]}"
        )
    return Words(f"round to {first}", f"Requests for memory are rounded up to a multiple of {first}")


def _advertised(result: Comparison) -> Words:
    """From the machines themselves, so that it holds for any formula."""
    old, new = (
        (machines["total_memory_mib"] + machines["reserved_mib"]) / machines["ram_mib"]
        for machines in (run.pool.machines.set_index("machine") for run in (result.baseline, result.proposal))
    )
    changed = new[~np.isclose(new, old.reindex(new.index))]
    if changed.empty:
        return Words("rewrite MEMORY", "These machines advertise the same share of their memory as today")
    who = "Machines" if len(changed) == len(new) else f"{len(changed):,} of the {len(new):,} machines"
    verb, has = ("advertises", "it has") if len(changed) == 1 < len(new) else ("advertise", "they have")
    low, high = (round(100 * share) for share in (changed.min(), changed.max()))
    ending = ", apart from the system's reserve" if result.proposal.pool.machines["reserved_mib"].any() else ""
    if len(was := old.reindex(changed.index).dropna()) and round(100 * was.min()) > 100:
        ending += f" (today {_percent_span(round(100 * was.min()) - 100, round(100 * was.max()) - 100)} more)"
    if low > 100:
        more = _percent_span(low - 100, high - 100)
        return Words(f"overcommit memory {more}", f"{who} {verb} {more} more memory than {has}{ending}")
    shares = _percent_span(low, high)
    return Words(f"advertise {shares} of RAM", f"{who} {verb} {shares} of the memory that {has}{ending}")


def _percent_span(low: int, high: int) -> str:
    return f"{low:,}%" if low == high else f"{low:,}% to {high:,}%"


def _of_hardware(change: HardwareChange | None) -> Iterator[str]:
    if not change:
        return
    for verb, table in (("add", change.added), ("take out", change.removed)):
        if len(table):
            yield f"{verb} {counted(table['count'].sum(), 'machine')}"
    for size, name in _SIZE_NAMES.items():
        growth = change.growth(size)
        if len(rows := change.refitted[growth != 0]):
            how = "more" if growth.min() >= 0 else "other" if growth.max() > 0 else "less" if name == "RAM" else "fewer"
            how = "double the" if (rows[size] == 2 * rows[f"old_{size}"]).all() else how
            yield f"{how} {name} in {counted(rows['count'].sum(), 'machine')}"
