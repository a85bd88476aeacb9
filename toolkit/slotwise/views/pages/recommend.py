"""A recommendation."""

import re

from slotwise.figures import amount, duration, percent, signed, whole
from slotwise.metrics.measures import KILLS, WAIT, WORK
from slotwise.metrics.testbed import RISK_HIGH
from slotwise.studies.recommend.recommend import Recommendation
from slotwise.studies.recommend.search import RISK_BOUND
from slotwise.views.document import Block, Chart, Code, Heading, Page, Text, table_of
from slotwise.views.pages import compare, diagnose
from slotwise.views.pages.advise import advice_table
from slotwise.views.pages.standing import standing


def page(result: Recommendation) -> Page:
    blocks = [*opening(result), *reasons(result)]
    if result.config:
        blocks += [*compare.affected(result.comparison), *compare.at_risk(result.comparison)]
    return Page(
        f"A recommendation for {compare.title(result.comparison)}", [*blocks, *compare.fine_print(result.comparison)]
    )


def limit_on_risk(result: Recommendation) -> str:
    return (
        f"A pick may run machines out of RAM at most {result.limits.max_risk:.1%} of the time, if all peaks coincide."
    )


def opening(result: Recommendation) -> list[Block]:
    pick: list[Block] = (
        [compare.tiles(result.comparison), Heading("The pick"), Code(result.config, True)] if result.config else []
    )
    return [*standing(result), *pick, Text(" ".join([*result.notes, limit_on_risk(result)]), "aside")]


def _in_short(changes: str) -> str:
    """A factor for each band of RAM reads better as a list."""
    if changes == "today":
        return changes
    factors = re.sub(r"ifThenElse\(\$\(DETECTED_MEMORY\) <= \d+, ([\d.]+), ", r"\1, ", changes)
    return "`" + re.sub(r"= ((?:[\d.]+, )+[\d.]+)\)+", r"= (\1 by RAM)", factors) + "`"


def reasons(result: Recommendation) -> list[Block]:
    contributions = table_of(
        result.contributions,
        {
            "knob": "knob",
            "finished core-hours": (WORK, signed),
            "mean wait": (WAIT, diagnose.signed_duration),
            "kills": (KILLS, signed),
            "risk": (RISK_HIGH, "{:+.1%}".format),
        },
    )
    front = table_of(
        result.trade_off.query("is_on_front or is_today or is_pick").assign(
            changes=lambda table: table["changes"].map(_in_short)
        ),
        {
            "changes": "changes",
            "finished core-hours": (WORK, amount),
            "mean wait": (WAIT, duration),
            "risk": (RISK_HIGH, percent),
            "risk, with a margin": (RISK_BOUND, percent),
            "ruled out by": "breach",
        },
        8,
    )
    advice = advice_table(result.advice[result.advice["reason"] == ""], ("user",))
    both = table_of(
        result.with_advice,
        {
            "policy": "policy",
            "users": "users",
            "finished core-hours": (WORK, amount),
            "mean wait": (WAIT, duration),
            "kills": (KILLS, whole),
            "risk": (RISK_HIGH, percent),
            "risk, with a margin": (RISK_BOUND, percent),
        },
    )
    blocks: list[Block] = [Heading("What each line contributes"), *contributions] if contributions else []
    causes = diagnose.causes(result.diagnosis)
    blocks += [*causes[:1], Text(result.diagnosis.verdict), *causes[1:]] if causes else []
    blocks += [Heading("The trade-off"), Chart("trade_off", (result,)), *front]
    retries = Text("This advice is for today's policy. `advise` has the submit lines and the other users.", "aside")
    return (
        [*blocks, Heading("Advice for users"), *advice, retries, Heading("If users follow the advice"), *both]
        if advice
        else blocks
    )
