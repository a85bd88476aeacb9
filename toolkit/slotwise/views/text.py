"""Results as text for a terminal. Users' text goes in as `Text`, so that it is never read as markup."""

import io
import itertools
import re
from collections.abc import Iterable

import pandas as pd
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from slotwise.errors import counted
from slotwise.studies.ledger import LINES, UNITS
from slotwise.studies.run import Run
from slotwise.views import wording


def plain(text: object, style: str = "") -> Text:
    return Text(re.sub(r"[\x00-\x1f\x7f-\x9f]", "?", str(text)), style)


def _table(headers: list[str], rows: Iterable[Iterable[object]], numbers: tuple[int, ...]) -> Table:
    table = Table(box=None, pad_edge=False, show_header=any(headers))
    for position, header in enumerate(headers):
        table.add_column(
            header, justify="right" if position in numbers else "left", no_wrap=position in numbers, overflow="fold"
        )
    for row in rows:
        table.add_row(*map(plain, row))
    return table


def _section(heading: str, sentences: Iterable[str]) -> list[RenderableType]:
    rows = [("-", sentence) for sentence in sentences]
    return ["", plain(heading, "bold"), _table(["", ""], rows, (0,))] if rows else []


def run_view(run: Run) -> Group:
    parts: list[RenderableType] = [
        plain(wording.title(run), "bold"),
        "",
        _table(["", ""], wording.summary_rows(run), (1,)),
    ]
    for resource, unit in UNITS.items():
        rows = [
            (label, wording.amount(amount), wording.percent(share), LINES[line])
            for line, label, amount, share in wording.ledger_rows(run, resource)
        ]
        parts += ["", _table([wording.RESOURCE_NAMES[resource], unit, "share", ""], rows, (1, 2))]
    return Group(
        *parts,
        "",
        plain(wording.against_ram(run)),
        *_section("Jobs that did not finish", wording.unfinished_sentences(run)),
        *_section("Notes", run.notes),
        *_section("Assumptions", run.assumptions.sentences()),
    )


def slots_view(slots: pd.DataFrame) -> Group:
    """Machines that follow each other with the same slots are shown once."""
    shapes = slots.groupby(["machine", "kind", "cpus", "memory_mib"], sort=False).size().reset_index()
    layouts: dict[str, list[tuple[object, ...]]] = {}
    for machine, kind, cpus, memory_mib, count in shapes.itertuples(index=False):
        layouts.setdefault(machine, []).append((count, kind, cpus, f"{memory_mib:,}"))
    rows = []
    for layout, group in itertools.groupby(layouts, layouts.get):
        names = list(group)
        label = names[0] if len(names) == 1 else f"{names[0]} to {names[-1]} ({len(names):,})"
        rows += [("" if index else label, *shape) for index, shape in enumerate(layout or [])]
    total = (
        f"{counted(len(slots), 'slot')} on {counted(len(layouts), 'machine')}: "
        f"{counted(slots['cpus'].sum(), 'core')} and {slots['memory_mib'].sum():,} MiB"
    )
    table = _table(["machines", "slots each", "kind", "cpus", "memory_mib"], rows, (1, 3, 4))
    return Group(plain(total, "bold"), "", table, *_section("Notes", slots.attrs["notes"]))


def run_as_text(run: Run) -> str:
    output = io.StringIO()
    Console(file=output, width=110, force_jupyter=False, color_system=None).print(run_view(run))
    return "\n".join(line.rstrip() for line in output.getvalue().splitlines())
