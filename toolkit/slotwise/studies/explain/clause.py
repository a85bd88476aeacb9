"""A clause, as the analyzer prints it: what it reduces to, and which of HTCondor's own clauses it is."""

import math
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from slotwise.classad.evaluator import value_of
from slotwise.classad.tree import Apply, Attribute, Expr, Literal, nodes
from slotwise.classad.unparser import unparse
from slotwise.classad.values import UNDEFINED, Value
from slotwise.policy.policy import Policy
from slotwise.rules.submit.commands import submit
from slotwise.rules.submit.file import read_submit_file
from slotwise.rules.submit.submission import BUILT_IN, Source, Submission

_RELEASES = ("25.7", "25.14", "24.0", "7.8", "7.6", "7.4", "6.8")
"""One for each way in which condor_submit has written its clauses and its default request."""
_EXAMPLES = (
    "request_cpus = 2\nrequest_gpus = 1",
    "should_transfer_files = yes\nuniverse = java",
    "should_transfer_files = no",
    "universe = vm\nvm_type = kvm\nvm_memory = 2",
)
_OF_THE_JOB = {"imagesize", "diskusage", "jobvmmemory", "jobvmtype", "memoryusage", "submitarch", "submitopsys"}
_SWAPPED = {"*": "*", "+": "+", "==": "==", "=?=": "=?=", "=!=": "=!=", ">=": "<=", "<=": ">=", ">": "<", "<": ">"}


class Provenance(NamedTuple):
    written: Expr
    source: Source
    release: str | None
    """Set if the clause is not one that the policy's own release adds."""
    filled_in: dict[str, Expr]
    """The job's attributes for which the clause has something else."""
    may_be_own: bool = False
    """Whether a user might as well have written it, as with `Memory >= 2048`."""

    def __str__(self) -> str:
        if self.source.name.lower().lstrip("+") == "requirements":
            return f"It is the job's own, from {self.source}."
        adder = f"condor_submit of release {self.release}, though not of this one," if self.release else self.source
        fills = " and ".join(f"{name} = {unparse(tree)}" for name, tree in self.filled_in.items())
        sentences = [f"{adder} adds `{unparse(self.written)}`."]
        if fills:
            sentences.append(f"This is that clause with {fills}.")
        if self.may_be_own:
            sentences.append("The job's own Requirements could say the same.")
        return " ".join(sentences)


def origin_of(clause: Expr, job: Submission, policy: Policy, is_job_known: bool) -> Provenance | None:
    """The job's own clauses are searched first, then those of other kinds of job, then those of other releases."""
    if isinstance(clause, Literal):
        return None
    # Users write such clauses themselves, so the likeness to one of another release means nothing.
    is_plain = _is_plain(clause)
    releases = [policy.release] if is_plain else [policy.release, *_RELEASES]
    others = [(release, each) for release in releases for each in _examples(release)]
    requests = dict.fromkeys(
        each.ad["requestmemory"] for _, each in [(None, job), *others] if "requestmemory" in each.ad
    )
    for release, example in [(policy.release, job), *others]:
        for written, source in example.clauses().items():
            for filled_in, deferred in _matches(written, clause, list(requests)):
                ad = {name.lower(): tree for name, tree in filled_in.items()}
                if is_job_known and _has_other_requests(job, ad):
                    continue
                # A part that stays UNDEFINED reads an attribute that was worked out wherever it stood.
                results = ((value_of(part, ad), value) for part, value in deferred)
                if all(result is UNDEFINED or _is_near(result, value) for result, value in results):
                    elsewhere = None if release == policy.release else release
                    may_be_own = is_plain and bool(filled_in) and not is_job_known
                    return Provenance(written, source if example is job else BUILT_IN, elsewhere, filled_in, may_be_own)
    return None


def _is_plain(clause: Expr) -> bool:
    """Whether it only compares an attribute with a value."""
    return isinstance(clause, Apply) and {type(part) for part in clause.operands} == {Attribute, Literal}


def _has_other_requests(job: Submission, filled_in: dict[str, Expr]) -> bool:
    """Whether the job asks for a fixed amount where the clause has another."""
    pairs = ((job.ad.get(name), tree) for name, tree in filled_in.items() if name.startswith("request"))
    return any(isinstance(own, Literal) and own != tree for own, tree in pairs)


@cache
def _examples(release: str) -> list[Submission]:
    config = Policy(release).config
    return [submit(config, read_submit_file(text, config.release), 1) for text in _EXAMPLES]


_Match = tuple[dict[str, Expr], list[tuple[Expr, Value]]]
"""What stands for each of the job's attributes, and the parts that must work out to a value with those."""


def _matches(written: Expr, pasted: Expr, requests: list[Expr]) -> Iterator[_Match]:
    """The ways in which `pasted` is `written` with the job's attributes filled in, and perhaps worked out."""
    match written, pasted:
        case Attribute(name), Attribute(other) if name.lower() == other.lower():
            yield {}, []
        case Attribute(name), Literal() if _is_of_the_job(written):
            yield {name: pasted}, []
        case Attribute(name), _ if name.lower() == "requestmemory":
            for request in requests:
                yield from (({name: pasted} | fills, rest) for fills, rest in _matches(request, pasted, []))
        case Literal(value), Literal(other) if _is_near(value, other):
            yield {}, []
        case Apply(), Literal(value) if all(
            _is_of_the_job(node) for node in nodes(written) if isinstance(node, Attribute)
        ):
            yield {}, [(written, value)]
        case Apply(name, operands), Apply(other, parts) if len(operands) == len(parts):
            orders = [parts] * (name == other) + [parts[::-1]] * (_SWAPPED.get(name) == other)
            for order in orders:
                yield from _all_match(list(zip(operands, order, strict=True)), requests)


def _all_match(pairs: list[tuple[Expr, Expr]], requests: list[Expr]) -> Iterator[_Match]:
    ways: list[_Match] = [({}, [])]
    for written, pasted in pairs:
        found = list(_matches(written, pasted, requests))[:2] if ways else []
        ways = [
            (fills | more, deferred + also)
            for fills, deferred in ways
            for more, also in found
            if all(fills.get(name, tree) == tree for name, tree in more.items())
        ][:4]
    return iter(ways)


def _is_of_the_job(node: Expr) -> bool:
    if not isinstance(node, Attribute) or node.scope == "target":
        return False
    return node.scope == "my" or node.name.lower() in _OF_THE_JOB or node.name.lower().startswith("request")


def _is_near(value: Value, other: Value) -> bool:
    """The analyzer prints reals to 16 digits."""
    if isinstance(value, int | float) and isinstance(other, int | float):
        return math.isclose(value, other, rel_tol=1e-12)
    return value == other
