"""What is wrong today: the causes with their cures to try, the search's pick, the advice and the backtest."""

from typing import Any, NamedTuple

from slotwise.figures import amount, counted, duration
from slotwise.metrics.measures import KILLS, WAIT, WORK
from slotwise.metrics.standing import CONTRADICTED
from slotwise.metrics.unsettled import named
from slotwise.policy.policy import Policy
from slotwise.results import Result
from slotwise.studies.advise.advise import Advice, advise
from slotwise.studies.diagnose import levers
from slotwise.studies.diagnose.diagnose import Diagnosis, diagnose
from slotwise.studies.recommend.recommend import recommend
from slotwise.studies.risk import risk
from slotwise.views.change_words import changed_lines
from slotwise.views.charts import advised_sizes, over_time
from slotwise.views.charts.panel import Panel
from slotwise.views.document import Block, Bullets, Chart, Heading, Text, cautions
from slotwise.views.explorer import links
from slotwise.views.explorer.config_text import text_of
from slotwise.views.explorer.history import History
from slotwise.views.explorer.links import as_linked_html, button, link_to
from slotwise.views.explorer.state import State
from slotwise.views.html import escaped, with_code
from slotwise.views.pages import recommend as recommend_page
from slotwise.views.pages.advise import HOW_TO_EXPORT
from slotwise.views.pages.by_type import page_of
from slotwise.views.pages.standing import standing

_WITHOUT_LINES = {
    levers.HARDWARE: (links.HARDWARE, "Edit the hardware"),
    levers.USERS: (links.ADVICE, "See the advice"),
    levers.RETRIES: (links.ADVICE, "See the advice"),
}
_NO_BACKTEST = (
    "This history has no start times, so the replay cannot be compared with what really happened. Every verdict is "
    "therefore unchecked. A history from `condor_history -long` has the starts."
)
_OF_A_PART = "These figures are for the jobs that the search was not tuned on. Those at the top are for all jobs."


class Cure(NamedTuple):
    cause: str
    html: str
    """What to do, and what it returns."""
    text: str
    """For the config box. Empty where users or a purchase have to do it."""
    doubt: str
    """Why its gain does not count. Empty if it does."""


class Causes(NamedTuple):
    before: str
    cures: list[Cure]
    after: str


def causes_of(history: History) -> Causes:
    study, today = history.study, history.study.baseline
    result = diagnose(today.policy, today.machines, today.jobs, seed=study.seed, assumptions=study.assumptions)
    table = result.table.merge(result.tried[["cause", "lever", WAIT, KILLS]], "left", ["cause", "lever"])
    open_lines = history.unsettled_by([each or today.policy for each in result.proposals])
    contradicted = history.footing.contradicted_figures
    is_counted = WORK not in contradicted and not (result.demand == "recorded" and WAIT in contradicted)
    cures = []
    for row, proposal, lines in zip(table.to_dict("records"), result.proposals, open_lines, strict=True):
        doubt = named(lines) if is_counted else "the history contradicts the replay"
        words = _cure_in_words(row, result, doubt, WAIT not in contradicted, _risk_of(history, row, proposal))
        cures.append(Cure(row["cause"], words, text_of(today.policy, proposal) if proposal else "", doubt))
    doubts = cautions([each for each in result.cautions if each not in history.footing.cautions])
    if not cures or result.standing == CONTRADICTED:
        return Causes(as_linked_html([Text(result.verdict), *doubts]), cures, "")
    in_full: list[Block] = [Heading("In full"), Text(result.verdict, "aside"), Text(result.notes[0], "aside")]
    return Causes(as_linked_html(doubts), cures, as_linked_html(in_full))


def _risk_of(history: History, row: dict[Any, Any], proposal: Policy | None) -> str:
    """The only lines that cure over-asking are an overcommit."""
    if not proposal or row["cause"] != levers.USERS:
        return ""
    study, today = history.study, history.study.baseline
    found = risk(
        proposal, today.machines, today.jobs, baseline=today.policy, seed=study.seed, assumptions=study.assumptions
    )
    return f"The worst machines would be out of RAM {found.how_often}, which kills jobs." if found.high else ""


def _cure_in_words(row: dict[Any, Any], result: Diagnosis, doubt: str, do_waits_count: bool, ram_risk: str) -> str:
    kind = "more work with a full queue" if result.demand == "saturated" else "less idle or wasted"
    effects = []
    if do_waits_count and abs(row[WAIT]) >= 1:
        effects.append(f"The mean wait {'falls' if row[WAIT] < 0 else 'rises'} by {duration(abs(row[WAIT]))}.")
    if row[KILLS] >= 1:
        effects.append(f"It kills {counted(round(row[KILLS]), 'more attempt')}.")
    gain = " ".join([*effects, ram_risk]).strip()
    share = f"<b>{amount(row['core_hours'])}</b><small>core-hours {kind}</small>"
    if doubt:
        share = f"({amount(row['core_hours'])} core-hours)<small>not counted</small>"
        in_the_replay = f" In the replay alone: {gain}" if gain else ""
        gain = with_code(f"Slotwise cannot tell what that gains: {doubt}.{in_the_replay}")
    lever = with_code(f"{row['lever'][0].upper()}{row['lever'][1:]}.")
    return f'<div class="slotwise-gain">{share}</div><div>{lever} <span class="aside">{gain}</span>'


