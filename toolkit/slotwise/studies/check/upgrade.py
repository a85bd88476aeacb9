"""What a later release does differently with the same config: its defaults, its syntax, its holds and its usage."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from slotwise.classad.binding import bind
from slotwise.classad.evaluator import value_of
from slotwise.classad.simplify import reduced
from slotwise.classad.tree import Expr, Literal
from slotwise.classad.unparser import unparse
from slotwise.errors import InputError, excerpt
from slotwise.figures import counted
from slotwise.policy.knobs import KNOBS, bears_on, default_of, is_of_type, knob_named, spelling_in
from slotwise.policy.values import EXPRESSION_TYPES
from slotwise.rules import attributes as var
from slotwise.rules.placement import Placement
from slotwise.rules.startd import MODIFY_MEMORY
from slotwise.rules.submit.memory import DEFAULT_REQUEST, default_request
from slotwise.studies.check import remedies
from slotwise.studies.check.changes import shown
from slotwise.studies.check.finding import NOTE, WARNING, Finding, Untried
from slotwise.studies.check.site import Site, a_job, found_in

_DEFAULT, _BEHAVIOUR = "upgrade-changes-default", "upgrade-changes-behaviour"
_SLOT_MIB, _USAGE_KIB = 2048, 4096 * 1024


def upgrade(site: Site, later: Site) -> Iterator[Finding | Untried]:
    for test in (_values, _slots, _readings, _holds, _usage, _matching):
        with suppress(InputError):  # It is among the faults of one of the two.
            yield from test(site, later)


def _values(site: Site, later: Site) -> Iterator[Finding | Untried]:
    release, config = later.policy.release, site.policy.config
    for name, (old, new) in site.policy.diff(later.policy).items():
        if name not in KNOBS and not (knob_named(name) and name in config.settings):
            continue
        is_printed = name in config.settings and config.raw(name) != later.policy.config.raw(name)
        is_printed = is_printed and later.policy.config.raw(name) == (default_of(name, later.any_config.release) or "")
        is_set = name in config.settings and not is_printed
        message = f"HTCondor {release} {'reads this line differently' if is_set else 'has another default'}."
        example = f"It goes from {shown(old)} to {shown(new)}"
        example += ", unless your files set what the dump shows." if is_printed else "."
        fix = f"{'Compare' if is_set else 'Set it yourself, or compare'} the two releases on your jobs."
        severity = WARNING if is_set or bears_on(name, "memory") else NOTE
        found = found_in(site.any_config, name, _DEFAULT, message, example, fix, severity=severity)
        if old and spelling_in(name, later.any_config.release):
            yield Untried(
                replace(found, fix=f"To keep today's, set `{name} = {old}`."), remedies.setting(name, old), found
            )
        else:
            yield found


def _slots(site: Site, later: Site) -> Iterator[Finding]:
    before, after = (_slots_by_machine(each) for each in (site, later))
    for machine in (name for name in before if before[name] != after.get(name, before[name])):
        config = site.configs[machine]
        message = f"HTCondor {later.policy.release} makes other slots."
        example = f"On {machine} they go from {before[machine]} to {after[machine]}."
        knob = "SLOT_TYPE_1" if config.text("SLOT_TYPE_1") else "NUM_SLOTS"
        yield found_in(config, knob, _DEFAULT, message, example, "Define the slots yourself, in MiB.")


def _slots_by_machine(site: Site) -> dict[str, str]:
    found: dict[str, list[str]] = {}
    for kind in site.kinds:
        sort = "partitionable" if kind.startd.partitionable else "static"
        found.setdefault(kind.machine, []).append(
            f"{sort} slots of {counted(kind.cpus, 'core')} and {kind.memory_mib:,} MiB"
        )
    return {machine: " and ".join(kinds) for machine, kinds in found.items()}


def _readings(site: Site, later: Site) -> Iterator[Finding]:
    """Texts that stay as they are, and come to mean something else."""
    old, new = site.any_config, later.any_config
    for knob in (name for name in old.settings if is_of_type(name, *EXPRESSION_TYPES)):
        with suppress(InputError):
            before, after = (
                default_request(each) if knob == DEFAULT_REQUEST else each.tree(knob) for each in (old, new)
            )
            if before and after and before != after and old.text(knob) == new.text(knob):
                message = f"HTCondor {later.policy.release} reads this text differently."
                example = f"What is now {excerpt(unparse(before), 100)} becomes {excerpt(unparse(after), 100)}."
                yield found_in(old, knob, _BEHAVIOUR, message, example, "Write brackets, and numbers with no unit.")
    is_now_read = new.release.modified_request_may_be_real and not old.release.modified_request_may_be_real
    for each in (each for each in site.expressions if each.knob == MODIFY_MEMORY and is_now_read):
        if isinstance(size := each.value(_SLOT_MIB), float):
            message = (
                f"Today's release ignores this formula where it gives a real number. HTCondor {later.policy.release} "
                "uses it."
            )
            example = (
                f"A request of {_SLOT_MIB:,} MiB gets a slot of that size today. After the upgrade it gets "
                f"{int(size):,}."
            )
            yield found_in(
                each.config, each.knob, _BEHAVIOUR, message, example, "Compare the two releases on your jobs."
            )


def _holds(site: Site, later: Site) -> Iterator[Finding]:
    """The schedd's rules that would take a job's hold for memory otherwise."""
    before, after, config = _memory_hold(site), _memory_hold(later), site.policy.config
    if not before or not after or before == after:
        return
    for knob in (name for name in config.settings if is_of_type(name, *EXPRESSION_TYPES)):
        rule = config.tree(knob) if "holdreason" in (config.description(knob) or "").lower() else None
        if rule and _after_hold(rule, *before) != _after_hold(rule, *after):
            message = f"This rule tests a hold's codes, and HTCondor {later.policy.release} gives other codes."
            example = (
                f"A job that outgrows its slot is held with code {before[0]} and subcode {before[1]} today. After the "
                f"upgrade it is held with code {after[0]} and subcode {after[1]}."
            )
            yield found_in(config, knob, _BEHAVIOUR, message, example, "Make the rule accept both.", about="HoldReason")


def _memory_hold(site: Site) -> tuple[int, int] | None:
    """The code and subcode that a job gets which is far over its slot's memory, if a machine holds it."""
    values = a_job(_SLOT_MIB, _USAGE_KIB) | {var.CPUS: 1, var.MEMORY: _SLOT_MIB}
    for kind in site.kinds:
        verdict = Placement(site.policy.config, site.job_form, kind.form).verdict
        parts = verdict.stopped, verdict.held, verdict.hold_code, verdict.hold_subcode
        is_stopped, is_held, code, subcode = (value_of(each, variables=kind.when_empty | values) for each in parts)
        if is_stopped is True and is_held is True and isinstance(code, int):
            return code, subcode if isinstance(subcode, int) else 0
    return None


