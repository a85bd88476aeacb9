"""A diagnosis: the causes by their gain, and the lines to try."""

import math

from slotwise.figures import amount, duration, percent, signed
from slotwise.metrics.measures import KILLS, WAIT
from slotwise.studies.diagnose.diagnose import SOUND, Diagnosis
from slotwise.studies.diagnose.levers import USERS
from slotwise.views.document import Block, Chart, Code, Heading, Page, ShownColumn, Text, section, table_of
from slotwise.views.pages.standing import standing

_MOST_USERS = 10


def page(result: Diagnosis) -> Page:
    return Page("Why cores stand idle", [*standing(result), *causes(result), *_details(result)])


def signed_duration(seconds: float) -> str:
    if math.isnan(seconds):
        return "-"
    return f"{'+' if seconds > 0 else '−'}{duration(abs(seconds))}" if seconds else "0"


def causes(result: Diagnosis) -> list[Block]:
    if result.table.empty:
        return []
    proposed = result.table.merge(result.tried[["cause", "lever", "noise", WAIT, KILLS]], "left", ["cause", "lever"])
    has_band = proposed["noise"].notna() & (result.demand == "saturated")
    gains = proposed["core_hours"].map(amount) + (" ±" + proposed["noise"].map(amount)).where(has_band, "")
    columns: dict[str, ShownColumn] = {
        "cause": "cause",
        "cure": "lever",
        "gain, core-hours": ("gain", str),
        "of the pool": ("share", percent),
    }
    if proposed[WAIT].notna().any():
        columns |= {"mean wait": (WAIT, signed_duration), "kills": (KILLS, signed)}
    table = table_of(proposed.assign(gain=gains), columns)
    return [Heading("The causes"), Chart("causes", (result,)), *table, Text(result.notes[0], "aside")]


def _details(result: Diagnosis) -> list[Block]:
    tried = result.tried
    lines: list[Block] = []
    for row in tried[tried["outcome"].isin(SOUND) & (tried["config"] != "")].itertuples():
        lines += [Text(f"To {row.lever}:"), Code(row.config, True)]
    if lines:
        lines.append(Text("Try one with `compare`, or let `recommend` find those that go together.", "aside"))
    overlaps = table_of(
        result.overlaps,
        {
            "cause": "cause",
            "with": "other_cause",
            "core-hours, added up": ("apart_core_hours", amount),
            "replayed together": ("together_core_hours", amount),
        },
    )
    users = table_of(
        result.users if USERS in set(result.table["cause"]) else result.users[:0],
        {
            "user": "user",
            "jobs": ("jobs", amount),
            "mean request, MiB": ("request_memory_mib", amount),
            "largest peak, MiB": ("largest_peak_mib", amount),
            "could free, GiB-hours": ("freed_gib_hours", amount),
        },
        _MOST_USERS,
    )
    if users:
        users.append(Text("`advise` says what each of them should ask for.", "aside"))
    others = table_of(
        tried[~tried["lever"].isin(result.table["lever"])],
        {"cause": "cause", "cure": "lever", "gain, core-hours": ("core_hours", signed), "outcome": "outcome"},
    )
    parts: dict[str, list[Block]] = {
        "Lines to try": lines,
        "Where gains overlap": overlaps,
        "Who asks for too much": users,
        "Also tried": others,
    }
    blocks: list[Block] = [block for heading, own in parts.items() if own for block in [Heading(heading), *own]]
    return [*blocks, *section("Notes", result.notes[1:])]
