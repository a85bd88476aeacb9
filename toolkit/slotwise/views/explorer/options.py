"""The Compare view: today, the pinned options and the proposal side by side, and then every figure of the proposal."""

from string import ascii_uppercase

from slotwise.metrics.measures import ABANDONED, KILLS, NEVER_STARTED, WAIT, WORK
from slotwise.model.other_changes import other_changes
from slotwise.studies.compare import Comparison
from slotwise.views import wording
from slotwise.views.document import Text
from slotwise.views.explorer.headline import means
from slotwise.views.explorer.links import EXPORT, TAKE_OPTION, UNPIN, as_linked_html, button, link_to
from slotwise.views.explorer.outcome import Outcome
from slotwise.views.explorer.state import Option, State
from slotwise.views.html import escaped
from slotwise.views.pages import compare as compare_page
from slotwise.views.pages import replay as replay_page

_HOW = (
    "To set options side by side, such as a new policy, more RAM, or both: make each, and press "
    "<b>Pin as an option</b>."
)


def compare_view(state: State, outcome: Outcome) -> str:
    table = _side_by_side(state, outcome) if state.options else f'<p class="aside">{_HOW}</p>'
    comparison, blocks = outcome.comparison, []
    if comparison and not state.is_today:
        blocks = [
            *compare_page.figures(comparison),
            *compare_page.ledger(comparison),
            *compare_page.fine_print(comparison),
        ]
    elif outcome.picture:
        blocks = [
            Text(wording.against_ram(outcome.picture.proposal)),
            *replay_page.fine_print(outcome.picture.proposal),
        ]
    return f'<div class="slotwise-page slotwise-options">{table}</div>{as_linked_html(blocks)}'


def _side_by_side(state: State, outcome: Outcome) -> str:
    """Each on the same jobs and seeds."""
    columns = [
        (f"Option {ascii_uppercase[number]}", option, outcome.options.get(candidate))
        for number, (option, candidate) in enumerate(zip(state.change.options, state.options, strict=True))
    ]
    buttons = [_buttons(state, number) for number in range(len(columns))]
    if not state.is_today and state.candidate not in state.options:
        columns.append(
            ("In the controls", Option(state.change.working_text, state.change.hardware), outcome.comparison)
        )
        buttons.append("")
    rows = [["The change", "", *(_described(state, option) for _, option, _ in columns)]]
    comparisons = [comparison for *_, comparison in columns if comparison]
    if len(comparisons) == len(columns):
        rows += _figures(comparisons)
    else:
        rows.append(["The figures follow…", *[""] * (len(columns) + 1)])
    head = "".join(f"<th>{title}</th>" for title in ("", "Today", *(title for title, *_ in columns)))
    body = "".join(f"<tr>{''.join(f'<td>{cell}</td>' for cell in row)}</tr>" for row in [*rows, ["", "", *buttons]])
    after = f"A report from {link_to(EXPORT)} has all of these. The plan is for what is in the controls."
    return f'<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table><p class="aside">{after}</p>'


def _buttons(state: State, number: int) -> str:
    take = "In the controls" if state.options[number] == state.candidate else button("Take it", TAKE_OPTION, number)
    return f"{take} {button('Unpin', UNPIN, number)}"


def _described(state: State, option: Option) -> str:
    history = state.history
    hardware = other_changes(
        history.study.baseline, history.scenario_of(history.today._replace(hardware=option.hardware))
    )
    return (f"<pre>{escaped(option.text)}</pre>" if option.text else "") + escaped(" ".join(hardware))


def _figures(comparisons: list[Comparison]) -> list[list[str]]:
    names: tuple[str, ...] = (WORK, WAIT, KILLS, ABANDONED)
    if any(each.figure(NEVER_STARTED)["difference"] for each in comparisons):
        names = (NEVER_STARTED, *names)
    today = means(comparisons[0], "baseline", names)
    columns = [today, today.values(), *(means(each, "proposal", names).values() for each in comparisons)]
    verdicts = ["Verdict", "", *(f"<b>{each.judgement}</b>" for each in comparisons)]
    return [verdicts, *(list(map(escaped, row)) for row in zip(*columns, strict=True))]
