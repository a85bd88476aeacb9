"""What job routes make of a request. Each is tried on jobs that come with a small request and with a large one."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from slotwise.classad.ad import as_tree
from slotwise.classad.evaluator import value_of
from slotwise.classad.tree import TRUE, Attribute, Expr, holds, nodes
from slotwise.classad.unparser import unparse
from slotwise.classad.values import Value
from slotwise.errors import excerpt
from slotwise.model.spelling import MACHINE_ATTRIBUTES
from slotwise.policy.config import Config
from slotwise.rules.schedd.routes import Route, old_route_knobs, read_routes, reads_old_route_knobs
from slotwise.rules.schedd.transforms import Transform, apply_transform
from slotwise.studies.check.finding import IN_MIB, WARNING, Finding, finding
from slotwise.studies.check.machines import TINY_MIB, UNIT_FACTOR
from slotwise.studies.check.site import Site

_SMALL_MIB, _LARGE_MIB = 1000, 8000
_TEST = re.compile(r"(if|elif|evalmacro)\b", re.IGNORECASE)
_PLAIN_JOB = {"owner": "user", "jobuniverse": 5, "clusterid": 1, "procid": 0, "requestcpus": 1, "imagesize": 100}


class _Routed(NamedTuple):
    ad: dict[str, Expr]
    setters: list[Transform]
    """Those that set the request."""
    troubles: list[tuple[Transform, str]]

    @property
    def request(self) -> Value:
        """With no machine at hand."""
        return value_of(Attribute("RequestMemory"), self.ad)


def routes(site: Site) -> Iterator[Finding]:
    config = site.policy.config
    found, faults = read_routes(config)
    for knob, error in faults.items():
        example = f"{error.cause[0].upper()}{error.cause[1:]}."
        yield finding(
            "unreadable", knob, error.place, "The job router ignores this route.", example, f"{error.next_step}."
        )
    for knob in [] if reads_old_route_knobs(config) else old_route_knobs(config):
        message = f"HTCondor {site.policy.release} does not read routes that are written as ClassAds."
        fix = "Rewrite each as JOB_ROUTER_ROUTE_<name>, and list it in JOB_ROUTER_ROUTE_NAMES."
        yield finding("not-in-release", knob, config.place(knob), message, "No job takes these routes.", fix)
    for route in found:
        yield from _on_plain_jobs(site, route)
        # A transform that passes over a plain job is tried as if it did not.
        for forced in route.transforms:
            routed = _routed(config, route, _SMALL_MIB, forced)
            yield from _troubles(routed)
            if route.is_grid:
                yield from _needs_a_machine(routed)
        for flag in _flags(route) if route.is_grid else ():
            yield from _needs_a_machine(_routed(config, route, _SMALL_MIB, flag=flag))


def _flags(route: Route) -> list[str]:
    """The words that an `if` may depend on. A job that sets one, such as WantWholeNode, takes the other arm."""
    tests = (line for each in route.transforms for line in each.commands if _TEST.match(line))
    return sorted({word.lower() for line in tests for word in re.findall(r"[A-Za-z_]\w*", line)} - _PLAIN_JOB.keys())


def _routed(config: Config, route: Route, request_mib: int, forced: Transform | None = None, flag: str = "") -> _Routed:
    job = _PLAIN_JOB | ({flag: True} if flag else {}) | {"requestmemory": request_mib}
    routed = _Routed({name: as_tree(value) for name, value in job.items()}, [], [])
    for transform in route.transforms:
        is_forced = transform is route.own or transform is forced
        effect = apply_transform(config, replace(transform, requirements=TRUE) if is_forced else transform, routed.ad)
        routed.troubles.extend((transform, each) for each in [*effect.skipped, effect.failure] if each)
        if "requestmemory" in map(str.lower, effect.edited):
            routed.setters.append(transform)
    return routed


def _on_plain_jobs(site: Site, route: Route) -> Iterator[Finding]:
    small, large = (_routed(site.policy.config, route, each) for each in (_SMALL_MIB, _LARGE_MIB))
    if not large.setters or _of_machine(large.ad):
        return
    setter, request = large.setters[-1], large.request
    outcome = f"A job that comes with {_LARGE_MIB:,} MiB and nothing else leaves with"
    if not isinstance(request, int | float):
        # A route that passes over our job is for jobs with more attributes.
        if setter is not route.own or value_of(holds(setter.requirements), large.ad):
            fix = "Give each attribute that a job may lack a fallback, as in `maxMemory ?: RequestMemory`."
            yield _at(setter, "can-be-undefined", "The routed job has no request.", f"{outcome} {request}.", fix)
    elif request <= TINY_MIB or request > UNIT_FACTOR * max(site.largest_slot_mib, _LARGE_MIB):
        yield _at(setter, "wrong-units", "RequestMemory is in MiB.", f"{outcome} {request:,}.", IN_MIB)
    elif request == small.request:
        example = f"{outcome} {request:,}, and so does one that comes with {_SMALL_MIB:,}."
        fix = (
            "If the job's own request should count, fall back on RequestMemory. A history shows only the request "
            "after routing."
        )
        yield _at(setter, "request-overwritten", "The route replaces whatever the job asked for.", example, fix)


def _needs_a_machine(routed: _Routed) -> Iterator[Finding]:
    names = _of_machine(routed.ad)
    if names and routed.setters and not isinstance(routed.request, int | float):
        message = (
            f"The request reads `{names[0]}`, but a job that is routed to a batch system is matched to no machine."
        )
        example = f"There {excerpt(unparse(routed.ad['requestmemory']), 100)} is {routed.request}, not its fallback."
        fix = f"Test with `{names[0]} =!= UNDEFINED`, and give a number for that case."
        yield _at(routed.setters[-1], "can-be-undefined", message, example, fix, WARNING)


def _of_machine(ad: dict[str, Expr]) -> list[str]:
    """The machine's attributes that the request reads, also by way of the job's others."""
    followed, found = ["requestmemory"], []
    for name in followed:
        for node in (each for each in nodes(ad[name]) if isinstance(each, Attribute)) if name in ad else ():
            key = node.name.lower()
            if node.scope == "target" or (key in MACHINE_ATTRIBUTES and key not in ad and not node.scope):
                found.append(unparse(node))
            elif key not in followed:
                followed.append(key)
    return found


def _troubles(routed: _Routed) -> Iterator[Finding]:
    for transform, sentence in routed.troubles:
        code, fix = ("wrong-units", IN_MIB) if "the unit in" in sentence else ("unreadable", "Mend the command.")
        yield _at(transform, code, "The job router cannot carry out a command.", f"{sentence.rstrip('.')}.", fix)


def _at(transform: Transform, code: str, message: str, example: str, fix: str, severity: str = "") -> Finding:
    return finding(code, transform.knob.upper(), transform.place, message, example, fix, severity)
