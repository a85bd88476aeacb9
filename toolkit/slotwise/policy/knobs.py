"""Each knob that Slotwise reads, described once. Defaults are from each release's param_info.in and shipped config."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from slotwise.policy.releases import OLDEST, Release


@dataclass(frozen=True)
class Knob:
    name: str
    daemon: str
    """The subsystem that reads it, which is also the prefix that overrides it: STARTD.MEMORY."""
    meaning: str
    defaults: Mapping[tuple[int, ...], str] = field(default_factory=dict)
    """By the version from which each holds, oldest first."""
    needs_restart: bool = False

    def default(self, release: Release) -> str | None:
        return next((text for since, text in reversed(list(self.defaults.items())) if release.version >= since), None)


_POST_RANK = "(RemoteOwner =?= UNDEFINED) * ({} - SlotID - 1.0e10*(Offline=?=True))"

_KNOBS = [
    Knob(
        "JOB_DEFAULT_REQUESTMEMORY",
        "SUBMIT",
        "MiB requested for a job whose user asked for nothing",
        {OLDEST: "ifthenelse(MemoryUsage =!= UNDEFINED,MemoryUsage,(ImageSize+1023)/1024)", (25, 2): "128"},
    ),
    Knob("SCHEDD_ROUND_ATTR_ImageSize", "SCHEDD", "How the schedd rounds ImageSize up", {OLDEST: "25%"}),
    Knob("SCHEDD_ROUND_ATTR_ResidentSetSize", "SCHEDD", "How the schedd rounds usage up", {OLDEST: "25%"}),
    Knob("MEMORY", "STARTD", "MiB that a machine advertises, in place of its RAM", needs_restart=True),
    Knob("RESERVED_MEMORY", "STARTD", "MiB taken off what a machine advertises", {OLDEST: "0"}, needs_restart=True),
    Knob(
        "NUM_CPUS", "STARTD", "Cores that a machine advertises", {OLDEST: "$(DETECTED_CPUS_LIMIT)"}, needs_restart=True
    ),
    Knob("NUM_SLOTS", "STARTD", "Equal slots, where no slot type has a count", needs_restart=True),
    Knob(
        "SLOT_TYPE_0_PARTITIONABLE",
        "STARTD",
        "Whether those slots are partitionable",
        {OLDEST: "false", (23, 0): "true"},
        needs_restart=True,
    ),
    Knob("SLOT_CONFIG_FAILURE_MODE", "STARTD", "What a startd does with slots that do not fit", needs_restart=True),
    Knob(
        "MODIFY_REQUEST_EXPR_REQUESTMEMORY",
        "STARTD",
        "MiB carved from a partitionable slot for a request",
        {
            OLDEST: "quantize(RequestMemory,{TotalSlotMemory / TotalSlotCpus / 4})",
            (7, 9, 2): "quantize(RequestMemory,{128})",
        },
    ),
    Knob("MODIFY_REQUEST_EXPR_REQUESTCPUS", "STARTD", "Cores carved likewise", {OLDEST: "quantize(RequestCpus,{1})"}),
    Knob(
        "MODIFY_REQUEST_EXPR_REQUESTDISK",
        "STARTD",
        "KiB of disk carved likewise",
        {OLDEST: "quantize(RequestDisk,{1024})", (25, 0): "quantize(RequestDisk,{Target.DiskQuantum?:1024})"},
    ),
    Knob(
        "MUST_MODIFY_REQUEST_EXPRS",
        "STARTD",
        "Refuse a job whose modified request does not fit, and do not try its raw request",
        {OLDEST: "false"},
    ),
    Knob("START", "STARTD", "Which jobs a slot accepts", {OLDEST: "True"}),
    Knob("STARTD_ATTRS", "STARTD", "Knobs that slots advertise as attributes"),
    Knob("PREEMPT", "STARTD", "When a running job is stopped", {OLDEST: "False"}),
    Knob("MAXJOBRETIREMENTTIME", "STARTD", "Seconds from its start for which such a job may go on", {OLDEST: "0"}),
    Knob("WANT_HOLD", "STARTD", "When a running job is stopped and held"),
    Knob("WANT_HOLD_SUBCODE", "STARTD", "The subcode of that hold; 102 lets retry_request_memory act"),
    Knob("SLOT_WEIGHT", "STARTD", "What a slot costs in fair share", {OLDEST: "Cpus"}),
    Knob("CLAIM_WORKLIFE", "STARTD", "Seconds for which a claim takes further jobs", {(8, 2): "1200"}),
    Knob(
        "CLAIM_PARTITIONABLE_LEFTOVERS",
        "STARTD",
        "Whether a match hands the rest of the slot to the same submitter",
        {OLDEST: "$(NEGOTIATOR_USE_SLOT_WEIGHTS)"},
    ),
    Knob("VM_MEMORY", "STARTD", "MiB for all of a machine's VMs together"),
    Knob("VM_MAX_NUMBER", "STARTD", "The most VMs on a machine; 0 is no limit"),
    Knob(
        "CGROUP_MEMORY_LIMIT_POLICY",
        "STARTER",
        "`hard` kills a job that passes its slot's memory",
        {(8, 2): "soft", (8, 8): "none", (23, 0): "hard"},
    ),
    Knob("BASE_CGROUP", "STARTER", "If it is empty, jobs get no cgroup and no limit", {(8, 6): "htcondor"}),
    Knob("CGROUP_HARD_MEMORY_LIMIT_EXPR", "STARTER", "The limit in MiB, when CGROUP_MEMORY_LIMIT_POLICY is `custom`"),
    Knob("NEGOTIATOR_INTERVAL", "NEGOTIATOR", "Seconds between negotiation cycles", {OLDEST: "60"}),
    Knob("NEGOTIATOR_CYCLE_DELAY", "NEGOTIATOR", "The shortest gap between cycles, in seconds; 20 if unset"),
    Knob("NEGOTIATOR_USE_SLOT_WEIGHTS", "NEGOTIATOR", "Whether SLOT_WEIGHT counts", {OLDEST: "true"}),
    Knob(
        "NEGOTIATOR_PRE_JOB_RANK",
        "NEGOTIATOR",
        "Which slot a job gets, ahead of the job's own rank",
        {
            OLDEST: "RemoteOwner =?= UNDEFINED",
            (8, 2): "(10000000 * My.Rank) + (1000000 * (RemoteOwner =?= UNDEFINED)) - (100000 * Cpus) - Memory",
        },
    ),
    Knob(
        "NEGOTIATOR_POST_JOB_RANK",
        "NEGOTIATOR",
        "Which slot a job gets, where the other ranks tie",
        {
            OLDEST: _POST_RANK.format("KFlops"),
            (8, 2): _POST_RANK.format("ifthenElse(isUndefined(KFlops), 1000, Kflops)"),
        },
    ),
    Knob("PRIORITY_HALFLIFE", "NEGOTIATOR", "Seconds in which past usage loses half its weight", {OLDEST: "86400"}),
]
KNOBS = {knob.name.upper(): knob for knob in _KNOBS}

_INSTALLER_NAMES = {"VMMEMORY": "VM_MEMORY", "VMMAXNUMBER": "VM_MAX_NUMBER"}
_SLOT_TYPE_KNOB = re.compile(r"(NUM_SLOTS_TYPE|SLOT_TYPE)_\d+")


def canonical(name: str) -> str:
    """A knob's name in upper case, and under HTCondor's name where the Windows installer has another."""
    return _INSTALLER_NAMES.get(name.upper(), name.upper())


def daemon_of(name: str) -> str:
    """The subsystem that reads a knob; TOOL, as for condor_config_val, if we do not know it."""
    if name in KNOBS:
        return KNOBS[name].daemon
    return "STARTD" if _SLOT_TYPE_KNOB.match(name) else "TOOL"


def default_of(name: str, release: Release) -> str | None:
    return KNOBS[name].default(release) if name in KNOBS else None
