"""What machines advertise: their memory, their slots and their budget for VMs."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from slotwise.classad.binding import bind
from slotwise.classad.evaluator import value_of
from slotwise.classad.tree import Expr, terms, variables
from slotwise.classad.values import as_truth
from slotwise.errors import InputError, excerpt
from slotwise.policy.config import Config
from slotwise.policy.macro_functions import number_in
from slotwise.policy.policy import host_facts
from slotwise.policy.unmodelled import flaws
from slotwise.rules.slot_types import arithmetic_in, run_together
from slotwise.rules.vm_formulas import as_meant, for_all_cores, is_per_core
from slotwise.studies.check import remedies
from slotwise.studies.check.finding import IN_MIB, WARNING, Finding, Untried, finding
from slotwise.studies.check.site import Site, found_in, macros_behind
from slotwise.studies.check.values import other_hosts_hardware

STARTS_NOTHING = "starts-nothing"
TINY_MIB = 64
"""A size up to this was meant as GB."""
UNIT_FACTOR = 100


def machines(site: Site) -> Iterator[Finding | Untried]:
    for row in site.rows:
        if config := site.configs.get(row["name"]):
            yield from _slot_types(config)
            try:
                yield from _memory(site, row, config)
                yield from _vm_budget(row, config)
            except InputError:  # It is among the site's faults.
                continue
    if site.configs and is_per_core(site.policy, "VM_MEMORY"):
        config = site.any_config
        meant = as_meant(config.raw("VM_MEMORY") or "")
        few, many = (
            site.policy.updated(VM_MEMORY=meant)
            .resolved(host_facts({"cpus": cpus, "ram_mib": 16384}))
            .integer("VM_MEMORY")
            for cpus in (2, 8)
        )
        example = f"With 16,384 MiB, all VMs together get {few:,} MiB on 2 cores, and {many:,} on 8."
        message = "VM_MEMORY is one budget for all of a machine's VMs, but this formula divides it by the cores."
        budget = for_all_cores(meant)
        found = found_in(config, "VM_MEMORY", "vm-memory-per-core", message, example, f"Write `VM_MEMORY = {budget}`.")
        instead = replace(found, fix="Write one budget for the whole machine, with no division by its cores.")
        yield Untried(found, remedies.setting("VM_MEMORY", budget), instead)
    yield from _layouts(site)
    if site.kinds and all(_is_closed(kind.startd.start) for kind in site.kinds):
        kind = site.kinds[0]
        example = f"START is {excerpt(kind.config.description('START'))}, so no job starts on any machine."
        fix = "Set it to true on the machines that should run jobs."
        yield found_in(kind.config, "START", STARTS_NOTHING, "The pool takes no job.", example, fix)


def _is_closed(start: Expr) -> bool:
    """Whether a clause that reads nothing fails."""
    fixed = (clause for clause in terms("&&", bind(start, {}, {})) if not variables(clause))
    return any(as_truth(value_of(clause)) is not True for clause in fixed)


def _memory(site: Site, row: dict[str, Any], config: Config) -> Iterator[Finding]:
    name, ram_mib, reserved_mib = row["name"], int(row["ram_mib"]), config.integer("RESERVED_MEMORY")
    memory_mib = config.integer("MEMORY") or ram_mib
    example = f"{name} has {ram_mib:,} MiB, and advertises {memory_mib - reserved_mib:,}."
    if 0 < reserved_mib < TINY_MIB or reserved_mib > UNIT_FACTOR * ram_mib:
        yield found_in(
            config,
            "RESERVED_MEMORY",
            "wrong-units",
            f"RESERVED_MEMORY is in MiB, so this line reserves {reserved_mib:,} MiB.",
            example,
            IN_MIB,
            severity=WARNING,
        )
    if not ram_mib / UNIT_FACTOR < memory_mib < ram_mib * UNIT_FACTOR:
        yield found_in(
            config, "MEMORY", "wrong-units", "MEMORY is in MiB, and this value is far from the RAM.", example, IN_MIB
        )
    elif memory_mib - reserved_mib > ram_mib:
        # A factor scales with the RAM. A rounding or a fixed figure does not.
        large_mib = 1000 * ram_mib
        large = site.policy.resolved({**config.facts, "DETECTED_MEMORY": str(large_mib)})
        is_factor = (number_in(large.text("MEMORY") or "0") or 0) > 1.01 * large_mib or re.search(
            r"\d\.\d+ *\*|\* *\d\.\d+", config.raw("MEMORY") or ""
        )
        if is_factor:
            message = "Machines advertise more memory than they have."
            yield found_in(
                config,
                "MEMORY",
                "overcommit",
                message,
                example,
                "If that is meant, see what it risks: `slotwise risk`.",
            )
        else:
            knob = "MEMORY" if memory_mib > ram_mib else "RESERVED_MEMORY"
            fix = _fix_for_excess(config, knob, memory_mib - reserved_mib - ram_mib)
            yield found_in(
                config, knob, "memory-not-there", "Machines advertise memory that they do not have.", example, fix
            )


def _fix_for_excess(config: Config, knob: str, excess_mib: int) -> str:
    if knob == "RESERVED_MEMORY":
        return "Reserve 0 or more: a negative reserve adds memory."
    if "DETECTED_MEMORY" not in macros_behind(config, knob):
        return "Derive it from $(DETECTED_MEMORY), or from a container's limit."
    if re.fullmatch(r"\s*quantize\s*\(.*\)\s*", config.text(knob) or "", re.IGNORECASE):
        return "quantize rounds up. To round down, write `$(DETECTED_MEMORY) / STEP * STEP`."
    return (
        f"The formula adds {excess_mib:,} MiB to the RAM. If you mean to overcommit, see what it risks: "
        "`slotwise risk`. If not, write `MEMORY = $(DETECTED_MEMORY)`."
    )


def _vm_budget(row: dict[str, Any], config: Config) -> Iterator[Finding]:
    budget_mib, ram_mib = config.integer("VM_MEMORY"), int(row["ram_mib"])
    example = f"{row['name']} has {ram_mib:,} MiB, and offers VMs {budget_mib:,}."
    if 0 < budget_mib <= TINY_MIB // 2 or budget_mib > UNIT_FACTOR * ram_mib:
        yield found_in(config, "VM_MEMORY", "wrong-units", "VM_MEMORY is in MiB.", example, IN_MIB)
    elif budget_mib >= ram_mib:
        fix = "Leave the host a reserve, as in `VM_MEMORY = $(DETECTED_MEMORY) * 3 / 4`."
        yield found_in(
            config, "VM_MEMORY", "memory-not-there", "The VMs' budget leaves the host nothing.", example, fix
        )


def _slot_types(config: Config) -> Iterator[Finding]:
    for knob in (name for name in config.settings if re.fullmatch(r"SLOT_TYPE_\d+", name)):
        if item := run_together(text := config.description(knob) or "", config.release):
            separator = "line breaks" if "\n" in text else "commas"
            message = f"This slot type has {separator}, so HTCondor splits it only there."
            example = (
                f"{excerpt(item)} is one item, which sets one resource. A % or / anywhere in it makes its amount a "
                "share."
            )
            fix = f"Separate all its items with {separator}."
            yield found_in(config, knob, "slot-type-separators", message, example, fix)
        if item := arithmetic_in(config.description(knob) or ""):
            message = "A slot type is no ClassAd expression: it takes a number, a share or a fraction of the machine."
            example = f"In {excerpt(item)}, HTCondor takes `/` for a fraction, and stops reading at any other sign."
            yield found_in(
                config,
                knob,
                "slot-type-arithmetic",
                message,
                example,
                "Work it out in a macro, and write `$INT(MACRO)`.",
            )


def _layouts(site: Site) -> Iterator[Finding]:
    for kind in site.kinds:
        if kind.memory_mib <= TINY_MIB and (
            found := _types_of(kind.config, r"(?i)\b[mr]\w* *= *\d+(\.\d+)? *[a-z]*\s*(,|$)")
        ):
            example = f"A slot on {kind.machine} has {kind.memory_mib} MiB."
            yield found_in(
                kind.config,
                found,
                "wrong-units",
                "A slot's memory is in MiB, and before 25.4 a unit is ignored.",
                example,
                IN_MIB,
            )
    for name, problem in site.pool.problems if site.pool else ():
        config = site.configs[name]
        number = re.search(r"(?i)type[ _](\d+)", problem)
        knob = f"SLOT_TYPE_{number[1]}" if number and int(number[1]) else _types_of(config, "") or "NUM_SLOTS"
        has_shares = re.search("[%/]", config.description(knob) or "")
        fix = "Ask for fewer or smaller slots." + ("" if has_shares else " Or use shares such as 25%.")
        yield found_in(
            config,
            knob,
            "layout-does-not-fit",
            "The slots do not come out as they are defined.",
            f"On {name}, {problem}.",
            fix,
        )


def _types_of(config: Config, pattern: str) -> str | None:
    knobs = (name for name in config.settings if re.fullmatch(r"SLOT_TYPE_\d+", name))
    return next((knob for knob in knobs if re.search(pattern, config.description(knob) or "")), None)


def faults(site: Site) -> Iterator[Finding]:
    """What stops a daemon, or is silently dropped by one. Comes last, since the other tests add to it."""
    for kind in site.kinds:
        for sentence in kind.startd.ignored:
            knob = re.findall(r"\w*MODIFY_REQUEST\w+", sentence)[0]
            if knob in flaws(kind.config):
                continue
            yield found_in(
                kind.config,
                knob,
                "unreadable",
                "HTCondor silently ignores this line.",
                sentence.partition(": ")[2],
                "Mend the expression.",
            )
    reading_hardware = {each.knob for each in other_hosts_hardware(site.policy.config)}
    for error in site.faults:
        config = site.any_config
        knobs = [name for name in re.findall(r"\b[A-Z][A-Z_\d]{3,}\b", error.cause) if name in config.settings]
        knobs += [
            name for name, setting in config.settings.items() if any(error.place) and setting.place == error.place
        ]
        knob = knobs[0] if knobs else "SLOT_TYPE_1"
        if knob in flaws(config) or knob in reading_hardware:  # The test of values has said more about it.
            continue
        is_layout = "SLOT" in knob and re.search("fit|left|no core", error.cause)
        has_unit = re.search(r"\d *[KMGT]i?B?\b", config.description(knob) or "", re.IGNORECASE)
        code = "layout-does-not-fit" if is_layout else "wrong-units" if has_unit and "MEMORY" in knob else "unreadable"
        fix = IN_MIB if code == "wrong-units" else f"{error.next_step}."
        example = f"{error.cause[0].upper()}{error.cause[1:]}."
        yield finding(code, knob, error.place, "HTCondor cannot use this line.", example, fix)
