"""What a report holds. Its first page stands alone."""

import re
import shlex
from importlib.metadata import version
from pathlib import PurePath

from slotwise.errors import InputError
from slotwise.policy.policy import Policy
from slotwise.policy.statements import flattened
from slotwise.rules.startd import MODIFY_MEMORY
from slotwise.rules.submit import DEFAULT_REQUEST
from slotwise.studies.backtest import backtest
from slotwise.studies.check import check
from slotwise.studies.compare import Comparison
from slotwise.studies.formula import formula
from slotwise.studies.recommend import Recommendation
from slotwise.studies.result import Inputs, Result
from slotwise.studies.rollout import Rollout, rollout
from slotwise.views.document import Block, Chart, Code, Heading, Math, Page, PageBreak, Table, Text, page_of
from slotwise.views.pages import backtest as backtest_page
from slotwise.views.pages import check as findings_page
from slotwise.views.pages import compare as compare_page
from slotwise.views.pages import recommend as recommend_page
from slotwise.views.pages import rollout as rollout_page

_TYPESET = (DEFAULT_REQUEST, MODIFY_MEMORY, "MEMORY", "RESERVED_MEMORY", "VM_MEMORY")
_RENAMED = (
    "Names of hosts and users are replaced in this report, so these commands do not run as they stand. "
    "Make it with `--keep-names`, or `keep_names=True`, for the real ones."
)
_FILE_NAMES = {"baseline": "today.conf", "config": "proposal.conf"}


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
    return Page(page.title, [*blocks, *_provenance(result, file_name)])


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


def _provenance(result: Result, file_name: str) -> list[Block]:
    inputs = result.inputs
    sources = _sources(inputs)
    origins = {name: ", ".join(files) for name, files in sources.items()}
    if origins.get("baseline") and origins["baseline"] == origins.get("config"):
        origins["config"] = "the same, with the change"
    rows = [(name, origins[name], f"`{digest[:32]}`") for name, digest in inputs.checksums().items()]
    return [
        Heading("Inputs"),
        Table(["", "from", "SHA-256 of its content, first half"], rows),
        Text(f"Made with Slotwise {version('slotwise')}. To make it again:"),
        Code(_command(result, sources, file_name), True),
    ]


def _sources(inputs: Inputs) -> dict[str, list[str]]:
    found = {
        name: [PurePath(file).name for file in table.attrs.get("files", [])] for name, table in inputs.tables.items()
    }
    for name, policy in inputs.policies.items():
        files = [PurePath(file) for file in dict.fromkeys(each.place.file for each in policy.statements) if file]
        is_folder = len(files) > 1 and len({file.parent for file in files}) == 1
        found[name] = [files[0].parent.name if is_folder else files[0].name] if files else []
    return found


def _command(result: Result, sources: dict[str, list[str]], file_name: str) -> str:
    """Inputs that came from no file are named as files, with a line on how to save them."""
    inputs, hints = result.inputs, []
    words = [
        "slotwise",
        *(["report", file_name] if result.study == "compare" else [result.study, "--report", file_name]),
    ]
    samples = {table.attrs.get("sample") for table in inputs.tables.values()}
    sample = samples.pop() if len(samples) == 1 else None
    for name in inputs.tables if not sample else ():
        files = sources[name] or [f"{name}.csv"]
        hints += [] if sources[name] else [f"# Save the {name} with .to_csv('{name}.csv', index=False)."]
        words += [word for file in files for word in (f"--{name}", file)]
    words += ["--sample", sample] if sample else []
    today, policy = inputs.policies.get("baseline"), inputs.policies.get("config")
    edits = _edits(today, policy)
    for name, each in inputs.policies.items():
        if name == "config" and edits is not None:
            words += [word for edit in edits for word in ("--set", edit)]
        elif sources[name] and all(statement.place.file and not statement.scope.role for statement in each.statements):
            is_sample = sample and sources[name] == [f"{sample}.conf"]
            words += [] if is_sample and (edits or not today) else [f"--{name}", sources[name][0]]
        elif each.statements or (today and edits is None) or sample:
            hints.append(f"# Save that policy's .to_config() as {_FILE_NAMES[name]}.")
            words += [f"--{name}", _FILE_NAMES[name]]
    if policy:
        words += ["--release", (today or policy).release] + ["--new-release", policy.release] * (
            (today or policy).release != policy.release
        )
    for name, value in inputs.options.items():
        values = [] if value is None else value if isinstance(value, list) else [value]
        words += [word for each in values for word in (f"--{name.replace('_', '-')}", str(each))]
    return "\n".join([*hints, re.sub(r"[\r\n]", " ", shlex.join(words))])


def _edits(today: Policy | None, policy: Policy | None) -> list[str] | None:
    """The proposal as values of --set, if it is today's policy with plain lines after it."""
    if not (today and policy) or policy.statements[: len(today.statements)] != today.statements:
        return None
    added = list(flattened(policy.statements[len(today.statements) :]))
    lines = [f"{getattr(each, 'name', '')}={getattr(each, 'value', chr(10))}" for each in added]
    return None if any("\n" in line for line in lines) or any(each.scope.role for each in added) else lines