def _after_hold(rule: Expr, code: int, subcode: int) -> Expr:
    codes = {"holdreasoncode": Literal(code), "holdreasonsubcode": Literal(subcode)}
    return reduced(bind(rule, codes | {f"last{name}": value for name, value in codes.items()}, {}), {})


def _usage(site: Site, later: Site) -> Iterator[Finding]:
    old, new, knob = site.any_config, later.any_config, "CGROUP_IGNORE_CACHE_MEMORY"
    if old.release.counts_page_cache != new.release.counts_page_cache and old.text("BASE_CGROUP"):
        verb, way = ("counts", "rises") if new.release.counts_page_cache else ("no longer counts", "falls")
        message = f"Under cgroup v2, HTCondor {later.policy.release} {verb} page cache as a job's memory."
        example = f"The MemoryUsage of a job that reads large files {way}, and so does any request that follows it."
        yield found_in(
            old, knob, _BEHAVIOUR, message, example, "Size requests and limits by a history from after the upgrade."
        )


def _matching(site: Site, later: Site) -> Iterator[Finding]:
    old, new, release = site.any_config, later.any_config, later.policy.release
    static = next((kind for kind in later.kinds if not kind.startd.partitionable), None)
    if static and new.release.static_slots_check_requests and not old.release.static_slots_check_requests:
        message = f"In HTCondor {release} a static slot itself refuses a job that asks for more than it has."
        example = (
            f"Whatever its own Requirements, no job that asks for over {static.memory_mib:,} MiB gets such a slot."
        )
        knob = "SLOT_TYPE_1" if old.text("SLOT_TYPE_1") else "NUM_SLOTS"
        yield found_in(old, knob, _BEHAVIOUR, message, example, "Compare the two releases on your jobs.", severity=NOTE)
    if old.release.memory_clause_reads_image_size and not new.release.memory_clause_reads_image_size:
        message = f"HTCondor {release} matches a job by its RequestMemory, and no longer by its ImageSize."
        example = (
            "A job that has grown past every slot stays idle today. After the upgrade it starts where its request fits."
        )
        yield found_in(
            old, DEFAULT_REQUEST, _BEHAVIOUR, message, example, "Have users set request_memory.", severity=NOTE
        )
