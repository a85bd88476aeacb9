"""Advice: the admin's page, and each user's own."""

import pandas as pd

from slotwise.figures import amount, counted, percent, rough_percent
from slotwise.model.request_sizes import BY_RELEASE
from slotwise.studies.advise.advise import Advice, outgrown
from slotwise.views.document import Block, Chart, Code, Heading, Page, ShownColumn, Text, section, table_of

HOW_TO_EXPORT = Text("`--export` or `.export` writes each user's page, and any job transform.", "aside")
_MOST_ROWS = 1000
_NAME_USERS = ("user", "owner", "acctgroupuser", "accountinggroup")


def page(result: Advice) -> Page:
    table = result.table
    given, withheld = table[table["reason"] == ""], table[table["reason"] != ""]
    blocks: list[Block] = [Text(result.verdict, "lead")]
    if result.outcomes["peak_mib"].notna().any():
        blocks.append(Chart("advised_sizes", (result,)))
    if len(given):
        given = given.assign(today_mib=result.outcomes.groupby("row")["today_mib"].median())
        blocks += [Heading("Advice"), *advice_table(given, result.by)]
        blocks += [Heading(f"Submit lines for {group_labels(given, result.by)[0]}"), Code(result.submit_lines(0))]
        blocks.append(HOW_TO_EXPORT)
    if len(withheld):
        columns: dict[str, ShownColumn] = {"asks today, MiB": ("request_memory_mib", amount), "reason": "reason"}
        blocks += [Heading("Where today's request stays"), *table_of(withheld, _keys(result.by) | columns, _MOST_ROWS)]
    return Page(f"Memory advice for {counted(table['jobs'].sum(), 'job')}", [*blocks, *section("Notes", result.notes)])


def group_labels(table: pd.DataFrame, by: tuple[str, ...]) -> list[str]:
    cells = table[list(by)].astype(object)
    return [
        ", ".join([*("(none)" if pd.isna(cell) else str(cell) for cell in key), counted(cpus, "core")])
        for key, cpus in zip(cells.to_numpy(), table["cpus"], strict=True)
    ]


def _keys(by: tuple[str, ...]) -> dict[str, ShownColumn]:
    return {**{name: name for name in by}, "cores": ("cpus", amount), "jobs": ("jobs", amount)}


def advice_table(given: pd.DataFrame, by: tuple[str, ...]) -> list[Block]:
    columns: dict[str, ShownColumn] = {"median today, MiB": ("today_mib", amount)} if "today_mib" in given else {}
    columns |= {
        "advised, MiB": ("request_memory_mib", amount),
        "retries, MiB": ("retry_request_memory", str),
        "jobs that retry": ("share_retried", percent),
        "saves GiB-hours": ("saved_gib_hours", _saving),
    }
    return table_of(given, _keys(by) | columns, _MOST_ROWS)


def _saving(gib_hours: float) -> str:
    return amount(gib_hours).replace("-", "−")


def user_page(result: Advice, user: str, own: pd.DataFrame) -> Page:
    """`own` has the user's rows of `outcomes`. A group can have other users, so all figures come from those."""
    groups, by = result.table.loc[own["row"].drop_duplicates().sort_values()], _naming_no_user(result)
    given = groups[groups["reason"] == ""]
    lead = "Your memory requests can stay as they are."
    if len(given):
        lead = "Please use the lines below. They ask for the memory that your jobs need, and leave the rest to others."
    blocks: list[Block] = [Text(lead, "lead")]
    if own["peak_mib"].notna().any():
        blocks.append(Chart("users_sizes", (groups, by, own)))
    jobs_by_row = dict(iter(own.groupby("row")))
    for (row, group), label in zip(groups.iterrows(), group_labels(groups, by), strict=True):
        blocks += [Heading(f"{label}: {counted(len(jobs_by_row[row]), 'job')}")]
        if group["reason"]:
            blocks.append(Text(f"No change. {group['reason']}" if "user" in result.by else "No change."))
        else:
            blocks += [Code(result.submit_lines(row)), *_own_figures(jobs_by_row[row])]
    if (given["retry_request_memory"] != "").any():
        pause = " It is on hold for a moment first." if result.enforcement.retry == BY_RELEASE else ""
        retry = f"A job that outgrows its request is stopped, and starts again with the next size.{pause}"
        blocks.append(Text(f"{retry} Make sure that your jobs can safely be run twice.", "aside"))
    return Page(f"Memory advice for {user}", blocks)


def _naming_no_user(result: Advice) -> tuple[str, ...]:
    """The title has the user's name. A column such as Owner can hold another's."""
    return tuple(name for name in result.by if name.lower() not in _NAME_USERS)


def _own_figures(jobs: pd.DataFrame) -> list[Block]:
    later = jobs[jobs["is_later"]]
    if later.empty:
        return []
    share = later["saved_gib_hours"].sum() / later["today_gib_hours"].sum()
    change = f"{rough_percent(abs(share))} {'less' if share >= 0 else 'more'} memory"
    retried = int(later["is_retried"].sum())
    outcome = (
        f"would have held {change}, and {retried:,} would have retried" if retried else f"would have held {change}"
    )
    return [Text(f"With these lines, your latest {counted(len(later), 'job')} {outcome}.{outgrown(later)}")]
