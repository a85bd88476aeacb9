"""The jobs' way into the queue: condor_submit's refusals, the schedd's transforms, and its submit requirements."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from slotwise.classad.evaluator import value_of
from slotwise.classad.parser import parse
from slotwise.classad.tree import FALSE, TRUE, Expr, Literal
from slotwise.classad.unparser import unparse
from slotwise.classad.vm import Array
from slotwise.figures import counted, first_few
from slotwise.inputs.tables import EXPRESSION_SUFFIX, is_vm
from slotwise.model.assumptions import Assumptions
from slotwise.model.default_users import asked_for_nothing
from slotwise.model.queue_ads import REQUEST_KEY, UNSET, UNTOUCHED, Pass, QueueAds
from slotwise.model.queued_accounting import (
    ACCOUNTING_ATTRIBUTES,
    has_accounting_expressions,
    restore_accounting,
    site_accounting,
    with_accounting,
)
from slotwise.model.submitted import column_named
from slotwise.policy.config import Config
from slotwise.rules import attributes as var
from slotwise.rules.attributes import UNIVERSES
from slotwise.rules.schedd.admission import Admission, SubmitRequirement, read_submit_requirements
from slotwise.rules.schedd.queueing import assumption, submitted_ad
from slotwise.rules.schedd.transforms import MACRO_PREFIX, Effect, Transform, read_transforms
from slotwise.rules.submit.appended import Universe, append_knob, rank_knobs, users_rank, users_requirements
from slotwise.rules.submit.memory import SUBMIT, default_request, refusal_of_default, submit_attributes

_MAX_LISTED = 5
_ASKED = {
    each.name.lower(): each for each in (var.REQUEST_MEMORY, var.REQUEST_CPUS, var.REQUEST_DISK, var.REQUEST_GPUS)
}


@dataclass(frozen=True)
class Intake:
    jobs: pd.DataFrame
    """A checked table of the same rows, as the schedd holds them."""
    rejections: pd.Series
    """For each row, why the job never enters the queue, or NA."""
    used_default: Array
    notes: list[str]
    lacking: frozenset[str]
    """What transforms and submit requirements read, and the jobs lack."""
    unfollowed: list[tuple[str, str]]
    """Each transform whose effect is not replayed in full, with a clause that says why."""
    gained_cores: Array
    """Marks the jobs that asked for one core, and got more in the schedd. Their Requirements do not test cores."""


def queued(config: Config, jobs: pd.DataFrame, earlier: Config | None, assumptions: Assumptions) -> Intake:
    """`jobs` is a checked table, in which default users ask for nothing.

    The jobs have been through the intake of the baseline's `earlier` config. With none they stand as submitted.
    """
    used_default = asked_for_nothing(jobs).to_numpy()
    jobs = jobs if earlier is None else _without_additions(jobs, earlier, config)
    (transforms, ignored_transforms), (rules, ignored_rules) = read_transforms(config), read_submit_requirements(config)
    recorded = read_transforms(earlier)[0] if earlier else []
    rejections = _Rejections(len(jobs), used_default)
    rejections.notes += [*ignored_transforms, *ignored_rules]
    for knob, clause in _beyond_undoing(recorded, transforms):
        rejections.unfollowed.append((knob, f"the {clause}"))
        rejections.notes.append(f"The {clause}.")
    if not config.release.has_request_memory and not used_default.all():
        rejections.notes.append("This release has no request_memory: a request only tells the ledger what a job needs.")
    if refusal := refusal_of_default(config):
        rejections.reject(used_default, refusal)
    # Recorded jobs have been given the baseline's sizes, or have overruled them.
    now, then = _site_sizes(config).items(), (_site_sizes(earlier) if earlier else {}).items()
    sizes = dict(now - then)
    dropped = (site_accounting(earlier) if earlier else {}).items() - site_accounting(config).items()
    for name in sorted({_ASKED[name].name for (name, _), _ in then - now} | dict(dropped).keys()):
        clause = f"history cannot undo the {name} that the baseline's condor_submit gave to jobs"
        rejections.unfollowed.append(("", clause))
        rejections.notes.append(f"The {clause}.")
    gained_cores = np.zeros(len(jobs), bool)
    if transforms or rules or sizes or has_accounting_expressions(config, jobs):
        ads = QueueAds(config, jobs, assumptions.image_size_kib)
        for (name, is_asked), tree in sizes.items():
            ads.commit(name, ads.code(tree), is_asked or ads.codes(name) == UNSET)
        asked_for_one = (ads.table()[0] if sizes else jobs)["cpus"].to_numpy() == 1
        restore_accounting(ads, recorded)
        rejections.lacking |= ads.lacking - ads.names()
        rejections.transform(ads, transforms, recorded, default_request(earlier) if earlier else None)
        passed = read_submit_requirements(earlier)[0] if earlier else []
        for rule in rules:
            rejections.test(ads, rule, used_default | ads.changed_rows(ads.names()) if rule in passed else True)
        jobs, left_out = ads.table()
        ads.lacking.clear()
        jobs, unknown = with_accounting(ads, jobs)
        left_out += unknown
        rejections.lacking |= ads.lacking - {name.lower() for name in ACCOUNTING_ATTRIBUTES}
        gained_cores = asked_for_one & (jobs["cpus"].to_numpy() > 1)
        rejections.notes += [f"Left out: {clause}." for clause in left_out]
        rejections.unfollowed += [("", clause) for clause in left_out]
    notes, lacking = list(dict.fromkeys(rejections.notes)), frozenset(rejections.lacking)
    reasons = rejections.reasons(jobs.index)
    return Intake(jobs, reasons, used_default, notes, lacking, rejections.unfollowed, gained_cores)


def _beyond_undoing(recorded: list[Transform], transforms: list[Transform]) -> Iterator[tuple[str, str]]:
    knobs = {transform.knob.upper() for transform in transforms}
    for old in (old for old in recorded if old not in transforms):
        clause = f"history cannot undo the baseline's {old.knob}: the jobs keep what it did to them"
        if old.knob.upper() in knobs:
            clause += ", and get the new version on top"
        yield old.knob.upper(), clause


class _Rejections:
    """Keeps the rejections and the notes."""

    def __init__(self, length: int, used_default: Array) -> None:
        self.used_default = used_default
        self.notes: list[str] = []
        self.lacking: set[str] = set()
        self.unfollowed: list[tuple[str, str]] = []
        self._reasons: list[str | None] = [None]
        self._reason_of_row = np.zeros(length, np.int64)

    @property
    def admitted(self) -> Array:
        return self._reason_of_row == 0

    def reject(self, rows: Array, reason: str) -> None:
        self._reject_by(np.where(rows, 0, UNTOUCHED), [reason])

    def reasons(self, index: pd.Index) -> pd.Series:
        return pd.Series(pd.Categorical(self._reasons).take(self._reason_of_row), index)

    def transform(
        self, ads: QueueAds, transforms: list[Transform], recorded: list[Transform], old_default: Expr | None
    ) -> None:
        as_recorded, pending = ads.copy(), list(recorded)
        as_recorded.commit(REQUEST_KEY, ads.code(old_default), self.used_default)
        rows = self.used_default | (transforms != recorded)
        for transform in transforms:
            is_repeat = transform in pending
            ads.lacking.clear()
            done = ads.tried(transform, self.admitted & (rows | (not is_repeat)))
            if is_repeat:
                pending.remove(transform)
                self._commit_repeat(ads, done, as_recorded, as_recorded.tried(transform, self.admitted & rows))
            else:
                for name, codes in done.edits.items():
                    ads.commit(name, codes)
            places = np.where(self.used_default | (not is_repeat), done.outcome_of_row, UNTOUCHED)
            self._reject_by(places, [outcome.failure for outcome in done.outcomes])
            self.notes += list(dict.fromkeys(note for each in done.outcomes for note in each.skipped))[:_MAX_LISTED]
            self._note_unknown(transform.knob, ads.lacking - set(done.edits), done.outcomes, "and gets UNDEFINED there")

    def _commit_repeat(self, ads: QueueAds, done: Pass, as_recorded: QueueAds, before: Pass) -> None:
        """A transform that the jobs have been through acts again only where that cannot double its effect.

        That is on what follows from a default user's request, and on jobs to which a second pass does nothing.
        """
        is_idle = ~self.used_default
        for name, codes in before.edits.items():
            if not name.startswith(MACRO_PREFIX):
                is_idle &= (codes == UNTOUCHED) | (codes == as_recorded.codes(name))
        for name, codes in done.edits.items():
            is_fresh = (name == REQUEST_KEY) | (codes != before.edits.get(name, UNTOUCHED)) | (ads.codes(name) == UNSET)
            ads.commit(name, codes, name.startswith(MACRO_PREFIX) | is_idle | (self.used_default & is_fresh))
        for name, codes in before.edits.items():
            is_fresh = (name == REQUEST_KEY) | (as_recorded.codes(name) == UNSET)
            as_recorded.commit(name, codes, name.startswith(MACRO_PREFIX) | (self.used_default & is_fresh))

    def test(self, ads: QueueAds, rule: SubmitRequirement, rows: Array | bool) -> None:
        ads.lacking.clear()
        places, results = ads.each(self.admitted & rows, partial(rule.tried, known=ads.names()))
        self._reject_by(places, [each.objection if each.passes == FALSE else None for each in results])
        is_warned = np.array([*(bool(each.objection and each.passes != FALSE) for each in results), False])[places]
        if is_warned.any():
            self.notes.append(f"{rule.knob} only warns, and does so for {counted(is_warned.sum(), 'job')}.")
        self._note_unknown(rule.knob, ads.lacking, results, "so a clause that this leaves open is taken as true")

    def _reject_by(self, places: Array, reasons: list[str | None]) -> None:
        numbers = [len(self._reasons) + place if reason else 0 for place, reason in enumerate(reasons)]
        self._reasons += reasons
        self._reason_of_row = np.where(self.admitted, np.array([*numbers, 0])[places], self._reason_of_row)

    def _note_unknown(self, knob: str, lacking: set[str], results: Sequence[Effect | Admission], effect: str) -> None:
        assumed = {name for each in results for name in each.assumed}
        self.lacking |= lacking | assumed
        self.notes += assumption(knob, assumed)
        if lacking := lacking - assumed:
            self.notes.append(f"{knob} reads {first_few(sorted(lacking), _MAX_LISTED)}, which the jobs lack, {effect}.")


def _site_sizes(config: Config) -> dict[tuple[str, bool], Expr]:
    """The requests that condor_submit writes of its own accord, by name and by whether the job asked for one too."""
    plain, asking = submitted_ad(config, {}).ad, submitted_ad(config, _ASKED).ad
    forced = {(name, True): asking[name] for name in _ASKED if asking[name] != _ASKED[name]}
    # A table always has cores, and its forms have the default for memory. The stock disk needs the input files.
    has_disk = config.is_set("JOB_DEFAULT_REQUESTDISK", SUBMIT) and isinstance(plain.get("requestdisk"), Literal)
    names = ("requestgpus", "requestdisk") if has_disk else ("requestgpus",)
    return {(name, False): plain[name] for name in names if name in plain} | forced


def _without_additions(jobs: pd.DataFrame, earlier: Config, config: Config) -> pd.DataFrame:
    """Recorded jobs without what the baseline's condor_submit added, where the policy's adds something else."""
    same_release = earlier.release == config.release
    changes: dict[str, pd.Series] = {}
    vm_jobs = is_vm(jobs)
    for universe, rows in ((Universe(), ~vm_jobs), (Universe(UNIVERSES["vm"]), vm_jobs)):
        then, now = (
            [each.text(knob, SUBMIT) for knob in (append_knob(each, universe), *rank_knobs(each, universe))]
            for each in (earlier, config)
        )
        for column, undo, is_same in (
            ("requirements_expr", users_requirements, same_release and then[0] == now[0]),
            ("rank_expr", users_rank, then[1:] == now[1:]),
        ):
            if column in jobs and not is_same and rows.any():
                texts = changes.get(column, jobs[column])
                changes[column] = texts.mask(rows, _rewritten(texts, partial(undo, earlier, universe=universe)))
    now_added = {name.lower(): tree for name, tree in submit_attributes(config).items()}
    for name, tree in submit_attributes(earlier).items():
        if now_added.get(name.lower()) != tree:
            for suffix, added in (("", value_of(tree)), (EXPRESSION_SUFFIX, unparse(tree))):
                if (column := column_named(jobs, name + suffix)) in jobs and isinstance(added, int | float | str):
                    changes[column] = jobs[column].convert_dtypes().mask(jobs[column] == added)
    return jobs.assign(**changes) if changes else jobs


def _rewritten(texts: pd.Series, undo: Callable[[Expr], Expr | None]) -> pd.Series:
    trees = {text: undo(parse(text)) for text in texts.dropna().unique()}
    return texts.map({text: unparse(tree) for text, tree in trees.items() if tree and tree != TRUE})