def causes_view(causes: Causes, state: State) -> str:
    """The cures stand under their causes, the largest first."""
    cards, best = [], next((each for each in causes.cures if each.text and not each.doubt), None)
    names = dict.fromkeys(cure.cause for cure in causes.cures)
    for number, cause in enumerate(names, 1):
        cures = [each for each in causes.cures if each.cause == cause]
        kind = "Possible cause" if all(each.doubt for each in cures) else "Cause"
        label = f"{kind} {number}" if len(names) > 1 else kind
        cards.append(f"<h4>{label}: {escaped(cause)}</h4>")
        for cure in cures:
            lines = f"<pre>{escaped(cure.text)}</pre>" if cure.text else ""
            action = _action(cure, state, is_best=cure is best)
            cards.append(f'<div class="slotwise-cure">{cure.html}{lines}</div><div>{action}</div></div>')
    return f'{causes.before}<div class="slotwise-page slotwise-causes">{"".join(cards)}</div>'


def _action(cure: Cure, state: State, is_best: bool) -> str:
    if not cure.text:
        view, label = _WITHOUT_LINES.get(cure.cause, ("", ""))
        return button(label, links.SHOW, view) if view else ""
    return try_button(cure.text, state, "primary" if is_best else "button")


def try_button(text: str, state: State, style: str) -> str:
    if (text, ()) == (state.change.text, state.change.hardware):
        return f"✓ In the controls<br>{link_to(links.EXPORT, 'Export it')}"
    return button("Try it", links.TRY, text, style)


class Pick(NamedTuple):
    text: str
    """For the config box. Empty if the search found nothing."""
    html: str
    """What it is in words, or why there is none."""
    reasons: str


def pick_of(history: History) -> Pick:
    study, today = history.study, history.study.baseline
    result = recommend(today.policy, today.machines, today.jobs, seed=study.seed, assumptions=study.assumptions)
    limit = Text(recommend_page.limit_on_risk(result), "aside")
    reasons = [*recommend_page.reasons(result), Text(" ".join(result.notes), "aside")]
    if not result.config:
        return Pick("", as_linked_html([*standing(result), limit]), as_linked_html(reasons))
    words = dict.fromkeys(line.words.sentence for line in changed_lines(result.comparison))
    html = as_linked_html([Bullets(list(words)), *cautions(result.cautions), limit])
    reasons = [Text(_OF_A_PART, "aside"), *standing(result), *reasons]
    return Pick(text_of(today.policy, result.policy), html, as_linked_html(reasons))


def pick_view(pick: Pick, state: State) -> str:
    """The search's own figures are folded away, since they are not those of the headline."""
    html = pick.html
    if pick.text:
        lines = f"<div>{html}<pre>{escaped(pick.text)}</pre></div><div>{try_button(pick.text, state, 'primary')}</div>"
        html = f'<div class="slotwise-page"><div class="slotwise-cure">{lines}</div></div>'
    reasons = f"<details><summary>How the search went</summary>{pick.reasons}</details>"
    return f'<div class="slotwise-pick">{html}{reasons}</div>'


def advice_of(history: History, by: str) -> Advice:
    today = history.study.baseline
    return advise(today.policy, today.machines, today.jobs, by, assumptions=history.study.assumptions)


class Illustrated(NamedTuple):
    """A result's page, with its charts apart, for the board."""

    html: str
    panels: dict[str, Panel]


def _without_charts(result: Result, *left_out: Block) -> str:
    return as_linked_html(
        each for each in page_of(result).blocks if not isinstance(each, Chart) and each not in left_out
    )


def advice_view(history: History, by: str) -> Illustrated:
    advice = advice_of(history, by)
    has_peaks = advice.outcomes["peak_mib"].notna().any()
    panels = {"advice": advised_sizes.sizes_panel(advice.table, advice.by, advice.outcomes)} if has_peaks else {}
    return Illustrated(_without_charts(advice, HOW_TO_EXPORT), panels)


def backtest_view(history: History) -> Illustrated:
    if not (backtest := history.footing.backtest):
        return Illustrated(as_linked_html([Text(_NO_BACKTEST)]), {})
    drawn = {block.name for block in page_of(backtest).blocks if isinstance(block, Chart)}
    makers = {"busy_cores": over_time.busy_cores_panel, "slot_sizes": over_time.slot_sizes_panel}
    return Illustrated(_without_charts(backtest), {name: makers[name](backtest) for name in makers if name in drawn})
