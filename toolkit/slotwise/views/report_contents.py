"""What a report holds. Its first page stands alone."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from slotwise.errors import InputError
from slotwise.results import Result
from slotwise.rules.startd import MODIFY_MEMORY
from slotwise.rules.submit.memory import DEFAULT_REQUEST
from slotwise.studies.check.check import check
from slotwise.studies.compare import Comparison
from slotwise.studies.formula import formula
from slotwise.studies.recommend.recommend import Recommendation
from slotwise.studies.recommend.side_effects import losers
from slotwise.studies.rollout import rollout_of
from slotwise.views.change_words import change_name
from slotwise.views.document import (
    Block,
    Bullets,
    Chart,
    Code,
    Heading,
    Math,
    Page,
    PageBreak,
    Table,
    Text,
    as_pictures,
    cautions,
)
from slotwise.views.options import Options
from slotwise.views.pages import backtest as backtest_page
from slotwise.views.pages import check as findings_page
from slotwise.views.pages import compare as compare_page
from slotwise.views.pages import recommend as recommend_page
from slotwise.views.pages import rollout as rollout_page
from slotwise.views.pages.by_type import page_of
from slotwise.views.pages.decision import clipped, first_page
from slotwise.views.pages.standing import standing
from slotwise.views.privacy.results import Naming
from slotwise.views.provenance import UPLOAD_FOLDER, provenance

_TYPESET = (DEFAULT_REQUEST, MODIFY_MEMORY, "MEMORY", "RESERVED_MEMORY", "VM_MEMORY")
RENAMED = (
    "The site's names are replaced in this report, so a config line or command with a stand-in for one cannot be used "
    "as it stands. For the real names, make the report with `--keep-names` or `keep_names=True`."
)
_RENAMED_IN_FRONT = "The site's own names are replaced by stand-ins, such as user1."
_MOST_OF_A_TITLE = 110
_RENAMED_HERE = "Names are replaced here, so this cannot be used as it stands: see `--keep-names`."


class _Parts(NamedTuple):
    first_page: list[Block]
    rest: list[Block]


def report_contents(result: Result, file_name: str, naming: Naming) -> Page:
    shown = naming.result(result)
    title, (front, rest) = _titled_parts(result, shown, naming)
    if hasattr(result, "standing"):
        title += f" ({result.standing})"
    if not naming.renaming:
        return Page(title, [*_without_upload_folder([*front, *rest]), *provenance(result, file_name)])
    if any(naming.has_pseudonym(str(block)) for block in front):
        front.append(Text(_RENAMED_IN_FRONT, "aside"))
    return Page(title, [*front, *_with_warnings(rest, naming), *provenance(result, file_name, naming.renaming)])


def _titled_parts(result: Any, shown: Result, naming: Naming) -> tuple[str, _Parts]:
    """`shown` is the result under the report's names."""
    match shown:
        case Comparison():
            opening = [*standing(shown), *compare_page.changes(shown)]
            return f"Proposal: {change_name(shown)}", _parts(result, shown, opening, shown.cautions, naming)
        case Recommendation() if shown.config:
            opening = [*recommend_page.opening(shown), *recommend_page.reasons(shown)]
            parts = _parts(result.comparison, shown.comparison, opening, _doubts_of(shown), naming)
            return f"Recommendation: {change_name(shown.comparison)}", parts
        case Recommendation():
            rest = _parts(result.comparison, shown.comparison, recommend_page.reasons(shown), [], naming).rest
            return page_of(shown).title, _Parts(recommend_page.opening(shown), rest)
        case Options([(_, name, only)]):
            return clipped(name, _MOST_OF_A_TITLE), _titled_parts(result.each[0].result, only, naming)[1]
        case Options():
            return _of_options(result, shown, naming)
    page = page_of(shown)
    return page.title, _Parts([], list(page.blocks))


def _doubts_of(result: Recommendation) -> list[str]:
    """Its cautions, after what its verdict adds to the comparison's, such as a warning about the users' advice."""
    rest = result.verdict
    for said in (result.comparison.verdict.replace("The proposal", "The pick", 1), *losers(result.comparison)):
        rest = rest.replace(said, "")
    return list(filter(None, [rest.strip(), *result.cautions]))


def _of_options(result: Options, shown: Options, naming: Naming) -> tuple[str, _Parts]:
    """After the page with them all comes each one's first page, and then each one's evidence and plan."""
    page = page_of(shown)
    fronts: list[Block] = []
    rests: list[Block] = []
    for real, (letter, name, each) in zip(result.each, shown.each, strict=True):
        front, rest = _titled_parts(real.result, each, naming)[1]
        fronts += [PageBreak(), Text(clipped(f"Option {letter}. {name}", _MOST_OF_A_TITLE), "part"), *front]
        rests += [
            Text(f"{block.text} for {letter}", "part") if isinstance(block, Text) and block.style == "part" else block
            for block in rest
        ]
    return page.title, _Parts(list(page.blocks), [*fronts, *rests])


