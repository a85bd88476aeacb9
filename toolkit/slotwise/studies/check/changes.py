"""What a change of config, or of release, brings with it."""

from collections.abc import Iterator
from dataclasses import replace

from slotwise.errors import excerpt
from slotwise.policy.knobs import KNOBS, bears_on, needs_restart, spelling_in
from slotwise.studies.check import remedies
from slotwise.studies.check.finding import NOTE, WARNING, Finding, Untried
from slotwise.studies.check.site import Site, found_in


def restarts(site: Site) -> Iterator[Finding]:
    if site.baseline is None:
        return
    baseline = site.baseline.under(site.policy.release)
    for name, (old, new) in baseline.diff(site.policy).items():
        if needs_restart(name):
            example = (
                f"After condor_reconfig, condor_config_val shows {_shown(new)}, "
                f"and the slots still follow {_shown(old) if old else 'the default'}."
            )
            fix = "Run `condor_restart -peaceful -startd`. `slotwise rollout` plans it."
            yield found_in(
                site.any_config, name, "needs-restart", "The startd reads it only when it starts.", example, fix
            )


def upgrade(site: Site, later: Site) -> Iterator[Finding | Untried]:
    release = later.policy.release
    for name, (old, new) in site.policy.diff(later.policy).items():
        if name in KNOBS:
            message = f"HTCondor {release} " + (
                "reads it differently." if name in site.policy.config.settings else "has another default."
            )
            severity = WARNING if bears_on(name, "memory") else NOTE
            example = f"It goes from {_shown(old)} to {_shown(new)}."
            fix = "Set it yourself, or compare the two releases on your jobs."
            found = found_in(site.any_config, name, "upgrade-changes-default", message, example, fix, severity=severity)
            if old and spelling_in(name, later.any_config.release):
                kept = replace(found, fix=f"To keep today's, set `{name} = {old}`.")
                yield Untried(kept, remedies.setting(name, old), found)
            else:
                yield found
    before, after = (_slots_by_machine(each) for each in (site, later))
    for machine in (name for name in before if before[name] != after.get(name, before[name])):
        example = f"On {machine} they go from {before[machine]} to {after[machine]}."
        knob = "SLOT_TYPE_1" if site.configs[machine].text("SLOT_TYPE_1") else "NUM_SLOTS"
        yield found_in(
            site.configs[machine],
            knob,
            "upgrade-changes-default",
            f"HTCondor {release} makes other slots.",
            example,
            "Define the slots yourself, in MiB.",
        )


def _slots_by_machine(site: Site) -> dict[str, str]:
    found: dict[str, list[str]] = {}
    for kind in site.kinds:
        found.setdefault(kind.machine, []).append(
            f"{'partitionable' if kind.startd.partitionable else 'static'} slots of {kind.memory_mib:,} MiB"
        )
    return {machine: " and ".join(kinds) for machine, kinds in found.items()}


def _shown(text: str | None) -> str:
    return excerpt(text) if text else "nothing"
