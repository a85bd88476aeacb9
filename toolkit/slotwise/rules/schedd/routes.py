"""Job routes: how condor_job_router edits a job, as on a compute entrypoint. They are written as transforms are."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from slotwise.classad.parser import parse
from slotwise.classad.tree import Record, terms
from slotwise.classad.unparser import unparse
from slotwise.errors import InputError
from slotwise.policy.config import Config
from slotwise.rules.schedd.transforms import Transform, read_transform
from slotwise.rules.submit.memory import SCHEDD, names_in

_ENTRIES = "JOB_ROUTER_ENTRIES"
_UNIVERSE = re.compile(r"^\s*universe\s+(\w+)|\bTargetUniverse\s*=\s*(\d+)", re.IGNORECASE | re.MULTILINE)


class Route(NamedTuple):
    own: Transform | None
    """None stands for routes that the config does not give."""
    transforms: tuple[Transform, ...]
    """All that a job on this route passes, in order."""
    is_grid: bool
    """Whether its jobs go to another batch system. Then they are never matched to a machine."""


def read_routes(config: Config) -> tuple[list[Route], dict[str, InputError]]:
    """The routes, and by knob why the router passes over the others."""
    faults: dict[str, InputError] = {}

    def listed(names_knob: str, prefix: str) -> list[Transform]:
        transforms = []
        for knob in (prefix + name for name in names_in(config, names_knob, SCHEDD)):
            text = (config.raw(knob, SCHEDD) or "").strip()
            if not text and prefix == "JOB_ROUTER_ROUTE_" and _has_entries(config):
                continue  # The name is that of a route in JOB_ROUTER_ENTRIES.
            try:
                transforms.append(read_transform(config, knob, names_knob, config.release.reads_classad_routes))
            except InputError as error:
                faults[knob.upper() if text else names_knob] = error if text else error.within(knob, error.place)
        return transforms

    before = listed("JOB_ROUTER_PRE_ROUTE_TRANSFORM_NAMES", "JOB_ROUTER_TRANSFORM_")
    after = listed("JOB_ROUTER_POST_ROUTE_TRANSFORM_NAMES", "JOB_ROUTER_TRANSFORM_")
    routes = [
        Route(own, (*before, own, *after), _is_grid(config.raw(own.knob, SCHEDD) or ""))
        for own in listed("JOB_ROUTER_ROUTE_NAMES", "JOB_ROUTER_ROUTE_")
    ]
    try:
        for ad in _entries(config) if _has_entries(config) else ():
            own = read_transform(config, _ENTRIES, _ENTRIES, takes_classads=True, ad=ad)
            routes.append(Route(own, (own,), _is_grid(unparse(ad))))
    except InputError as error:
        faults[_ENTRIES] = error.within(_ENTRIES, config.place(_ENTRIES))
    if not routes and (before or after):
        routes.append(Route(None, (*before, *after), is_grid=True))
    return routes, faults


def old_route_knobs(config: Config) -> list[str]:
    """Those that are set of the knobs which hold routes as ClassAds."""
    knobs = (_ENTRIES, f"{_ENTRIES}_FILE", f"{_ENTRIES}_CMD")
    return [knob for knob in knobs if config.raw(knob, SCHEDD)]


def reads_old_route_knobs(config: Config) -> bool:
    """In their last releases, only on request."""
    is_asked_for = config.boolean("JOB_ROUTER_USE_DEPRECATED_ROUTER_ENTRIES")
    return config.release.version < (23, 5) or (config.release.reads_classad_routes and is_asked_for)


def _has_entries(config: Config) -> bool:
    return bool(old_route_knobs(config)) and reads_old_route_knobs(config)


def _entries(config: Config) -> Iterator[Record]:
    """Each ClassAd of JOB_ROUTER_ENTRIES, on top of those of JOB_ROUTER_DEFAULTS."""

    def ads_in(knob: str) -> list[Record]:
        text = re.sub(r"\]\s+\[", "], [", config.text(knob, SCHEDD) or "")
        return [each for each in terms("{}", parse(f"{{{text}}}", config.release.version)) if isinstance(each, Record)]

    defaults = {name.lower(): (name, tree) for ad in ads_in("JOB_ROUTER_DEFAULTS") for name, tree in ad.fields}
    for ad in ads_in(_ENTRIES):
        yield Record(tuple((defaults | {name.lower(): (name, tree) for name, tree in ad.fields}).values()))


def _is_grid(route: str) -> bool:
    """A job that is edited in place keeps its universe."""
    if re.search(r"\bEditJobInPlace\s*=\s*(?!\s|false\b)", route, re.IGNORECASE):
        return False
    found = _UNIVERSE.search(route)
    return not found or (found[1] or found[2]).lower() in ("grid", "9")
