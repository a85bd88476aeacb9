"""One job's way to its slot, on each class of machine."""

import math
import os
import re
from dataclasses import dataclass, replace
from numbers import Integral, Real
from pathlib import Path

import pandas as pd

from slotwise.classad.parser import parse
from slotwise.classad.tree import Literal, terms
from slotwise.classad.unparser import unparse
from slotwise.errors import InputError, Place, excerpt
from slotwise.files import ReadFile, files_read, read_text
from slotwise.inputs.notes import notes_of
from slotwise.model.assumptions import Assumptions
from slotwise.model.empty_pool import EmptyPool, Trials
from slotwise.model.pool import build_pool
from slotwise.policy.policy import Policy
from slotwise.policy.unmodelled import unmodelled_lines
from slotwise.progress import working
from slotwise.results import Inputs
from slotwise.rules.attributes import UNIVERSES_WITHOUT_SLOTS
from slotwise.rules.schedd.queueing import reads, take_in
from slotwise.rules.submit.commands import submit
from slotwise.rules.submit.file import SubmitFile, read_submit_file
from slotwise.rules.submit.gpus import with_gpus_alike
from slotwise.rules.submit.submission import Submission
from slotwise.studies.explain.explanation import Explanation
from slotwise.studies.explain.fate import fate_notes, fate_steps, first_stranded, ladder_of
from slotwise.studies.explain.nearest import as_commands, nearest_request
from slotwise.studies.explain.own_rules import checked
from slotwise.studies.explain.share import Share, share_of
from slotwise.studies.explain.steps import mib, quoted, submit_steps
from slotwise.studies.explain.tables import by_class, pasted_clauses, steps_table

_SIZES = ("requestmemory", "requestcpus", "requestdisk", "requestgpus", "imagesize", "diskusage")
_COMPARES = re.compile(r"[^=#\n]*(?:[<>]|[=!]=|=[?!]=|=[<>]|&&|\|\|)")
_OF_THE_MACHINE = re.compile(r"(?:target\.|(?:(?:total)?(?:memory|cpus|disk)|opsys|arch|machine)\b).*", re.I)
_STATEMENT = re.compile(r"^\s*(?:queue|if|elif|include)\b", re.IGNORECASE | re.MULTILINE)
_FILE_NAME = re.compile(r"[\w~./\\:-]*\.(sub|submit|jdl|jdf|job|cmd|condor|txt)", re.IGNORECASE)


@working("Trying the job on each machine")
def explain(
    policy: Policy,
    machines: pd.DataFrame,
    submit_text: str | os.PathLike[str],
    *,
    clause: str | None = None,
    job: int = 0,
    user: str | None = None,
    ceiling: float | None = None,
    baseline: Policy | None = None,
    assumptions: Assumptions | None = None,
) -> Explanation:
    """Follow one job from its submit text to its slot and its limit, on an empty machine of each class.

    Args:
        policy: the config and its release.
        machines: the inventory, as `read_machines` gives it.
        submit_text: a submit file's text, or its Path. Or one clause, as `condor_q -better-analyze` prints it.
        clause: such a clause, to be read for the job of `submit_text`.
        job: which job of the text, counted from 0.
        user: the job's Owner, for rules that read it.
        ceiling: its submitter's, as `condor_userprio` shows it.
        baseline: the policy under which slot ads were saved, if that had another NUM_CPUS.
        assumptions: gives the executable's size, where the text has no `image_size`.

    Returns:
        An Explanation, with a row for each class in `.table`, and each step with its source in `.steps`.

    Raises:
        InputError: if condor_submit or the schedd would reject the job.

    >>> import pandas as pd
    >>> import slotwise as sw
    >>> stock = sw.Policy(release="25.7")
    >>> node = pd.DataFrame({"name": ["node"], "cpus": 8, "ram_mib": 16384})
    >>> sw.explain(stock, node, "request_memory = 2100\\nqueue").table["slot_memory_mib"].tolist()
    [2176]
    """
    pool, assumptions = build_pool(policy, machines, baseline), assumptions or Assumptions()
    if not isinstance(job, Integral) or job < 0:
        raise InputError(f"{excerpt(job)} is not a job's number", "Count the text's jobs from 0")
    if ceiling is not None and not (isinstance(ceiling, Real) and 0 <= ceiling < math.inf):
        raise InputError(f"{excerpt(ceiling)} is not a ceiling", "Give a number from 0, or leave it out for none")
    text, name, submit_file = submit_text_of(submit_text)
    inputs = Inputs.of(policy, machines, baseline=baseline, clause=clause, job=job, user=user, ceiling=ceiling)
    inputs = replace(inputs, submit_file=submit_file).called_with(submit_text=text, assumptions=assumptions)
    if is_clause_only := clause is None and is_a_clause(text):
        text, clause = "queue", text
    config, empty_pool = policy.config, EmptyPool(policy.config, pool)
    pasted = terms("&&", parse(clause, config.release.version)) if clause else []
    submitter = _Submitter(
        policy, read_submit_file(text, config.release, name, int(job), config), user, assumptions.image_size_kib
    )
    queued = submitter.queued({})
    if queued.refusals and not is_clause_only:
        raise queued.refusals[0]

    trials = empty_pool.tried(with_gpus_alike(queued), tuple(pasted))
    takes_a_slot = queued.universe.number not in UNIVERSES_WITHOUT_SLOTS
    table, class_steps, fault = by_class(policy, baseline or policy, pool, trials if takes_a_slot else None)
    is_stuck = takes_a_slot and trials.distinct and not trials.any_starts and not is_clause_only
    request, retries = queued.value("RequestMemory"), ladder_of(queued).listed_mib
    own = checked(policy, machines, baseline, queued)
    share = Share([], [], None)
    if takes_a_slot and trials.distinct and not is_clause_only:
        share = share_of(config, pool, queued, trials, ceiling)
    if fault and share.fault:
        share.findings.insert(0, share.fault)
    notes = [*own.findings, *share.findings, *notes_of(machines), *unmodelled_lines(policy), *pool.notes, *queued.notes]
    notes += [*_doubts(queued, trials, submitter), *fate_notes(queued), *_stranded_retry(empty_pool, queued, trials)]
    if is_clause_only:
        is_open = any(reads(each, *_SIZES) for each in pasted)
        notes = ["The clause reads the job's sizes. For your job, give its submit text too."] * is_open
    general_steps = [*queued.steps, *share.steps, *own.steps, *fate_steps(queued)]
    return Explanation(
        inputs=inputs,
        release=policy.release,
        request_memory_mib=request if isinstance(request, int | float) and math.isfinite(request) else None,
        retry_requests_mib=retries,
        warnings=queued.warnings,
        table=table,
        steps=steps_table([(None, step) for step in general_steps] + class_steps),
        fault=fault or share.fault,
        nearest_request=nearest_request(
            empty_pool, submitter.submitted({}), trials, lambda amounts: with_gpus_alike(submitter.queued(amounts))
        )
        if is_stuck
        else {},
        passed_over=queued.passed_over,
        clauses=pasted_clauses(pasted, policy, queued, trials, is_job_known=not is_clause_only),
        ad={name: unparse(tree) for name, tree in sorted(queued.ad.items())},
        notes=list(dict.fromkeys(notes)),
        is_clause_only=is_clause_only,
    )


