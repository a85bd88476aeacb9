"""Each step of a job's way in a sentence, with the knob or command behind it."""

from collections.abc import Mapping

from slotwise.classad.simplify import reduced
from slotwise.classad.tree import Apply, Attribute, Expr, Literal, variables
from slotwise.classad.unparser import unparse
from slotwise.classad.values import Value, literal_text
from slotwise.errors import excerpt
from slotwise.figures import counted
from slotwise.model.empty_pool import Clause, Trial
from slotwise.policy.config import Config
from slotwise.rules import attributes as var
from slotwise.rules.carving import retested
from slotwise.rules.startd import MODIFY_MEMORY
from slotwise.rules.submit.file import SubmitFile
from slotwise.rules.submit.submission import BUILT_IN, Source, Step, Submission
from slotwise.studies.explain.fate import ladder_of
from slotwise.studies.explain.limit import Limit

_CLAUSE_CHARACTERS = 200
_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=", "=?=", "=!=")


def mib(value: Value) -> str:
    return f"{value:,} MiB" if type(value) in (int, float) else literal_text(value)  # type: ignore[arg-type]


def quoted(tree: Expr) -> str:
    return excerpt(unparse(tree), _CLAUSE_CHARACTERS)


def submit_steps(job: Submission, file: SubmitFile) -> list[Step]:
    """What condor_submit did, to be asked before the schedd has the job."""
    steps = [_request_step(job, file)]
    if job.retries:
        sizes = str(ladder_of(job)) or excerpt(job.retries)
        steps.append(Step("retry", f"After a hold for memory it asks for {sizes}.", job.retry_source))
    by_source: dict[Source, list[Expr]] = {}
    for clause, source in job.clauses().items():
        by_source.setdefault(source, []).append(clause)
    for source, clauses in by_source.items():
        listed = ", ".join(map(quoted, clauses))
        is_own = source.name.lower().lstrip("+") == "requirements"
        steps.append(Step("requirements", f"{'The job demands' if is_own else 'Appended:'} {listed}.", source))
    return steps


def _request_step(job: Submission, file: SubmitFile) -> Step:
    tree, source = job.ad.get("requestmemory"), job.sources.get("requestmemory", BUILT_IN)
    if tree is None:
        return Step("request", "The job has no RequestMemory.", source)
    value = job.value("RequestMemory")
    size = mib(value) if isinstance(tree, Literal) else quoted(tree)
    size += (
        f", which is {mib(value)} at first" if isinstance(value, int | float) and not isinstance(tree, Literal) else ""
    )
    if source.name.lower().replace("+", "my.") in {*file.lines, *file.live}:
        return Step("request", f"The job asks for {size}.", source)
    return Step("default", f"The job asks for nothing, and gets {size}.", source)