def _without_upload_folder(part: Any) -> Any:
    """Findings and plans name a config by the path at which it was read."""
    match part:
        case str():
            return UPLOAD_FOLDER.sub("", part)
        case list() | tuple():
            return list(map(_without_upload_folder, part))
        case Heading() | Text() | Bullets() | Code() | Table():
            return type(part)(*_without_upload_folder(list(vars(part).values())))
    return part


def _with_warnings(blocks: Sequence[Block], naming: Naming) -> Iterator[Block]:
    """A sentence under each piece of code with a pseudonym in it. A list of findings gets it once."""
    is_first, is_in_list = True, False
    for block in blocks:
        yield block
        is_list_item = isinstance(block, Table) and not any(block.headers)
        if naming.has_pseudonym(_code_in(block)) and not (is_list_item and is_in_list):
            yield Text(RENAMED, "caution") if is_first else Text(_RENAMED_HERE, "aside")
            is_first, is_in_list = False, is_list_item
    if is_first:
        yield Text(RENAMED, "aside")


def _code_in(block: Block) -> str:
    if isinstance(block, Table):
        cells = (cell for row in block.rows for cell in row)
        return " ".join([*block.headers, *(cell for cell in cells if re.search(r'[`"]|\S\(', cell))])
    return block.text if isinstance(block, Code) else ""


def _backtested(result: Comparison) -> list[Block]:
    if result.backtest is None:
        return []
    return [Heading("Does the replay reproduce the history?"), *backtest_page.agreement(result.backtest)]


def _parts(
    result: Comparison, shown: Comparison, opening: list[Block], doubts: Sequence[str], naming: Naming
) -> _Parts:
    today, proposal = result.baseline.policy, result.proposal.policy
    tables = result.inputs.tables
    machines, jobs = (tables.get(f"new-{kind}", tables[kind]) for kind in ("machines", "jobs"))
    largest_class, label = (each.proposal.pool.largest_classes[0] for each in (result, shown))
    waits, *pictures = as_pictures(
        [
            Chart("waits_by_size", (shown,)),
            *(Chart("ledger", (shown, resource)) for resource in ("memory", "cpus")),
            Chart("ledger_over_time", (shown,)),
            Chart("labelled_staircase", (result, largest_class, label)),
            Chart("request_against_use", (shown,)),
            Chart("free_resources", (shown,)),
            Chart("machine_map", (shown, None, False)),
        ]
    )
    found = naming.result(check(proposal, machines, jobs, baseline=today))
    plan = naming.result(rollout_of(result))
    rest = [
        PageBreak(),
        Text("The evidence", "part"),
        *opening,
        *compare_page.figures(shown),
        Text(compare_page.METHOD.format(seeds=result.inputs.options["seeds"]), "aside"),
        *compare_page.at_risk(shown),
        *compare_page.affected(shown)[:-1],
        waits,
        *_backtested(shown),
        *_formulas(result, naming),
        Heading("Where the memory and the cores go"),
        Text("For the jobs as they came. A chart that does not show today is of the proposal.", "aside"),
        *pictures,
        *compare_page.ledger(shown),
        Heading("Findings"),
        Text(f"{findings_page.tally(found)} in the proposal."),
        *findings_page.blocks(found),
        *compare_page.fine_print(shown),
        PageBreak(),
        Text("The plan", "part"),
        Text(plan.verdict),
        *cautions([each for each in plan.cautions if each not in shown.cautions]),
        *rollout_page.blocks(plan),
    ]
    return _Parts(first_page(shown, plan, found, doubts), rest)


def _formulas(result: Comparison, naming: Naming) -> list[Block]:
    today, proposal, changed = result.baseline.policy, result.proposal.policy, set(result.touched["knob"])
    blocks: list[Block] = []
    for knob in (knob for knob in _TYPESET if knob in changed or knob == MODIFY_MEMORY):
        sides = {"today": today, "proposed": proposal} if knob in changed else {"unchanged": proposal}
        for label, policy in sides.items():
            try:
                policy.expand(knob)
                shown = naming.result(formula(policy, knob))
                if not shown.text.isdecimal():  # The first page has a plain number already.
                    blocks += [Text(f"`{knob}`, {label}:"), Math(shown.latex, shown.text)]
            except InputError:  # It differs between machines, and the first page has its text.
                continue
    return [Heading("Formulas"), *blocks] if blocks else []
