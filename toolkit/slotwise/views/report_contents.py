"""What a report holds. Its first page stands alone."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from slotwise.errors import InputError
from slotwise.figures import counted
from slotwise.results import Result
from slotwise.rules.startd import MODIFY_MEMORY
from slotwise.rules.submit.memory import DEFAULT_REQUEST
from slotwise.studies.check.check import Findings, check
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
_OF_THE_PROPOSAL = "Every chart shows the proposal. Some also show today."
_RENAMED_HERE = "Names are replaced here, so this cannot be used as it stands: see `--keep-names`."


class _Parts(NamedTuple):
    first_page: list[Block]
    evidence: list[Block]
    plan: Sequence[Block] = ()


def report_contents(result: Result, file_name: str, naming: Naming) -> Page:
    shown = naming.result(result)
    title, (front, evidence, plan) = _titled_parts(result, shown, naming)
    rest = [*evidence, *plan]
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
            return f"Proposal: {change_name(shown)}", _parts(result, shown, _opening(shown), shown.cautions, naming)
        case Recommendation() if shown.config:
            opening = [*recommend_page.opening(shown), *recommend_page.reasons(shown)]
            parts = _parts(result.comparison, shown.comparison, opening, _doubts_of(shown), naming)
            return f"Recommendation: {change_name(shown.comparison)}", parts
        case Recommendation():
            parts = _parts(result.comparison, shown.comparison, recommend_page.reasons(shown), [], naming)
            return page_of(shown).title, parts._replace(first_page=recommend_page.opening(shown))
        case Options([(_, name, only)]):
            return clipped(name, _MOST_OF_A_TITLE), _titled_parts(result.each[0].result, only, naming)[1]
        case Options():
            return _of_options(result, shown, naming)
    page = page_of(shown)
    return page.title, _Parts([], list(page.blocks))


def _opening(result: Comparison) -> list[Block]:
    return [*standing(result), *compare_page.changes(result)]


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
    earlier: list[tuple[str, list[Block]]] = []
    for real, (letter, name, each) in zip(result.each, shown.each, strict=True):
        front, evidence, plan = _parts(real.result, each, _opening(each), each.cautions, naming, is_an_option=True)
        sections = _sections(evidence)
        rest = [*(block for section in sections for block in _said_once(section, earlier)), *plan]
        earlier += [(letter, section) for section in sections]
        fronts += [PageBreak(), Text(clipped(f"Option {letter}. {name}", _MOST_OF_A_TITLE), "part"), *front]
        rests += [
            Text(f"{block.text} for {letter}", "part") if isinstance(block, Text) and block.style == "part" else block
            for block in rest
        ]
    return page.title, _Parts(list(page.blocks), [*fronts, *rests])


def _sections(blocks: Sequence[Block]) -> list[list[Block]]:
    starts = [place for place, block in enumerate(blocks) if isinstance(block, Heading)]
    return [list(blocks[start:end]) for start, end in pairwise([0, *starts, len(blocks)])]


def _said_once(section: list[Block], earlier: Sequence[tuple[str, list[Block]]]) -> list[Block]:
    """It points to the option that has the same, or all of whose list it has. One sentence is as soon said again."""
    for letter, other in earlier:
        match section, other:
            case [_, Text()], _:
                break
            case [Heading() as heading, _, *_], _ if section == other:
                return [heading, Bullets([f"As for {letter}."])]
            case [heading, Bullets(ours)], [its_heading, Bullets(its)] if heading == its_heading and {*its} < {*ours}:
                return [heading, Bullets([f"As for {letter}.", *(item for item in ours if item not in its)])]
    return section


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
    result: Comparison,
    shown: Comparison,
    opening: list[Block],
    doubts: Sequence[str],
    naming: Naming,
    is_an_option: bool = False,
) -> _Parts:
    today, proposal = result.baseline.policy, result.proposal.policy
    tables = result.inputs.tables
    machines, jobs = (tables.get(f"new-{kind}", tables[kind]) for kind in ("machines", "jobs"))
    waits, *pictures = as_pictures(_charts(result, shown, is_an_option))
    others = "A report of this option alone has more charts." if is_an_option else _OF_THE_PROPOSAL
    found = naming.result(check(proposal, machines, jobs, baseline=today))
    plan = naming.result(rollout_of(result))
    evidence = [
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
        Text(f"For the jobs as they came. {others}", "aside"),
        *pictures,
        *compare_page.ledger(shown),
        *_findings(found, [note for note in shown.notes if note not in shown.cautions]),
        *compare_page.fine_print(shown),
    ]
    steps = [
        PageBreak(),
        Text("The plan", "part"),
        Text(plan.verdict),
        *cautions([each for each in plan.cautions if each not in shown.cautions]),
        *rollout_page.blocks(plan),
    ]
    return _Parts(first_page(shown, plan, found, doubts), evidence, steps)


def _charts(result: Comparison, shown: Comparison, is_an_option: bool) -> list[Chart]:
    """One of several options has only those that set it against today."""
    largest_class, label = (each.proposal.pool.largest_classes[0] for each in (result, shown))
    staircase = Chart("labelled_staircase", (result, largest_class, label))
    charts = [Chart("waits_by_size", (shown,)), *(Chart("ledger", (shown, each)) for each in ("memory", "cpus"))]
    if is_an_option:
        changes_slots = result.touched["knob"].isin([DEFAULT_REQUEST, MODIFY_MEMORY, "CONSUMPTION_MEMORY"]).any()
        return [*charts, staircase] if changes_slots else charts
    return [
        *charts,
        Chart("ledger_over_time", (shown,)),
        staircase,
        Chart("request_against_use", (shown,)),
        Chart("free_resources", (shown,)),
        Chart("machine_map", (shown, None, False)),
    ]


def _findings(found: Findings, notes: Sequence[str]) -> list[Block]:
    """A real config has pages of lines that are not modelled, which the notes list more briefly."""
    own = [each for each in found if not (each.code == "not-modelled" and any(each.knob in note for note in notes))]
    rest = len(list(found)) - len(own)
    pointer = f" For {counted(rest, 'line')} that Slotwise leaves out, see Notes." if rest else ""
    tally = Text(f"{findings_page.tally(found)} in the proposal.{pointer}")
    return [Heading("Findings"), tally, *findings_page.blocks(own)]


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
