"""What a report holds. Its first page stands alone."""

import re
from collections.abc import Iterator, Sequence

from slotwise.errors import InputError
from slotwise.results import Result
from slotwise.rules.startd import MODIFY_MEMORY
from slotwise.rules.submit.memory import DEFAULT_REQUEST
from slotwise.studies.check.check import check
from slotwise.studies.compare import Comparison
from slotwise.studies.formula import formula
from slotwise.studies.recommend.recommend import Recommendation
from slotwise.studies.rollout import rollout_of
from slotwise.views.document import Block, Chart, Code, Heading, Math, Page, PageBreak, Table, Text, cautions
from slotwise.views.pages import backtest as backtest_page
from slotwise.views.pages import check as findings_page
from slotwise.views.pages import compare as compare_page
from slotwise.views.pages import recommend as recommend_page
from slotwise.views.pages import rollout as rollout_page
from slotwise.views.pages.by_type import page_of
from slotwise.views.privacy.results import Naming
from slotwise.views.provenance import provenance

_TYPESET = (DEFAULT_REQUEST, MODIFY_MEMORY, "MEMORY", "RESERVED_MEMORY", "VM_MEMORY")
RENAMED = (
    "The site's names are replaced in this report, so a config line or command with a stand-in for one cannot be used "
    "as it stands. For the real names, make the report with `--keep-names` or `keep_names=True`."
)
_RENAMED_HERE = "Names are replaced here, so this cannot be used as it stands: see `--keep-names`."


def report_contents(result: Result, file_name: str, naming: Naming) -> Page:
    shown = naming.result(result)
    page = page_of(shown)
    blocks = list(page.blocks)
    if isinstance(result, Comparison) and isinstance(shown, Comparison):
        opening = [*compare_page.opening(shown), *compare_page.at_risk(shown)[:2]]
        blocks = [*opening, *_in_depth(result, shown, [], naming)]
    elif isinstance(result, Recommendation) and isinstance(shown, Recommendation):
        opening = [*recommend_page.opening(shown), *compare_page.at_risk(shown.comparison)[:2]]
        blocks = [*opening, *_in_depth(result.comparison, shown.comparison, recommend_page.reasons(shown), naming)]
    title = f"{page.title} ({result.standing})" if hasattr(result, "standing") else page.title
    if not naming.renaming:
        return Page(title, [*blocks, *provenance(result, file_name)])
    origins = provenance(result, file_name, naming.renaming.inputs(result.inputs), naming.renaming.names.path)
    return Page(title, [*_with_warnings(blocks, naming), *origins])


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


def _in_depth(result: Comparison, shown: Comparison, reasons: list[Block], naming: Naming) -> list[Block]:
    today, proposal = result.baseline.policy, result.proposal.policy
    tables = result.inputs.tables
    machines, jobs = (tables.get(f"new-{kind}", tables[kind]) for kind in ("machines", "jobs"))
    found = naming.result(check(proposal, machines, jobs, baseline=today))
    plan = naming.result(rollout_of(result))
    largest_class, label = (each.proposal.pool.largest_classes[0] for each in (result, shown))
    risks = compare_page.at_risk(shown)[2:]
    return [
        *compare_page.figures(shown),
        PageBreak(),
        *reasons,
        *_backtested(shown),
        *_formulas(result, naming),
        Heading("Where the memory and the cores go"),
        Text("For the jobs as they came. A chart with no baseline in it is of the proposal.", "aside"),
        *(Chart("ledger", (shown, resource)) for resource in ("memory", "cpus")),
        Chart("ledger_over_time", (shown,)),
        Chart("labelled_staircase", (result, largest_class, label)),
        Chart("request_against_use", (shown,)),
        Chart("free_resources", (shown,)),
        Chart("machine_map", (shown, None, False)),
        *compare_page.ledger(shown),
        *compare_page.affected(shown),
        *([Heading("Risk by class"), *risks] if risks else []),
        Heading("Findings"),
        Text(f"{findings_page.tally(found)} in the proposal."),
        *findings_page.blocks(found),
        Heading("Rollout"),
        Text(plan.verdict),
        *cautions([each for each in plan.cautions if each not in shown.cautions]),
        *rollout_page.blocks(plan),
        *compare_page.fine_print(shown),
    ]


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
