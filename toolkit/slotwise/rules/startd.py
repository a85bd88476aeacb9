"""The knobs that govern one type of slot, as syntax trees."""

import re
from dataclasses import dataclass, replace
from functools import partial

from slotwise.classad.parser import parse
from slotwise.classad.tree import FALSE, TRUE, UNDEFINED_LITERAL, Attribute, Expr, Literal, apply, if_then_else
from slotwise.errors import InputError
from slotwise.policy.config import Config
from slotwise.policy.releases import Release
from slotwise.rules.slot_clauses import with_clauses
from slotwise.rules.submit.memory import names_in

MODIFY_MEMORY = "MODIFY_REQUEST_EXPR_REQUESTMEMORY"
MODIFIED_REQUESTS = ("RequestCpus", "RequestDisk", "RequestMemory")
"""In the order in which the startd edits them."""

EVICTION_KNOBS = (
    *("PREEMPT", "PREEMPT_VANILLA", "WANT_SUSPEND", "WANT_SUSPEND_VANILLA", "SUSPEND", "SUSPEND_VANILLA"),
    *("WANT_HOLD", "WANT_HOLD_SUBCODE", "MAXJOBRETIREMENTTIME", "MACHINEMAXVACATETIME"),
)
"""What settles whether, when and how the startd stops a job. It loads no PREEMPT_VM unless STARTD_ATTRS names it."""
_READ_OF_JOBS = ("MaxJobRetirementTime", "JobMaxVacateTime", "KillSigTimeout", "WantDocker", "JobUniverse")

NO_VM_LIMIT = 10_000
"""What a startd advertises as VM_AvailNum when VM_MAX_NUMBER sets no limit."""


@dataclass(frozen=True)
class Startd:
    release: Release
    partitionable: bool
    advertised: tuple[tuple[str, Expr], ...]
    """Attributes from the config, by lower-case name."""
    start: Expr
    modify: tuple[Expr, ...]
    must_modify: bool
    consumption: tuple[Expr, ...]
    """For each of MODIFIED_REQUESTS, if the slot has a consumption policy; else empty."""
    usage_metric: Expr
    weight: Expr
    cgroup_limit_mib: Expr
    eviction_policy: tuple[tuple[str, Expr], ...]
    """Those of EVICTION_KNOBS that are set, by lower-case name. They are attributes of the slot."""
    claim_worklife_s: int
    offers_leftovers: bool
    vm_memory_mib: int
    vm_max_number: int
    ignored: tuple[str, ...]
    """Knobs that the startd drops without a word, and why."""

    def trees(self) -> list[Expr]:
        limits = [self.cgroup_limit_mib, *dict(self.eviction_policy).values(), *map(Attribute, _READ_OF_JOBS)]
        sizes = [*self.modify, *self.consumption, self.usage_metric]
        return [*dict(self.advertised).values(), self.start, *sizes, self.weight, *limits]

    @property
    def may_preempt(self) -> bool:
        rules = (*self.eviction_policy, *self.advertised)
        return any(name in ("preempt", "preempt_vanilla", "preempt_vm") and rule != FALSE for name, rule in rules)

    @property
    def vacate_s(self) -> Expr:
        return dict(self.eviction_policy).get("machinemaxvacatetime", UNDEFINED_LITERAL)


def read_startd(config: Config, slot_type: int, partitionable: bool) -> Startd:
    """`config` is on a machine. What most often reads its hardware is read apart, so that machines share the rest."""
    start, advertised = config.read_once(_start, slot_type), config.read_once(_advertised, slot_type)
    return replace(config.read_once(_other_knobs, slot_type, partitionable), start=start, advertised=advertised)


def _own(config: Config, slot_type: int, knob: str) -> str:
    specific = f"SLOT_TYPE_{slot_type}_{knob}"
    return specific if config.text(specific, "STARTD") else knob


def _own_tree(config: Config, slot_type: int, knob: str, if_unset: Expr = UNDEFINED_LITERAL) -> Expr:
    return config.tree(_own(config, slot_type, knob), "STARTD") or if_unset


def _start(config: Config, slot_type: int) -> Expr:
    return with_clauses(config, slot_type, _own_tree(config, slot_type, "START", TRUE))


def _advertised(config: Config, slot_type: int) -> tuple[tuple[str, Expr], ...]:
    names = _listed(config, "STARTD_ATTRS", "STARTD_EXPRS", f"SLOT_TYPE_{slot_type}_STARTD_ATTRS")
    are_set = (name for name in names if config.text(_own(config, slot_type, name), "STARTD"))
    advertised = {name.lower(): _own_tree(config, slot_type, name) for name in are_set}
    return tuple((_of_the_hypervisor(config) | _with_single_slots(config, names, advertised)).items())


