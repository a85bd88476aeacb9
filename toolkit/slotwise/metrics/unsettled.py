"""The parts of a change whose effect a replay only assumes. What both sides assume alike is no part of it."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from slotwise.classad.parser import parse
from slotwise.classad.tree import terms
from slotwise.classad.unparser import unparse
from slotwise.errors import InputError, excerpt
from slotwise.figures import counted, listed
from slotwise.model.pool import Pool
from slotwise.model.spelling import meant_attribute, misspelt_knobs
from slotwise.model.stays import Stays
from slotwise.model.submitted import JOB_POLICY
from slotwise.policy.advertised import advertised_in, names_read
from slotwise.policy.config import Config
from slotwise.policy.knobs import ROLE_OF_DAEMON, bears_on, knob_named, readers_of, unprefixed
from slotwise.policy.policy import Policy
from slotwise.policy.roles import how_to_add, missing_roles
from slotwise.policy.statements import Scope
from slotwise.policy.unmodelled import Changes, Omitted, omissions, unmodelled_changes
from slotwise.rules.schedd.transforms import read_transforms
from slotwise.rules.submit.catalogue import COMMANDS
from slotwise.rules.submit.memory import submit_attributes
from slotwise.simulation.simulation import Simulation

NOT_MODELLED, TAKEN_AS_TRUE, UNDEFINED, NO_CONFIG = (
    "not modelled",
    "taken as true",
    "reads what the inputs lack",
    "today's value is assumed",
)
_WRITING_COMMAND = re.compile(r"\s*(?:(?:eval)?(?:set|default)|delete|(?:copy|rename)\s+\S+)\s+(\w+)", re.IGNORECASE)
_RETIREMENT_ATTRIBUTES = {"maxjobretirementtime", "jobmaxvacatetime", "killsigtimeout"}
_REPLAYED_ATTRIBUTES = {
    *("requestmemory", "requestcpus", "requestdisk", "requestgpus", "jobvmmemory", "imagesize", "diskusage", "rank"),
    *("allowedjobduration", "allowedexecuteduration", "acctgroup", "acctgroupuser", "concurrencylimits"),
    *_RETIREMENT_ATTRIBUTES,
    *map(str.lower, JOB_POLICY),
}
_UNREPLAYED_ATTRIBUTES = {
    entry.attribute.lower() for entry in COMMANDS.values() if entry.reason != COMMANDS["executable"].reason
} - _REPLAYED_ATTRIBUTES
"""Those that HTCondor acts on, unlike the name of the executable, and a replay does not."""
_LONGEST_LINE, _MOST_NAMED_LINES = 120, 3
_FEW_CORES = 0.05


class Unsettled(NamedTuple):
    knob: str
    """Empty for what is no assignment, such as a `use` line."""
    kind: str
    clause: str
    """For a verdict."""
    next_step: str
    """What would settle it."""

    def __str__(self) -> str:
        return f"{self.clause[0].upper()}{self.clause[1:]}. {self.next_step}."


def unsettled(today: Simulation, proposal: Simulation) -> list[Unsettled]:
    before, after = today.policy.under(proposal.policy.release), proposal.policy
    changes, misspelt = before.diff(after), misspelt_knobs(after)
    found = [_not_modelled(each, misspelt) for each in unmodelled_changes(before, after, changes)]
    found += [
        Unsettled(knob, NOT_MODELLED, clause, "Give the jobs as they were submitted, or try the change on a few jobs")
        for knob, clause in proposal.intake.unfollowed
        if (knob, clause) not in today.intake.unfollowed
    ]
    left_out = {each.knob for each in found}
    modelled = {name: texts for name, texts in changes.items() if name == unprefixed(name) and name not in left_out}
    found += _open_clauses(today, proposal, modelled)
    found += _unfollowed_attributes(before, after)
    found += _retirement(after, modelled)
    found += _preemption(before, after, modelled)
    knobs = [name for name in modelled if knob_named(name) and not after.config.is_mere_macro(name)]
    found += _without_config(before, knobs)
    found += _on_machines_without_config(today, after, knobs)
    found += _contradicted_slots(today.pool, proposal.pool, modelled)
    return list(dict.fromkeys(found))


def named(lines: Sequence[Unsettled]) -> str:
    """For a verdict. The cautions have them all."""
    clauses = list(dict.fromkeys(each.clause for each in lines))
    if len(clauses) > _MOST_NAMED_LINES:
        clauses[_MOST_NAMED_LINES:] = [f"and the cautions name {len(clauses) - _MOST_NAMED_LINES:,} more"]
    return "; ".join(clauses)


def not_the_whole_change(lines: Sequence[Unsettled]) -> str:
    return f"That is not the whole change: {named(lines)}."


def _not_modelled(omitted: Omitted, misspelt: dict[str, str]) -> Unsettled:
    line = excerpt(omitted.line, _LONGEST_LINE)
    if meant := misspelt.get(unprefixed(omitted.knob)):
        clause = f"HTCondor has no knob `{omitted.knob}`, and ignores that line"
        return Unsettled(omitted.knob, NOT_MODELLED, clause, f"You may have meant `{meant}`")
    next_step = "Try that line on a few machines, and compare the rest without it"
    return Unsettled(omitted.knob, NOT_MODELLED, f"{line} is not replayed: {omitted.reason}", next_step)


def _open_clauses(today: Simulation, proposal: Simulation, changes: Changes) -> Iterator[Unsettled]:
    """Each clause that comes or goes with the change, and that reads something which the inputs lack."""
    told: set[str] = set()
    for side, other, position in ((proposal, today, 1), (today, proposal, 0)):
        lacking, advertised = {name.lower() for name in side.lacking}, advertised_in(side.policy.config)
        # A template writes one test into several knobs, so clauses are gathered by what they lack.
        clauses_by_names: dict[tuple[str, ...], dict[str, str]] = {}
        for knob in (knob for knob in changes if knob_named(knob) or knob in advertised):
            own, others = (_clauses(knob, changes[knob][at]) for at in (position, 1 - position))
            for clause in (clause for clause in own if clause not in others):
                names = [name for name in names_read([clause], side.policy.config) if name.lower() in lacking]
                if not told.issuperset(map(str.lower, names)):
                    clauses_by_names.setdefault(tuple(names), {}).setdefault(knob, clause)
        for lacked, clauses in clauses_by_names.items():
            told.update(map(str.lower, lacked))
            yield from _open_clause(clauses, lacked, side is proposal)
        # Other machines, other jobs or another release can leave a clause open on one side alone.
        known = told | {name.lower() for name in other.taken_as_true}
        if names := sorted(name for name in side.taken_as_true if name.lower() not in known):
            whose = "the proposal" if side is proposal else "today's side"
            clause = f"a clause that reads {_quoted(names)} is taken as true for {whose} alone"
            yield Unsettled("", TAKEN_AS_TRUE, clause, _how_to_settle(names))


def _open_clause(clauses: dict[str, str], names: Sequence[str], is_new: bool) -> Iterator[Unsettled]:
    """`clauses` is by knob."""
    first, *others = sorted(clauses, key=lambda knob: len(clauses[knob]))
    subject = f"{excerpt(clauses[first], _LONGEST_LINE)} in {'' if is_new else 'the present '}`{first}`"
    if others:
        subject += f" (and its like in {_quoted(others)})"
    is_matching = bears_on(unprefixed(first), "match")
    effect = "is only taken as true" if is_matching else "cannot be worked out"
    sentence = f"{subject} {effect}, since the inputs do not give {_quoted(names)}"
    for knob in clauses:
        yield Unsettled(knob, TAKEN_AS_TRUE if is_matching else UNDEFINED, sentence, _how_to_settle(names))


def _how_to_settle(names: Sequence[str]) -> str:
    if meant := next(filter(None, map(meant_attribute, names)), None):
        return f"You may have meant `{meant}`: on a real pool a misspelt attribute is UNDEFINED"
    if attributes := [name for name in names if not name.endswith("()")]:
        return f"Check the spelling, or give machines or jobs that have {_quoted(attributes)}"
    return "Try it on a few machines"


def _quoted(names: Sequence[str]) -> str:
    return listed([f"`{name}`" for name in names])


def _clauses(knob: str, text: str | None) -> list[str]:
    """The parts that act each by itself: all must hold for a match, and any one sets off a rule."""
    operator = "&&" if bears_on(unprefixed(knob), "match") else "||"
    try:
        return [unparse(term) for term in terms(operator, parse(text))] if text else []
    except InputError:  # A transform has a command on each line.
        return (text or "").splitlines()


def _unfollowed_attributes(before: Policy, after: Policy) -> Iterator[Unsettled]:
    old, new = _written_into_jobs(before.config), _written_into_jobs(after.config)
    for knob, attribute, _ in [*(each for each in new if each not in old), *(each for each in old if each not in new)]:
        name = attribute.lower()
        if name in _UNREPLAYED_ATTRIBUTES or (name in _RETIREMENT_ATTRIBUTES and preempts_for_others(after)):
            clause = f"what `{knob}` does to the jobs' `{attribute}` is not replayed"
            yield Unsettled(knob, NOT_MODELLED, clause, "Try it on a few jobs, and compare the rest without it")


def _written_into_jobs(config: Config) -> list[tuple[str, str, object]]:
    """Each knob with an attribute that it writes, and all that decides the value."""
    found: list[tuple[str, str, object]] = [("SUBMIT_ATTRS", *each) for each in submit_attributes(config).items()]
    for transform in read_transforms(config)[0]:
        for command in filter(None, map(_WRITING_COMMAND.match, transform.commands)):
            decided_by = command.string, transform.requirements, transform.knobs_read
            found.append((transform.knob.upper(), command[1], decided_by))
    return found


def preempts_for_others(policy: Policy) -> bool:
    """Whether a job can lose its slot to one of a better rank or priority. A replay leaves that out."""
    return bool(preempting_knobs(policy))


def preempting_knobs(policy: Policy) -> list[str]:
    if not policy.config.boolean("NEGOTIATOR_CONSIDER_PREEMPTION"):
        return []
    knobs = (unprefixed(each.knob) for each in omissions(policy))
    return [
        knob for knob in dict.fromkeys(knobs) if re.fullmatch(r"(SLOT_TYPE_\d+_)?RANK|PREEMPTION_REQUIREMENTS", knob)
    ]


def _contradicted_slots(today: Pool, proposal: Pool, changes: Changes) -> Iterator[Unsettled]:
    """What a change does to slots, or to how they are carved, depends on the slots that are really there."""
    hosts = today.machines
    names = hosts["machine"][hosts["has_config"] & (hosts["unlike_ads"] != "")]
    if names.empty:
        return
    if not any(knob.startswith(("MODIFY_REQUEST_EXPR_", "CONSUMPTION_")) for knob in changes):
        before, after = today.shapes_by_machine(), proposal.shapes_by_machine()
        names = names[[before.get(name) != after.get(name) for name in names]]
    if len(names):
        clause = (
            f"today's slots are assumed on {counted(len(names), 'machine')}, such as {names.iloc[0]}, "
            "whose slot ads contradict the config"
        )
        yield Unsettled("", NO_CONFIG, clause, "Give the config that those machines run")


def _preemption(today: Policy, proposal: Policy, changes: Changes) -> Iterator[Unsettled]:
    knob = "NEGOTIATOR_CONSIDER_PREEMPTION"
    if knob in changes and preempts_for_others(today) != preempts_for_others(proposal):
        clause = f"`{knob}` switches preemption by rank or priority, which is not replayed"
        yield Unsettled(knob, NOT_MODELLED, clause, "Compare the rest without it")


def _retirement(proposal: Policy, changes: Changes) -> Iterator[Unsettled]:
    for knob in ("MAXJOBRETIREMENTTIME", "MACHINEMAXVACATETIME"):
        if knob in changes and preempts_for_others(proposal):
            clause = f"`{knob}` also governs preemption by rank or priority, which is not replayed"
            yield Unsettled(knob, NOT_MODELLED, clause, "Try it on a few machines, and compare the rest without it")


def _without_config(today: Policy, knobs: list[str]) -> Iterator[Unsettled]:
    for role in missing_roles(today):
        for knob in (knob for knob in knobs if role in map(ROLE_OF_DAEMON.get, readers_of(knob))):
            clause = f"today's `{knob}` is assumed, since the config of {Scope(role)} was not given"
            yield Unsettled(knob, NO_CONFIG, clause, how_to_add(role, today))


def _on_machines_without_config(simulation: Simulation, proposal: Policy, knobs: list[str]) -> Iterator[Unsettled]:
    """A few machines that gave no answer, or many that each stayed briefly, do not decide a verdict."""
    today, pool, jobs = simulation.policy, simulation.pool, simulation.intake.jobs
    hosts = pool.machines[~pool.machines["has_config"]]
    if not today.execute_classes or hosts.empty:
        return
    stays_s = Stays.of(pool).seconds(jobs["submit_s"].min(), (jobs["submit_s"] + jobs["runtime_s"]).max() + 1)
    core_s = pool.machines["total_cpus"] * stays_s
    if core_s[hosts.index].sum() <= _FEW_CORES * core_s.sum():
        return
    names = zip(hosts["machine"], pool.config_names[hosts.index], strict=True)
    kinds = {proposal.classes_of(each) for each in names}
    sides = [(today.config.on({}, classes), proposal.config.on({}, classes)) for classes in kinds]
    for knob in (knob for knob in knobs if "execute" in map(ROLE_OF_DAEMON.get, readers_of(knob))):
        if any(before.description(knob) != after.description(knob) for before, after in sides):
            machines = f"{counted(len(hosts), 'machine')}, such as {hosts['machine'].iloc[0]}"
            clause = f"today's `{knob}` is assumed on {machines}, whose config was not given"
            yield Unsettled(knob, NO_CONFIG, clause, how_to_add("execute", today))
