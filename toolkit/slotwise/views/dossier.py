"""What a report holds. Its first page stands alone."""

from slotwise.errors import InputError
from slotwise.policy.policy import Policy
from slotwise.rules.startd import MODIFY_MEMORY
from slotwise.rules.submit import DEFAULT_REQUEST
from slotwise.studies.backtest import backtest
from slotwise.studies.check import check
from slotwise.studies.compare import Comparison
from slotwise.studies.formula import formula
from slotwise.studies.recommend import Recommendation
from slotwise.studies.result import Result
from slotwise.studies.rollout import Rollout, rollout
from slotwise.views.document import Block, Chart, Heading, Math, Page, PageBreak, Text, page_of
from slotwise.views.pages import backtest as backtest_page
from slotwise.views.pages import check as findings_page
from slotwise.views.pages import compare as compare_page
from slotwise.views.pages import recommend as recommend_page
from slotwise.views.pages import rollout as rollout_page
from slotwise.views.provenance import provenance

_TYPESET = (DEFAULT_REQUEST, MODIFY_MEMORY, "MEMORY", "RESERVED_MEMORY", "VM_MEMORY")
_RENAMED = (
    "Names of hosts and users are replaced in this report, so these commands do not run as they stand. "
    "Make it with `--keep-names`, or `keep_names=True`, for the real ones."
)


def dossier(result: Result, file_name: str, keep_names: bool) -> Page:
    page = page_of(result)
    blocks, renamed = list(page.blocks), [] if keep_names else [Text(_RENAMED, "caution")]
    if isinstance(result, Comparison):
        blocks = [*compare_page.opening(result), *compare_page.at_risk(result)[:2], *_in_depth(result, [], renamed)]
    elif isinstance(result, Recommendation):
        opening = [*recommend_page.opening(result), *compare_page.at_risk(result.comparison)[:2]]
        blocks = [*opening, *_in_depth(result.comparison, recommend_page.reasons(result), renamed)]
    elif isinstance(result, Rollout):
        blocks[1:1] = renamed
    return Page(page.title, [*blocks, *provenance(result, file_name)])


def _backtested(result: Comparison) -> list[Block]:
    machines, jobs = (result.inputs.tables[kind] for kind in ("machines", "jobs"))
    if "recorded_start_s" not in jobs:
        return []
    seed, assumptions = result.inputs.options["seed"], result.baseline.assumptions
    found = backtest(result.baseline.policy, machines, jobs, seed=seed, assumptions=assumptions)
    return [Heading("Does the replay reproduce the history?"), *backtest_page.agreement(found)]


def _in_depth(result: Comparison, reasons: list[Block], renamed: list[Text]) -> list[Block]:
    today, proposal = result.baseline.policy, result.proposal.policy
    tables = result.inputs.tables
    machines, jobs = (tables.get(f"new-{kind}", tables[kind]) for kind in ("machines", "jobs"))
    found, plan = check(proposal, machines, jobs, baseline=today), rollout(today, proposal, machines, jobs)
    charts = [Chart("ledger", (result, resource)) for resource in ("memory", "cpus")]
    charts += [
        Chart(name, (result,)) for name in ("ledger_over_time", "staircase", "request_against_use", "free_resources")
    ]
    risks = compare_page.at_risk(result)[2:]
    return [
        *compare_page.figures(result),
        PageBreak(),
        *reasons,
        *_backtested(result),
        *_formulas(today, proposal, set(result.touched["knob"])),
        Heading("Where the memory and the cores go"),
        Text("For the jobs as they came. A chart with no baseline in it is of the proposal.", "aside"),
        *charts,
        Chart("machine_map", (result, None, False)),
        *compare_page.ledger(result),
        *compare_page.affected(result),
        *([Heading("Risk by class"), *risks] if risks else []),
        Heading("Findings"),
        Text(f"{findings_page.tally(found)} in the proposal."),
        *findings_page.blocks(found),
        Heading("Rollout"),
        Text(plan.verdict),
        *(renamed if len(plan.batches) else []),
        *rollout_page.blocks(plan, is_brief=True),
        *compare_page.fine_print(result),
    ]


def _formulas(today: Policy, proposal: Policy, changed: set[str]) -> list[Block]:
    blocks: list[Block] = []
    for knob in (knob for knob in _TYPESET if knob in changed or knob == MODIFY_MEMORY):
        sides = {"today": today, "proposed": proposal} if knob in changed else {"unchanged": proposal}
        for label, policy in sides.items():
            try:
                shown = formula(policy, knob)
                if not shown.text.isdecimal():  # The first page has a plain number already.
                    blocks += [Text(f"`{knob}`, {label}:"), Math(shown.latex, shown.text)]
            except InputError:  # It differs between machines, and the first page has its text.
                continue
    return [Heading("Formulas"), *blocks] if blocks else []
