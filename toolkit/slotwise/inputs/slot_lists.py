"""The slots that a machine's ads showed, as the text of one cell: `2 static type=1 cpus=1 mem=1024; 1 ...`."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from slotwise.errors import InputError, excerpt

_ITEM = re.compile(
    r"([1-9]\d{0,3}) (static|partitionable)(?: type=(\d{1,4}))? cpus=(\d{1,9}) mem=(\d{1,10})(?: gpus=(\d{1,6}))?"
)


class SlotShape(NamedTuple):
    partitionable: bool
    cpus: int
    memory_mib: int
    gpus: int = 0
    slot_type: int | None = None


def slot_list(slots: Iterable[SlotShape]) -> str:
    items = []
    for slot, count in Counter(slots).items():
        slot_type = "" if slot.slot_type is None else f" type={slot.slot_type}"
        gpus = f" gpus={slot.gpus}" if slot.gpus else ""
        kind = "partitionable" if slot.partitionable else "static"
        items.append(f"{count} {kind}{slot_type} cpus={slot.cpus} mem={slot.memory_mib}{gpus}")
    return "; ".join(items)


def slots_in(text: str) -> Counter[SlotShape]:
    """How many there are of each shape, in the order of the slots' numbers."""
    slots: Counter[SlotShape] = Counter()
    for item in text.split(";"):
        found = _ITEM.fullmatch(" ".join(item.lower().split()))
        if not found:
            raise InputError(f"{excerpt(item.strip())} describes no slots", "Write as in `2 static cpus=1 mem=1024`")
        count, kind, slot_type, cpus, memory_mib, gpus = found.groups()
        number = int(slot_type) if slot_type else None
        slots[SlotShape(kind == "partitionable", int(cpus), int(memory_mib), int(gpus or 0), number)] += int(count)
    return slots
