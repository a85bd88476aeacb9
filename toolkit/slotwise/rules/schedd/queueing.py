"""The queued ad: all that condor_submit and the schedd make of a new job.

Its values may be literals, a table's columns or a proof's symbols.
"""

import re
from collections.abc import Set

from slotwise.classad.ad import Ad, as_tree
from slotwise.classad.simplify import reduced
from slotwise.classad.tree import (
    FALSE,
    UNDEFINED_LITERAL,
    Expr,
    Literal,
    Variable,
    all_of,
    names_in_scope,
    terms,
)
from slotwise.classad.unparser import unparse
from slotwise.errors import InputError, excerpt
from slotwise.policy.config import Config
from slotwise.rules.schedd.admission import read_submit_requirements
from slotwise.rules.schedd.transforms import (
    ALIAS_PREFIX,
    MACRO_PREFIX,
    Transform,
    apply_transform,
    leave_open,
    open_attributes,
    read_transforms,
)
from slotwise.rules.submit.commands import submit
from slotwise.rules.submit.file import SubmitFile, read_submit_file, stated
from slotwise.rules.submit.memory import rounded_by_schedd, submit_attributes
from slotwise.rules.submit.submission import BUILT_IN, Source, Step, Submission

AT_FIRST = {"JobStatus": 1, "NumJobStarts": 0, "ClusterId": 1, "ProcId": 0}
_COMMANDS = {f"request{name}": f"request_{name}" for name in ("memory", "cpus", "disk")}
_OF_THE_PLATFORM = ("arch", "opsys", "filesystemdomain", "hasfiletransfer")
_MAX_LISTED_EDITS = 6


def queued_ad(
    config: Config, asked: Ad, file: SubmitFile | None = None, user: str | Expr | None = None, executable_kib: int = 100
) -> Submission:
    """A job as the schedd holds it. `asked` has attributes that its user gives it, on top of its submit file."""
    job = submitted_ad(config, asked, file, executable_kib)
    take_in(config, job, user)
    return job


def submitted_ad(config: Config, asked: Ad, file: SubmitFile | None = None, executable_kib: int = 100) -> Submission:
    """The first half: with the defaults, SUBMIT_ATTRS and appended clauses."""
    # A submit file is text, so a request stands in it as a name.
    lines = {command: ALIAS_PREFIX + name for name, command in _COMMANDS.items() if name in asked}
    plain = file or read_submit_file("universe = vanilla\nqueue", config.release)
    job = submit(config, plain.with_commands(lines), executable_kib)
    if file is None:
        _suit_every_platform(job)
    overruled = {name.lower() for name in submit_attributes(config, forced=True)} & {*_COMMANDS, "requestgpus"}
    job.ad |= {name: tree for name, tree in asked.items() if name not in overruled}
    job.is_whole = file is not None
    return job


def _suit_every_platform(job: Submission) -> None:
    """A job with no submit file stands for any that was built for the machine, as in a replay."""
    kept = [
        clause for clause, source in job.clauses().items() if source != BUILT_IN or not reads(clause, *_OF_THE_PLATFORM)
    ]
    job.ad["requirements"] = all_of(*kept)


def take_in(config: Config, job: Submission, user: str | Expr | None) -> None:
    """The second half, in place: transforms and submit requirements. What keeps the job out goes into `refusals`."""
    is_unnamed, names = user is None, _names_of(config, user or "user")
    for name, value in (AT_FIRST | names).items():
        job.assign(name, as_tree(value), BUILT_IN)
    job.unknown |= {"user"} - job.ad.keys()
    if "acctgroup" in job.ad:
        job.ad.setdefault("acctgroupuser", names["Owner"])
        job.ad.setdefault("accountinggroup", Literal(f"{job.value('AcctGroup')}.{job.value('AcctGroupUser')}"))
    _round_image_size(config, job)
    (transforms, ignored_transforms), (rules, ignored_rules) = read_transforms(config), read_submit_requirements(config)
    job.notes += ignored_transforms + ignored_rules
    if is_unnamed and _reads_owner(transforms, [rule.test for rule in rules]):
        job.notes.append(
            f"A rule reads the job's Owner, which is taken to be {excerpt('user')}. Name the user to change it."
        )
    leave_open(job.ad, job.unknown if job.is_whole else ())
    for transform in transforms:
        _transform(config, job, transform)
    for rule in rules:
        passes, objection, assumed = rule.tried(job.ad)
        outcome = f"{excerpt(unparse(rule.test))} is {'not ' if objection else 'taken as ' if assumed else ''}met."
        job.steps.append(Step("admit", outcome, Source(rule.knob, rule.place)))
        job.admitted = all_of(job.admitted, passes)
        job.notes += assumption(rule.knob, assumed)
        if passes == FALSE:
            advice = "Change the job, or name its user" if reads(rule.test, "owner", "user") else "Change the job"
            job.refusals.append(InputError(f"the schedd refuses the job: {objection}", advice, rule.place))
        elif objection:
            job.warnings.append(f"{objection}.")
    job.unknown |= open_attributes(job.ad)
    job.ad = {name: tree for name, tree in job.ad.items() if not name.startswith(MACRO_PREFIX)}


