"""The schedd takes in one job: it rounds its size, transforms it, and tests the submit requirements."""

import re

from slotwise.classad.ad import as_tree
from slotwise.classad.evaluator import value_of
from slotwise.classad.tree import UNDEFINED_LITERAL, Attribute, Expr, Literal, nodes, terms
from slotwise.classad.unparser import unparse
from slotwise.errors import InputError, excerpt
from slotwise.policy.config import Config
from slotwise.rules.schedd.admission import read_submit_requirements
from slotwise.rules.schedd.transforms import MACRO_PREFIX, Transform, apply_transform, read_transforms
from slotwise.rules.submit.memory import rounded_by_schedd
from slotwise.rules.submit.submission import BUILT_IN, Source, Step, Submission

_AT_FIRST = {"JobStatus": 1, "NumJobStarts": 0, "ClusterId": 1, "ProcId": 0}
_MAX_LISTED_EDITS = 6


def take_in(config: Config, job: Submission, user: str | None) -> None:
    """Edit the job in place. What keeps it out of the queue goes into its `refusals`."""
    is_unnamed, user = user is None, user or "user"
    for name, value in (_AT_FIRST | {"Owner": user, "User": user}).items():
        job.assign(name, as_tree(value), BUILT_IN)
    if "acctgroup" in job.ad:
        job.ad.setdefault("acctgroupuser", Literal(user))
        job.ad.setdefault("accountinggroup", Literal(f"{job.value('AcctGroup')}.{job.value('AcctGroupUser')}"))
    _round_image_size(config, job)
    (transforms, ignored_transforms), (rules, ignored_rules) = read_transforms(config), read_submit_requirements(config)
    job.notes += ignored_transforms + ignored_rules
    if is_unnamed and _reads_owner(transforms, [rule.test for rule in rules]):
        job.notes.append(
            f"A rule reads the job's Owner, which is taken to be {excerpt(user)}. Name the user to change it."
        )
    for transform in transforms:
        _transform(config, job, transform)
    job.ad = {name: tree for name, tree in job.ad.items() if not name.startswith(MACRO_PREFIX)}
    for rule in rules:
        source, objection = Source(rule.knob, rule.place), rule.objection(job.ad)
        job.steps.append(Step("admit", f"{excerpt(unparse(rule.test))} is {'not ' if objection else ''}met.", source))
        if objection and objection[1]:
            advice = "Change the job, or name its user" if reads(rule.test, "owner", "user") else "Change the job"
            job.refusals.append(InputError(f"the schedd refuses the job: {objection[0]}", advice, rule.place))
        elif objection:
            job.warnings.append(f"{objection[0]}.")


def reads(tree: Expr, *names: str) -> bool:
    return any(isinstance(node, Attribute) and node.name.lower() in names for node in nodes(tree))


def _reads_owner(transforms: list[Transform], tests: list[Expr]) -> bool:
    texts = [text for transform in transforms for text in (unparse(transform.requirements), *transform.commands)]
    return any(re.search(r"\b(owner|user)\b", text, re.IGNORECASE) for text in [*texts, *map(unparse, tests)])


def _round_image_size(config: Config, job: Submission) -> None:
    raw = job.ad["imagesize_raw"] = job.ad["imagesize"]
    if isinstance(raw, Literal) and type(raw.value) is int:
        job.ad["imagesize"] = rounded = as_tree(value_of(rounded_by_schedd(config, "ImageSize", raw)))
        if rounded != raw and any(reads(tree, "imagesize") for tree in job.ad.values()):
            outcome = f"ImageSize is rounded up from {unparse(raw)} to {unparse(rounded)} KiB."
            job.steps.append(Step("queue", outcome, Source.knob(config, "SCHEDD_ROUND_ATTR_ImageSize")))


def _transform(config: Config, job: Submission, transform: Transform) -> None:
    source, before = Source(transform.knob, transform.place), dict(job.ad)
    if not transform.applies_to(job.ad):
        outcome = f"Passed over: {excerpt(unparse(transform.requirements))} does not hold."
        job.steps.append(Step("transform", outcome, source))
        return
    edits, skipped, failure = apply_transform(config, transform, job.ad)
    job.notes += skipped
    if failure:
        job.refusals.append(InputError(f"the schedd refuses the job: {failure}", "Mend the transform", transform.place))
    changes = []
    for name in dict.fromkeys(edit.name for edit in edits):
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
