"""The VMs that a pool has room for."""

from slotwise.figures import amount, counted
from slotwise.results import Tabular
from slotwise.views.document import Chart, Page, section, table_of


def page(result: Tabular) -> Page:
    table = result.table
    total = counted(int(table["vms_that_fit"] @ table["count"]), "VM")
    rows = table_of(
        table,
        {
            "class": "name",
            "machines": ("count", amount),
            "VMs each": ("vms_that_fit", amount),
            "budget left, MiB": ("vm_memory_left_mib", amount),
            "host keeps, MiB": ("host_memory_left_mib", amount),
            "limited by": "limited_by",
        },
        50,
    )
    title = f"The pool has room for {total} of {table.attrs['vm_memory_mib']:,} MiB"
    if "as_typed" in table and len(table):
        title = f"As typed, {table['as_typed'].iloc[0]}. As meant, {title[0].lower()}{title[1:]}"
    return Page(title, [*rows, Chart("vm_budgets", (table,)), *section("Notes", table.attrs["notes"])])