def _names_of(config: Config, user: str | Expr) -> dict[str, Expr]:
    """Owner, and User where the access point's domain is known, since that ends in it."""
    if not isinstance(user, str):
        return {"Owner": user, "User": user}
    owner, _, domain = user.partition("@")
    domain = domain or stated(config, "UID_DOMAIN") or ""
    if not domain or "$(" in domain:
        return {"Owner": Literal(owner)}
    return {"Owner": Literal(owner), "User": Literal(f"{owner}@{domain}")}


def assumption(knob: str, unknowable: Set[str]) -> list[str]:
    """The note, if any, on a transform or a submit requirement that consults what cannot be known."""
    effect = "What depends on it is left as it is" if "TRANSFORM" in knob else "A clause that needs it is taken as true"
    return (
        [f"{knob} reads {', '.join(sorted(unknowable))}, which Slotwise cannot know. {effect}."] if unknowable else []
    )


def reads(tree: Expr, *names: str) -> bool:
    return not names_in_scope([tree]).isdisjoint(names)


def _reads_owner(transforms: list[Transform], tests: list[Expr]) -> bool:
    texts = [text for transform in transforms for text in (unparse(transform.requirements), *transform.commands)]
    return any(re.search(r"\b(owner|user)\b", text, re.IGNORECASE) for text in [*texts, *map(unparse, tests)])


def _round_image_size(config: Config, job: Submission) -> None:
    raw = job.ad["imagesize_raw"] = job.ad["imagesize"]
    if isinstance(raw, Variable) or (isinstance(raw, Literal) and type(raw.value) is int):
        job.ad["imagesize"] = rounded = reduced(rounded_by_schedd(config, "ImageSize", raw), {})
        if rounded != raw and any(reads(tree, "imagesize") for tree in job.ad.values()):
            outcome = f"ImageSize is rounded up from {unparse(raw)} to {unparse(rounded)} KiB."
            job.steps.append(Step("queue", outcome, Source.knob(config, "SCHEDD_ROUND_ATTR_ImageSize")))


def _transform(config: Config, job: Submission, transform: Transform) -> None:
    source, before = Source(transform.knob, transform.place), dict(job.ad)
    applies, edited, skipped, failure, assumed = apply_transform(config, transform, job.ad)
    job.notes += skipped + assumption(transform.knob, assumed)
    if applies == FALSE:
        outcome = f"{excerpt(unparse(transform.requirements))} {'cannot be told' if assumed else 'does not hold'}"
        job.steps.append(Step("transform", f"Passed over: {outcome}.", source))
        return
    if failure:
        job.refusals.append(InputError(f"the schedd refuses the job: {failure}", "Mend the transform", transform.place))
    changes = []
    for name in dict.fromkeys(edited):
        old, new = before.get(name.lower()), job.ad.get(name.lower())
        if new is not None and new != old:
            job.assign(name, new, source)
        changes += [_change(name, old, new)] if new != old else []
    listed = "; ".join(changes[:_MAX_LISTED_EDITS]) + ("; and more" if len(changes) > _MAX_LISTED_EDITS else "")
    job.steps.append(Step("transform", f"{listed or 'It changes nothing'}.", source))


def _change(name: str, old: Expr | None, new: Expr | None) -> str:
    if new is None:
        return f"{name} is deleted"
    if old is not None and set(terms("&&", old)) < set(terms("&&", new)):
        gained = [clause for clause in terms("&&", new) if clause not in terms("&&", old)]
        return f"{name} gains {', '.join(excerpt(unparse(clause)) for clause in gained)}"
    was = "" if old in (None, UNDEFINED_LITERAL) else f", not {excerpt(unparse(old or UNDEFINED_LITERAL))}"
    return f"{name} is {excerpt(unparse(new))}{was}"
