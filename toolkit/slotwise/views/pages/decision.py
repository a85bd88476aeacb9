"""A report's first page, for a committee that knows no HTCondor. It never says more than the verdict."""

import math
from collections.abc import Callable, Iterator, Sequence

import pandas as pd

from slotwise.figures import amount, counted, duration, listed, rough_percent, whole
from slotwise.metrics.affected_jobs import CANNOT_TELL
from slotwise.metrics.by_group import good_signs, worst_first
from slotwise.metrics.measures import ABANDONED, KILLS, WAIT, WORK
from slotwise.metrics.noise import LESS, MORE, UNCLEAR
from slotwise.metrics.standing import CHECKED, CONTRADICTED, UNCHECKED
from slotwise.metrics.verdict import BETTER, MIXED, UNTOLD, WORSE
from slotwise.rules.negotiator.groups import NO_GROUP
from slotwise.studies.check.check import Findings
from slotwise.studies.check.finding import ERROR
from slotwise.studies.compare import Comparison
from slotwise.studies.rollout import Rollout
from slotwise.studies.rollout.changes import RESTART
from slotwise.views.change_words import Line, as_sentence, changed_lines
from slotwise.views.document import Block, Bullets, Heading, Table, Text, Tiles
from slotwise.views.pages import compare

_PAGE_LINES, _LINE_CHARACTERS = 52, 104
"""What fits on US Letter as well as on A4, with room for the title."""
_MOST_ITEMS = (8, 6, 5, 4, 3, 2, 1)
_MOST_CHARACTERS, _MOST_OF_CODE, _MOST_NAMED = 320, 120, 3
_TERMS = (
    "HTCondor shares the machines out in slots, one for each job. Slotwise is a program that simulates it: it replayed "
    "the same jobs {seeds} times, with and without the change. ± is how far chance may move a figure. Finished work "
    "is at full load, and the other figures are at the load that there was. A kill stops a job early, mostly because "
    "it outgrew its slot. An abandoned job never finishes. A core-hour is one processor core for an hour."
)
_DECISIONS = {
    WORSE: "Keep today's setup: the proposal is worse.",
    MIXED: "Weigh the gain against the loss: the proposal is a trade-off.",
    UNCLEAR: "The figures give no reason to change: the proposal makes no clear difference.",
    UNTOLD: "Do not decide yet: Slotwise cannot tell whether the proposal is better.",
}
_STANDINGS = {
    CHECKED: "Checked: a replay of today's setup reproduces what really happened.",
    UNCHECKED: "Unchecked: the history has no start times, so nobody could compare the replay with reality.",
}


def first_page(result: Comparison, plan: Rollout, found: Findings, cautions: Sequence[str]) -> list[Block]:
    lines, risks, losses = changed_lines(result), list(_risks(result, plan, found)), losers(result) or [nobody(result)]
    to_buy = [f"To be bought: {result.hardware.to_buy}."] if result.hardware and result.hardware.to_buy else []
    others = [*to_buy, *result.other_changes] or ([] if lines else ["Nothing that Slotwise reads differs."])

    def blocks(most: int) -> list[Block]:
        return [
            subtitle(result),
            Text(decision(result), "decision"),
            Heading("What is proposed"),
            *lines_table([("", line) for line in lines], most),
            *some(others, max(most, 2)),
            Heading("What it gains"),
            *some(_gains(result), max(most, 2)),
            compare.tiles(result),
            Heading("What could go wrong"),
            *some(risks, max(most, 3)),
            Heading("Who loses"),
            Bullets(list(map(clipped, losses))),
            *trust(result, cautions, most),
        ]

    return on_one_page(blocks)


def subtitle(result: Comparison) -> Text:
    return Text(f"From a simulated replay of {compare.title(result)}.", "aside")


def decision(result: Comparison) -> str:
    if result.standing == CONTRADICTED:
        return f"Do not decide on these figures yet. {contradiction(result)}"
    balance = result.balance
    if result.judgement == WORSE and not (balance.losses or balance.never_started or balance.risk_sign > 0):
        return "Keep today's setup: the proposal is worse for a part of the pool, and no better as a whole."
    if result.judgement != BETTER:
        return _DECISIONS[result.judgement]
    action = "Adopt it" if result.standing == CHECKED else "Try it on a small scale first"
    conditions = ["the hardware is worth its price"] if result.hardware and result.hardware.to_buy else []
    whom = ""
    if losers(result):
        conditions.append("the losses below are acceptable")
        whom = " for the pool as a whole"
    doubt = "" if result.standing == CHECKED else " in the simulation, which could not be checked"
    return f"{action}{', if ' if conditions else ''}{listed(conditions)}: it is better than today{whom}{doubt}."


def contradiction(result: Comparison) -> str:
    cause = next(iter(result.backtest.causes), "") if result.backtest else ""
    return f"The history contradicts the replay of today's setup{f' (the likely cause: {cause})' if cause else ''}."


