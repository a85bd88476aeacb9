"""The slots of a pool."""

import itertools

from slotwise.figures import counted
from slotwise.results import Tabular
from slotwise.views.document import Page, Table, section


def page(result: Tabular) -> Page:
    """Machines that follow each other with the same slots are shown once."""
    slots = result.table
    shapes = slots.groupby(["machine", "kind", "cpus", "memory_mib"], sort=False).size().reset_index()
    layouts: dict[str, list[tuple[str, ...]]] = {}
    for machine, kind, cpus, memory_mib, count in shapes.itertuples(index=False):
        layouts.setdefault(machine, []).append((f"{count:,}", kind, f"{cpus:,}", f"{memory_mib:,}"))
    rows = []
    for layout, group in itertools.groupby(layouts, layouts.get):
        names = list(group)
        label = names[0] if len(names) == 1 else f"{names[0]} to {names[-1]} ({len(names):,})"
        rows += [("" if index else label, *shape) for index, shape in enumerate(layout or [])]
    title = (
        f"{counted(len(slots), 'slot')} on {counted(len(layouts), 'machine')}: "
        f"{counted(slots['cpus'].sum(), 'core')} and {slots['memory_mib'].sum():,} MiB"
    )
    table = Table(["machines", "slots each", "kind", "cores", "MiB"], rows, [1, 3, 4])
    return Page(title, [table, *section("Notes", slots.attrs["notes"])])