class OnMachine:
    """The steps on one slot. `config` is that of its machine."""

    def __init__(self, config: Config, trial: Trial, slot_type: int) -> None:
        self.config, self.trial, self._slot_type = config, trial, slot_type
        self.pairing, self.startd = trial.pairing, trial.pairing.form.startd

    def steps(self, limit: Limit | None) -> list[Step]:
        """The last one says why the job does not start, if it does not."""
        if self.trial.failed:
            return [self._mismatch(clause) for clause in self.trial.failed]
        kind = "partitionable" if self.startd.partitionable else "static"
        sizes = f"{counted(self.trial.known[var.CPUS], 'core')} and {mib(self.trial.known[var.MEMORY])}"  # type: ignore[arg-type]
        match = Step("match", f"It matches a {kind} slot of {sizes}.", self._knob("START"))
        return [match, self._refusal()] if limit is None else [match, self._slot(), self._limit(limit)]

    def _knob(self, name: str) -> Source:
        specific = f"SLOT_TYPE_{self._slot_type}_{name}"
        return Source.knob(self.config, specific if self.config.text(specific) else name)

    def _mismatch(self, clause: Clause) -> Step:
        source = self._knob(clause.source.name) if clause.is_slots else clause.source
        return Step("match", self._failure(clause.written, clause.bound), source)

    def _failure(self, written: Expr, bound: Expr) -> str:
        value = self.trial.value(bound)
        shown = "no truth" if isinstance(value, list | Mapping) else literal_text(value)
        outcome = f"{quoted(written)} is {shown}"
        if isinstance(bound, Apply) and bound.name in _COMPARISONS:
            known = {variable: self.trial.value(variable) for variable in variables(bound)}
            outcome += f": {quoted(Apply(bound.name, tuple(reduced(part, known) for part in bound.operands)))}"
        return f"{outcome}."

    def _slot(self) -> Step:
        size, request = self.trial.carved[var.MEMORY], self.trial.value(self.pairing.request)
        if not self.startd.partitionable:
            knobs = (f"SLOT_TYPE_{self._slot_type}", "NUM_SLOTS", "MEMORY")
            knob = next((knob for knob in knobs if self.config.text(knob)), "NUM_SLOTS")
            return Step("slot", f"It gets the whole slot: {mib(size)}.", Source.knob(self.config, knob))
        if self.startd.consumption:
            return Step("slot", f"The consumption policy carves {mib(size)}.", self._knob("CONSUMPTION_MEMORY"))
        wanted = self.trial.value(self.pairing.bound(self.startd.modify[-1]))
        if size != int(request):  # type: ignore[arg-type]
            outcome = f"{quoted(self.startd.modify[-1])} makes {mib(size)} of {mib(request)}."
        elif isinstance(wanted, int | float) and wanted // 1 != size:
            outcome = f"{quoted(self.startd.modify[-1])} gives {mib(wanted)}, but the startd drops that"
            outcome += f" and carves {mib(size)}, as asked."
        else:
            outcome = f"It carves {mib(size)}, as asked."
        return Step("slot", outcome, self._knob(MODIFY_MEMORY))

    def _refusal(self) -> Step:
        if not self.trial.holds(self.pairing.is_carved):
            wanted = mib(self.trial.value(self.pairing.bound(self.startd.modify[-1])))
            outcome = f"The modified requests, with {wanted}, do not fit, and the startd refuses the claim each time."
            return Step("slot", outcome, self._knob("MUST_MODIFY_REQUEST_EXPRS"))
        for resource in (var.MEMORY, var.CPUS, var.DISK):
            size, request = (
                self.trial.carved[resource],
                self.trial.value(self.pairing.bound(Attribute(f"Request{resource.name}", "my"))),
            )
            stem = "CONSUMPTION_" if self.startd.consumption else "MODIFY_REQUEST_EXPR_REQUEST"
            knob = self._knob(stem + resource.name.upper())
            if isinstance(size, int) and isinstance(request, int | float):
                if size > self.trial.known[resource]:  # type: ignore[operator]
                    return Step("slot", f"The claim takes {size:,} of {resource.name}, more than the slot has.", knob)
                if size < request and not self.startd.consumption:
                    outcome = f"The slot is carved with {resource.name} = {size:,} for a request of {request:,}"
                    return Step("slot", f"{outcome}, and then refuses the job each time.", knob)
        pairing = self.pairing
        for clause, bound in retested(
            pairing.form, pairing.queued, pairing.job_form.requirements, pairing.carving
        ).items():
            if not self.trial.holds(bound):
                outcome = f"On the slot that is carved for the job, {self._failure(clause, bound)}"
                outcome += " Before 9.8 the startd then refuses the job, each time."
                return Step("slot", outcome, pairing.job.clauses().get(clause, BUILT_IN))
        return Step("slot", "The slot that is carved for the job refuses it each time.", self._knob("START"))

    def _limit(self, limit: Limit) -> Step:
        source = self._knob(limit.source.name) if limit.is_slots else limit.source
        if limit.peak_mib is None:
            return Step("limit", "Nothing limits its memory.", source)
        fate = limit.fate
        if self.pairing.job.retries:
            fate = "stopped and retried" if limit.may_retry else f"{fate}, with no retry"
        return Step("limit", f"Above {mib(limit.peak_mib)} it is {fate}.", source)