def trust(result: Comparison, cautions: Sequence[str], most: int) -> list[Block]:
    standing = _STANDINGS.get(result.standing) or f"Contradicted. {result.backtest and result.backtest.verdict}"
    # What leaves the verdict open matters more than what both sides share.
    open_lines = tuple(map(str, result.footing.unsettled))
    ranked = sorted(cautions, key=lambda caution: not caution.endswith(open_lines))
    synthetic = [f"{note[:-1]}, that is, made up." for note in result.notes if note.endswith("are synthetic.")]
    return [
        Heading("How far to trust this"),
        *some([" ".join([*synthetic[:1], standing]), *ranked], most + 1),
        Text(_TERMS.format(seeds=result.inputs.options["seeds"]), "aside"),
    ]


def lines_table(lines: Sequence[tuple[str, Line]], most: int) -> list[Block]:
    """Each line comes with what to put before its words."""
    rows, said = [], ""
    for lead, line in lines[:most]:
        words = f"{lead}{line.words.sentence}"
        new = f"`{line.knob}` is taken out" if line.proposal is None else _code(f"{line.knob} = {line.proposal}")
        old = "not set" if line.today is None else _code(line.today, _MOST_OF_CODE // 2)
        rows.append(("" if words == said else words, f"{new} {line.where}".rstrip() + f"\ntoday: {old}"))
        said = words
    topics = clipped(listed(list(dict.fromkeys(line.words.short for _, line in lines[most:]))), _MOST_OF_CODE)
    rest = [Text(f"See the plan for {counted(len(lines) - most, 'more line')}: {topics}", "aside")] if topics else []
    return [Table(["In words", "In HTCondor's config"], rows), *rest] if rows else []


def _code(text: str, most: int = _MOST_OF_CODE) -> str:
    text = " ".join(text.replace("`", "'").split())
    return f"`{text}`" if len(text) <= most else f"`{text[:most]}` … (in full on later pages)"


def _gains(result: Comparison) -> list[str]:
    gains = list(map(_plainly, result.balance.gains))
    if result.balance.risk_sign < 0:
        gains.append("Machines are less likely to run out of RAM.")
    groups = result.by_group
    are_groups_judged = len(groups) > 1 and result.judgement != UNTOLD and not result.balance.never_started
    if not gains and are_groups_judged and len(gainers := groups["group"][groups["effect"] == "gains"]):
        gains = [
            f"Nothing clear for the pool as a whole. It is a gain for {listed(_first(list(map(_group, gainers))))}."
        ]
    if gains and (result.judgement == UNTOLD or result.standing == CONTRADICTED or result.footing.unsettled):
        return [f"Not established. In the replay alone: {' '.join(gains)}"]
    return gains or ["No gain is established."]


def _plainly(clause: str) -> str:
    return as_sentence(clause.replace("work finishes", "work finishes when the queue is full"))


def _risks(result: Comparison, plan: Rollout, found: Findings) -> Iterator[str]:
    """The gravest first."""
    never_started, is_riskier = result.balance.never_started, result.balance.risk_sign > 0
    if never_started:
        yield as_sentence(never_started)
    if is_riskier:
        yield ram_risk(result)
    if result.footing.unsettled:
        yield "The figures cover only a part of the change, and say nothing of the rest: see below."
    elif result.judgement == UNTOLD and not result.other_changes and set(result.touched["reading"]) == {CANNOT_TELL}:
        yield "The change touches none of the jobs in this history, so the figures say nothing of it."
    yield from map(_plainly, result.balance.losses)
    if not is_riskier:
        yield ram_risk(result)
    if plan.faults:
        yield f"No plan gives this proposal. {plan.faults[0]}"
    yield from (caution for caution in plan.cautions if caution not in result.cautions)
    if stopped := plan.running_jobs["running"].sum():
        yield f"Putting it in place stops jobs that are running: about {whole(max(stopped, 1))} at a typical moment."
    if errors := found.of(ERROR):
        yield f"The config has {counted(len(errors), 'error')}, which the findings list."
    if unused := _unadvertised(result):
        yield f"On {counted(unused, 'refitted machine')} the config offers jobs none of the new RAM."
    if result.hardware and (refitted := result.hardware.refitted["count"].sum()):
        yield f"The refit takes {counted(refitted, 'machine')} out of service in turns, which the figures leave out."
    if restarts := (plan.batches["takes_effect"] == RESTART).sum():
        cost = (
            f", at a one-off loss of {amount(plan.costs['peaceful_idle_core_hours'])} core-hours" if plan.costs else ""
        )
        yield f"HTCondor must be restarted on {counted(restarts, 'machine')}{cost}. Going back takes another restart."


def ram_risk(result: Comparison) -> str:
    before, after = result.baseline_risk, result.risk
    if not after.is_known:
        return "The history does not record the memory that jobs use, so nobody knows whether machines run out of RAM."
    if not after.high:
        return "In the replay no machine runs out of RAM, even if all its jobs are at their peaks at once."
    today = f"up to {rough_percent(before.high)}" if before.high else "never"
    return (
        f"Machines can run out of memory (RAM), which kills jobs. The worst hit would be out of it {after.how_often} "
        f"(today: {today})."
    )


def _unadvertised(result: Comparison) -> int:
    if not result.hardware:
        return 0
    grown = result.hardware.refitted[result.hardware.growth("ram_mib") > 0]
    old, new = (
        run.pool.machines.groupby(run.pool.classes["name"].to_numpy()[run.pool.machines["class_row"]])[
            "total_memory_mib"
        ].max()
        for run in (result.baseline, result.proposal)
    )
    return int(grown["count"][grown["name"].map(new) <= grown["name"].map(old)].sum())


def losing(result: Comparison) -> dict[str, list[str]]:
    """By kind, the worst off first. Waits that the history contradicts show no loser."""
    users, sizes = result.by_user.query("effect == 'loses'"), result.by_size.query("change == @MORE")
    if not result.figure(WAIT)["counts"]:
        users, sizes = users.query("abandoned_difference > 0"), sizes[:0]
    users = users.sort_values(["abandoned_difference", "difference"], ascending=False)
    found = {
        "group": _losing_groups(result.by_group) if len(result.by_group) > 1 else [],
        "user": [
            f"`{row.user}` ({counted(round(row.abandoned_difference), 'more job')} abandoned)"
            if row.abandoned_difference >= 1
            else f"`{row.user}` (waits {duration(row.baseline)} → {duration(row.proposal)})"
            for row in users.itertuples()
        ],
        "job size": [
            f"{row.size} ({duration(row.baseline)} → {duration(row.proposal)})"
            for row in sizes.sort_values("difference", ascending=False).itertuples()
        ],
    }
    return {kind: names for kind, names in found.items() if names}


def losers(result: Comparison) -> list[str]:
    found, sentences = losing(result), []
    if groups := found.get("group"):
        sentences.append(f"{len(groups):,} of {counted(len(result.by_group), 'group')}: {listed(_first(groups))}.")
    if users := found.get("user"):
        sentences.append(f"{len(users):,} of {counted(len(result.by_user), 'user')}: {listed(_first(users))}.")
    if sizes := found.get("job size"):
        sentences.append(f"Jobs of these sizes wait longer: {'; '.join(_first(sizes))}.")
    return sentences


def nobody(result: Comparison) -> str:
    """For where no loser stands out. Only a verdict with no loss in it may say that there is none."""
    if result.judgement == UNTOLD or result.standing == CONTRADICTED or result.footing.unsettled:
        return "Not known."
    if result.figure(WORK)["change"] == LESS or result.figure(WAIT)["change"] == MORE:
        return "Users as a whole. No one user, group or job size stands out."
    if result.judgement in (WORSE, MIXED) or result.figure(KILLS)["change"] == MORE:
        return "The owners of any jobs that are killed. No user, group or job size clearly waits longer."
    return "Nobody: no user, group or job size is clearly worse off."


def _group(name: str) -> str:
    return "work of no group" if name == NO_GROUP else f"`{name}`"


def _losing_groups(by_group: pd.DataFrame) -> list[str]:
    found, signs = [], good_signs(by_group)
    for place, row in worst_first(by_group).iterrows():
        if signs[ABANDONED][place] < 0:
            loss = f"{counted(max(round(row['abandoned_difference']), 1), 'more job')} abandoned"
        elif signs[WAIT][place] < 0:
            loss = f"waits {duration(row['baseline'])} → {duration(row['proposal'])}"
        else:
            loss = f"{rough_percent(-row['work_relative'])} less work"
        found.append(f"{_group(row['group'])} ({loss})")
    return found


def _first(names: list[str]) -> list[str]:
    return [*names[:_MOST_NAMED], f"{len(names) - _MOST_NAMED:,} more"] if names[_MOST_NAMED:] else names


def clipped(text: str, most: int = _MOST_CHARACTERS) -> str:
    if len(text) <= most:
        return text
    start = text[:most].rpartition(" ")[0] or text[:most]
    return f"{start}{'`' if start.count('`') % 2 else ''} …"


def some(sentences: Sequence[str], most: int, where: str = "the evidence") -> list[Block]:
    items = list(map(clipped, sentences[:most]))
    if sentences[most:]:
        items[-1] += f" ({len(sentences) - most:,} more in {where}.)"
    return [Bullets(items)] if items else []


def on_one_page(blocks: Callable[[int], list[Block]]) -> list[Block]:
    """`blocks` takes the most items that a list may have."""
    tried = map(blocks, _MOST_ITEMS)
    return next((each for each in tried if sum(map(_lines_taken, each)) <= _PAGE_LINES), None) or blocks(1)


def _lines_taken(block: Block) -> float:
    def lines(text: str, share: float = 1) -> int:
        return sum(math.ceil((len(part) + 1) / (share * _LINE_CHARACTERS)) for part in text.split("\n"))

    match block:
        case Text(text, "decision"):
            return 1.5 + 1.2 * lines(text, 0.7)
        case Text(text):
            return 0.4 + lines(text)
        case Bullets(items):
            return 0.4 + sum(map(lines, items))
        case Table(headers, rows):
            return sum(0.4 + 0.85 * max(lines(cell, 0.95 / len(row)) for cell in row) for row in (headers, *rows))
        case Tiles(items):
            return 5 if len(items) <= 5 else 6
    return 1.9