def _other_knobs(config: Config, slot_type: int, partitionable: bool) -> Startd:
    own, tree = partial(_own, config, slot_type), partial(_own_tree, config, slot_type)
    modify, ignored = [], []
    for request in MODIFIED_REQUESTS:
        knob = own(f"MODIFY_REQUEST_EXPR_{request.upper()}")
        text = config.text(knob)
        try:
            modify.append(parse(text or "undefined"))
        except InputError as error:
            modify.append(UNDEFINED_LITERAL)
            ignored.append(f"HTCondor silently ignores {knob}, and so does this result: {error}")
    consumes = partitionable and config.boolean(own("CONSUMPTION_POLICY"))
    consumption = (tree(f"CONSUMPTION_{request.removeprefix('Request').upper()}") for request in MODIFIED_REQUESTS)
    eviction = {knob.lower(): tree(knob) for knob in EVICTION_KNOBS}
    return Startd(
        release=config.release,
        partitionable=partitionable,
        advertised=(),
        start=TRUE,
        modify=tuple(modify),
        must_modify=config.boolean("MUST_MODIFY_REQUEST_EXPRS"),
        consumption=tuple(consumption) if consumes else (),
        usage_metric=config.tree("MEMORY_USAGE_METRIC") or UNDEFINED_LITERAL,
        weight=tree("SLOT_WEIGHT", parse("Cpus")) if config.boolean("NEGOTIATOR_USE_SLOT_WEIGHTS") else parse("1"),
        cgroup_limit_mib=_cgroup_limit(config),
        eviction_policy=tuple((name, value) for name, value in eviction.items() if value != UNDEFINED_LITERAL),
        claim_worklife_s=config.integer("CLAIM_WORKLIFE", -1),
        offers_leftovers=config.boolean("CLAIM_PARTITIONABLE_LEFTOVERS"),
        vm_memory_mib=max(config.integer("VM_MEMORY"), 0),
        vm_max_number=max(config.integer("VM_MAX_NUMBER"), 0) or NO_VM_LIMIT,
        ignored=tuple(ignored),
    )


def _of_the_hypervisor(config: Config) -> dict[str, Expr]:
    """What a machine that runs VMs advertises of them. Networking stays off unless its type is given too."""
    if not (config.text("VM_TYPE", "STARTD") or config.text("VM_MEMORY")):
        return {}
    vm_type, networks = ((config.text(knob, "STARTD") or "").strip('" ') for knob in ("VM_TYPE", "VM_NETWORKING_TYPE"))
    has_network = bool(networks) and config.boolean("VM_NETWORKING")
    ad: dict[str, Expr] = {"vm_networking": Literal(has_network)}
    ad["vm_networking_types"] = Literal(networks.lower()) if has_network else UNDEFINED_LITERAL
    return ad | ({"vm_type": Literal(vm_type.lower())} if vm_type else {})


def _listed(config: Config, *knobs: str) -> list[str]:
    return [name for knob in knobs for name in names_in(config, knob, "STARTD")]


def _with_single_slots(config: Config, names: list[str], advertised: dict[str, Expr]) -> dict[str, Expr]:
    """SLOT2_X gives slot 2 its own value of an advertised X, and SLOT2_STARTD_ATTRS its own attributes."""
    found = (re.match(r"(?:STARTD\.)?SLOT([1-9][0-9]{0,3})_", name) for name in config.settings)
    advertised = dict(advertised)
    for number in sorted({int(each[1]) for each in found if each}):
        is_it = apply("==", Attribute("SlotID", "my"), Literal(number))
        for name in dict.fromkeys([*names, *_listed(config, f"SLOT{number}_STARTD_ATTRS")]):
            value = config.tree(f"SLOT{number}_{name}", "STARTD")
            if value := value or (None if name in names else config.tree(name, "STARTD")):
                advertised[name.lower()] = if_then_else(is_it, value, advertised.get(name.lower(), UNDEFINED_LITERAL))
    return advertised


def _cgroup_limit(config: Config) -> Expr:
    if not (config.release.has_cgroup_limits and config.text("BASE_CGROUP")):
        return UNDEFINED_LITERAL
    policy = config.choice("CGROUP_MEMORY_LIMIT_POLICY")
    if policy == "custom":
        return config.tree("CGROUP_HARD_MEMORY_LIMIT_EXPR") or UNDEFINED_LITERAL
    return parse("MY.Memory") if policy == "hard" else UNDEFINED_LITERAL