@dataclass(frozen=True)
class _Submitter:
    """Submits the job, as it is or with other requests."""

    policy: Policy
    file: SubmitFile
    user: str | None
    executable_kib: int

    def submitted(self, amounts: dict[str, int]) -> Submission:
        config = self.policy.config
        file = self.file.with_commands(as_commands(amounts, takes_units=not config.release.built_in_request))
        for command in amounts:  # A `+` line would win over the command.
            file.lines.pop(f"my.{command.replace('_', '')}", None)
        job = submit(config, file, self.executable_kib)
        job.steps += submit_steps(job, file)
        return job

    def queued(self, amounts: dict[str, int]) -> Submission:
        job = self.submitted(amounts)
        take_in(self.policy.config, job, self.user)
        return job


def submit_text_of(given: object) -> tuple[str, str, ReadFile | None]:
    """The text, its name in messages, and the file that it came from."""
    if isinstance(given, os.PathLike):
        with files_read() as files:
            text = read_text(Path(given).expanduser())
        if not text.strip():
            raise InputError("the submit file is empty", "Save it again", Place(str(given)))
        return text, str(given), files[0]
    if not isinstance(given, str) or not given.strip():
        raise InputError(
            "there is no submit text or clause",
            "Give a clause such as `TARGET.Memory >= 2048`, or a submit file's text or Path",
        )
    if _FILE_NAME.fullmatch(given.strip()):
        raise InputError(f"{excerpt(given)} looks like a file's name, not its text", "Give it as a pathlib.Path")
    return given, "submit text", None


def is_a_clause(text: str) -> bool:
    """No submit file starts with a bracket, and none but `queue` is an expression.

    A mistyped clause counts too, so that it gets the message for a clause: `TARGET.Memory >=`, or `Memory = 768`.
    """
    text = text.strip()
    if text.startswith("("):
        return True
    if (_COMPARES.match(text) or _OF_THE_MACHINE.fullmatch(text)) and not _STATEMENT.search(text):
        return True
    try:
        parse(text)
    except InputError:
        return False
    return not re.match(r"\s*queue\b", text, re.IGNORECASE)


def _doubts(job: Submission, trials: Trials, submitter: _Submitter) -> list[str]:
    notes = []
    pairings = dict.fromkeys(trial.pairing for trial in trials.distinct)
    if assumed := dict.fromkeys(quoted(clause.written) for pairing in pairings for clause in pairing.assumed):
        notes.append(f"Taken as true, since the inputs cannot tell: {'; '.join(assumed)}.")
    is_given = "imagesize" in job.sources or job.universe.is_vm
    if not is_given and any(reads(tree, "imagesize") for tree in job.ad.values()):
        notes.append(
            f"The executable is taken to have {submitter.executable_kib:,} KiB. Add `image_size` to say otherwise."
        )
    return notes


def _stranded_retry(empty_pool: EmptyPool, job: Submission, trials: Trials) -> list[str]:
    """A retry changes the queued job, so it passes no transform."""

    def starts(request_mib: int | float) -> bool:
        retried = replace(job, ad=job.ad | {"requestmemory": Literal(request_mib)})
        return empty_pool.tried(with_gpus_alike(retried), in_full=False).any_starts

    request = first_stranded(ladder_of(job).requests_mib, starts) if trials.any_starts else None
    if request is None:
        return []
    return [f"The retry at {mib(request)} fits nowhere: a job that gets that far stays idle."]
