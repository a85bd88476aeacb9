"""The Compare view: the pinned options side by side as in their report, and then every figure of the proposal."""

from string import ascii_uppercase

from slotwise.views import wording
from slotwise.views.document import Block, Heading, Text, section
from slotwise.views.explorer.change import Option
from slotwise.views.explorer.links import EXPORT, TAKE_OPTION, UNPIN, as_linked_html, button, link_to
from slotwise.views.explorer.outcome import Outcome
from slotwise.views.explorer.state import State
from slotwise.views.html import escaped
from slotwise.views.options import Options
from slotwise.views.pages import compare as compare_page
from slotwise.views.pages import decision
from slotwise.views.pages import options as options_page
from slotwise.views.pages import replay as replay_page

_HOW = (
    "To set options side by side, such as a new policy, more RAM, or both: make each, and press "
    "<b>Pin as an option</b>."
)


def compare_view(state: State, outcome: Outcome) -> str:
    cards = [_card(state, number, option) for number, option in enumerate(state.change.options)]
    if cards and len(state.compared) > len(cards):
        cards.append(_card(state, len(cards), Option(state.change.working_text, state.change.hardware)))
    advice = _HOW
    if len(state.compared) > 1:
        advice = f"A report from {link_to(EXPORT)} has all of these. The plan there is for what is in the controls."
    top = f'<div class="slotwise-options">{"".join(cards)}</div><p class="aside">{advice}</p>'
    rest = _side_by_side(state, outcome) + as_linked_html(_in_depth(state, outcome))
    return f'<div class="slotwise-page">{top}</div>{rest}'


def _card(state: State, number: int, option: Option) -> str:
    is_pinned = number < len(state.options)
    is_taken = not is_pinned or state.options[number] == state.candidate
    buttons = "in the controls" if is_taken else button("Take it", TAKE_OPTION, number)
    buttons += f" {button('Unpin', UNPIN, number)}" if is_pinned else ", not pinned"
    style = "pinned" if is_pinned else "unpinned"
    lines = escaped("\n".join(option.lines))
    return f'<div class="slotwise-{style}"><b>{ascii_uppercase[number]}</b> {buttons}<pre>{lines}</pre></div>'


def _side_by_side(state: State, outcome: Outcome) -> str:
    if not state.options:
        return ""
    known = {**outcome.options, state.candidate: outcome.comparison}
    comparisons = [found for each in state.compared if (found := known.get(each))]
    if len(comparisons) < len(state.compared):
        if outcome.failure:
            return as_linked_html([Text(f"The options cannot be set side by side: {outcome.failure}", "caution")])
        return '<p class="slotwise-waiting">Replaying each option…</p>'
    options = Options.of(comparisons)
    return as_linked_html([Text(options.verdict if len(comparisons) > 1 else ""), options_page.side_by_side(options)])


def _in_depth(state: State, outcome: Outcome) -> list[Block]:
    if (result := outcome.comparison) and not state.is_today:
        return [
            *([Heading("What is in the controls")] if state.options else []),
            Text(decision.decision(result), "lead"),
            *section("Who loses", decision.losers(result) or [decision.nobody(result)]),
            *compare_page.figures(result),
            *compare_page.ledger(result),
            *compare_page.fine_print(result),
        ]
    if outcome.picture:
        run = outcome.picture.proposal
        return [Text(wording.against_ram(run)), *replay_page.fine_print(run)]
    return []
