"""What is wrong today: the causes with their cures to try, the search's pick, the advice and the backtest."""

from typing import Any, NamedTuple

from slotwise.figures import amount, counted, duration, rough_percent
from slotwise.metrics.measures import KILLS, WAIT, WORK
from slotwise.metrics.standing import CONTRADICTED
from slotwise.metrics.unsettled import named
from slotwise.results import Result
from slotwise.studies.advise.advise import Advice, advise
from slotwise.studies.diagnose import levers
from slotwise.studies.diagnose.diagnose import Diagnosis, diagnose
from slotwise.studies.recommend.recommend import recommend
from slotwise.views.charts import advised_sizes, over_time
from slotwise.views.charts.panel import Panel
from slotwise.views.document import Block, Chart, Heading, Text, cautions
from slotwise.views.explorer import links
from slotwise.views.explorer.config_text import text_of
from slotwise.views.explorer.history import History
from slotwise.views.explorer.links import as_linked_html, button, link_to
from slotwise.views.explorer.state import State
from slotwise.views.html import escaped, with_code
from slotwise.views.pages import recommend as recommend_page
from slotwise.views.pages.by_type import page_of
from slotwise.views.pages.standing import standing

_WITHOUT_LINES = {
    levers.HARDWARE: (links.HARDWARE, "Edit the hardware"),
    levers.USERS: (links.ADVICE, "See the advice"),
    levers.RETRIES: (links.ADVICE, "See the advice"),
}
_NO_BACKTEST = (
    "These jobs record no starts, so the replay cannot be held against what really happened. Every verdict is "
    "therefore unchecked. A history from `condor_history -long` has the starts."
)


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
        words = _cure_in_words(row, result, doubt, WAIT not in contradicted)
        cures.append(Cure(row["cause"], words, text_of(today.policy, proposal) if proposal else "", doubt))
    doubts = cautions([each for each in result.cautions if each not in history.footing.cautions])
    if not cures or result.standing == CONTRADICTED:
        return Causes(as_linked_html([Text(result.verdict), *doubts]), cures, "")
    in_full: list[Block] = [Heading("In full"), Text(result.verdict, "aside"), Text(result.notes[0], "aside")]
    return Causes(as_linked_html(doubts), cures, as_linked_html(in_full))


def _cure_in_words(row: dict[Any, Any], result: Diagnosis, doubt: str, do_waits_count: bool) -> str:
    gain = f"{amount(row['core_hours'])} core-hours no longer stand idle, or go to waste."
    if result.demand == "saturated":
        gain = f"A full queue finishes {amount(row['core_hours'])} more core-hours."
    if do_waits_count and abs(row[WAIT]) >= 1:
        gain += f" The mean wait {'falls' if row[WAIT] < 0 else 'rises'} by {duration(abs(row[WAIT]))}."
    if row[KILLS] >= 1:
        gain += f" It kills {counted(round(row[KILLS]), 'more attempt')}."
    if row["config"] and row["cause"] == levers.USERS:  # The only lines that cure this cause are an overcommit.
        gain += " The risk is that machines run out of RAM: try it to see how often."
    share = f"<b>+{rough_percent(row['share'])}</b><small>of the pool put to work</small>"
    if doubt:
        share = f"(+{rough_percent(row['share'])})<small>not counted</small>"
        gain = with_code(f"Slotwise cannot tell what that gains: {doubt}. In the replay alone: {gain}")
    lever = with_code(f"{row['lever'][0].upper()}{row['lever'][1:]}.")
    return f'<div class="slotwise-gain">{share}</div><div>{lever} <span class="aside">{gain}</span>'


def causes_view(causes: Causes, state: State) -> str:
    """The cures stand under their causes, the largest first."""
    cards, best = [], next((each for each in causes.cures if each.text and not each.doubt), None)
    for number, cause in enumerate(dict.fromkeys(cure.cause for cure in causes.cures), 1):
        cures = [each for each in causes.cures if each.cause == cause]
        kind = "Possible cause" if all(each.doubt for each in cures) else "Cause"
        cards.append(f"<h4>{kind} {number}: {escaped(cause)}</h4>")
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
    opening: str
    text: str
    reasons: str


def pick_of(history: History) -> Pick:
    study, today = history.study, history.study.baseline
    result = recommend(today.policy, today.machines, today.jobs, seed=study.seed, assumptions=study.assumptions)
    text = text_of(today.policy, result.policy) if result.config else ""
    return Pick(as_linked_html(standing(result)), text, as_linked_html(recommend_page.reasons(result)))


def pick_view(pick: Pick, state: State) -> str:
    lines = f"<div><pre>{escaped(pick.text)}</pre></div><div>{try_button(pick.text, state, 'primary')}</div>"
    card = f'<div class="slotwise-page"><div class="slotwise-cure">{lines}</div></div>' if pick.text else ""
    return f'<div class="slotwise-pick">{pick.opening}{card}{pick.reasons}</div>'


def advice_of(history: History, by: str) -> Advice:
    today = history.study.baseline
    return advise(today.policy, today.machines, today.jobs, by, assumptions=history.study.assumptions)


class Illustrated(NamedTuple):
    """A result's page, with its charts apart, for the board."""

    html: str
    panels: dict[str, Panel]


def _without_charts(result: Result) -> str:
    return as_linked_html(block for block in page_of(result).blocks if not isinstance(block, Chart))


def advice_view(history: History, by: str) -> Illustrated:
    advice = advice_of(history, by)
    has_peaks = advice.outcomes["peak_mib"].notna().any()
    panels = {"advice": advised_sizes.sizes_panel(advice.table, advice.by, advice.outcomes)} if has_peaks else {}
    return Illustrated(_without_charts(advice), panels)


def backtest_view(history: History) -> Illustrated:
    if not (backtest := history.footing.backtest):
        return Illustrated(as_linked_html([Text(_NO_BACKTEST)]), {})
    drawn = {block.name for block in page_of(backtest).blocks if isinstance(block, Chart)}
    makers = {"busy_cores": over_time.busy_cores_panel, "slot_sizes": over_time.slot_sizes_panel}
    return Illustrated(_without_charts(backtest), {name: makers[name](backtest) for name in makers if name in drawn})
