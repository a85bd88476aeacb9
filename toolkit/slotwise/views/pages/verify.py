"""A change after the event: where it is in effect, and the later history beside its two replays."""

import pandas as pd

from slotwise.figures import amount, first_few, in_unit
from slotwise.metrics.standing import CHECKED
from slotwise.studies.verify.effect import CANNOT_TELL, NO, UNCHANGED, YES
from slotwise.studies.verify.signs import NEW, OLD
from slotwise.studies.verify.verify import Verification
from slotwise.views.document import Block, Chart, Heading, Page, Table, Text, cautions, section, table_of
from slotwise.views.pages.backtest import LABELS

_CHECKED = "Checked: the history is reproduced by a replay of the policy that it ran under."
_ORDER = (NO, CANNOT_TELL, YES, UNCHANGED)
_MOST_NAMES, _MOST_CHANGES = 6, 20


def page(result: Verification) -> Page:
    checked = [Text(_CHECKED, "aside")] if result.standing == CHECKED else []
    changes = table_of(
        result.changes.fillna("not set"), {"knob": "knob", "before": "baseline", "after": "proposal"}, _MOST_CHANGES
    )
    blocks = [
        Text(result.verdict, "lead"),
        *checked,
        *cautions(result.cautions),
        *section("What to do", result.next_steps),
        *([Heading("The change"), *changes] if changes else []),
        *_figures(result),
        *_machines(result.machines),
        *section("What else has changed", result.other_changes),
        *section("Notes", result.notes),
    ]
    return Page(f"After the change: {result.judgement}", blocks)


def _figures(result: Verification) -> list[Block]:
    if result.table.empty:
        return []
    rows = [
        (
            LABELS[row.figure],
            *(in_unit(value, row.unit) for value in (row.recorded, row.old_policy, row.new_policy, row.noise)),
            row.nearer or ("unclear" if row.differs else "both are alike"),
            "-" if pd.isna(row.earlier) else in_unit(row.earlier, row.unit),
        )
        for row in result.table.itertuples()
    ]
    headers = ["", "recorded", "old policy", "new policy", "noise", "nearer to", "earlier period"]
    about = (
        f"Both policies are replayed on the {amount(result.job_count)} later jobs and the later machines. The noise is "
        "how far two real runs of one policy may differ. The earlier period had other jobs, so it does not count."
    )
    table = Table(headers, rows, [1, 2, 3, 4, 6])
    return [Heading("The later jobs under both policies"), Chart("outcome", (result,)), table, Text(about, "aside")]


def _shown(sign: str) -> str:
    return f"the {sign} policy" if sign in (OLD, NEW) else sign or "-"


def _machines(machines: pd.DataFrame) -> list[Block]:
    if (machines["in_effect"] == UNCHANGED).all():
        return []
    alike = machines.groupby(["in_effect", "by_slot_ads", "by_jobs"])["machine"].agg(list)
    rows = [
        (answer, _shown(ads), _shown(jobs), amount(len(names)), first_few(names, _MOST_NAMES))
        for (answer, ads, jobs), names in sorted(alike.items(), key=lambda row: _ORDER.index(row[0][0]))
    ]
    blocks: list[Block] = [
        Heading("Where it is in effect"),
        Table(["in effect", "slot ads show", "jobs show", "machines", ""], rows, [3]),
    ]
    if alike.map(len).max() > _MOST_NAMES:
        blocks.append(Text("`.machines`, `--json` and an .xlsx report list every machine.", "aside"))
    return blocks
