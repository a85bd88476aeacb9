"""What a file holds."""

from slotwise.figures import amount, counted, duration, percent
from slotwise.studies.profile import Profile
from slotwise.views.document import Block, Chart, Heading, Page, Text, Tiles, section, table_of


def page(result: Profile) -> Page:
    summary = result.summary
    if "machines" in summary:
        title = (
            f"{counted(summary['machines'], 'machine')} with {counted(summary['cores'], 'core')} "
            f"and {amount(summary['ram_mib'] / 1024)} GiB"
        )
        columns = {"machines": ("machines", amount), "cores": ("cpus", amount), "GiB": ("ram_gib", amount)}
        return Page(title, [*table_of(result.hardware, columns, 20), *section("Notes", result.notes)])
    tiles = [
        ("Rows read", f"{summary['rows_read']:,}", f"{summary['rows_left_out']:,} left out"),
        (
            "With measured usage",
            percent(summary["share_with_usage"]),
            f"{summary['peaks_that_are_lower_bounds']:,} only a lower bound",
        ),
        ("Time span", duration(summary["span_s"]), f"{amount(summary['core_hours'])} core-hours"),
    ]
    blocks: list[Block] = [Tiles(tiles)]
    blocks += section(
        "Left out", (f"{counted(row.rows, 'row')}: {row.reason}." for row in result.left_out.itertuples())
    )
    if len(result.users):
        users = table_of(
            result.users,
            {
                "user": "user",
                "jobs": ("jobs", amount),
                "unused GiB-hours": ("unused_gib_hours", amount),
                "asks, MiB": ("request_memory_mib", amount),
                "largest peak, MiB": ("largest_peak_mib", amount),
            },
            10,
        )
        method = (
            "The last two columns are for the request under which the user leaves most unused. "
            "`advise` says what each user should ask for."
        )
        blocks += [Heading("Who holds most unused memory"), *users, Text(method, "aside")]
        blocks += [Chart("request_against_use", (result.inputs.tables["jobs"],))]
    return Page(
        f"{counted(summary['jobs'], 'job')} of {counted(summary['users'], 'user')}",
        [*blocks, *section("Notes", result.notes)],
    )
