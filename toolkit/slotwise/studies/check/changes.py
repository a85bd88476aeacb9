"""What a change of config brings with it."""

from collections.abc import Iterator

from slotwise.errors import excerpt
from slotwise.model.spelling import assignments_of
from slotwise.policy.knobs import daemon_of, knob_named, needs_restart
from slotwise.studies.check.finding import Finding, finding
from slotwise.studies.check.site import Site, found_in


def restarts(site: Site) -> Iterator[Finding]:
    if site.baseline is None:
        return
    baseline = site.baseline.under(site.policy.release)
    for name, (old, new) in baseline.diff(site.policy).items():
        if needs_restart(name):
            example = (
                f"After condor_reconfig, condor_config_val shows {shown(new)}, "
                f"and the slots still follow {shown(old) if old else 'the default'}."
            )
            fix = "Run `condor_restart -peaceful -startd`. `slotwise rollout` plans it."
            yield found_in(
                site.any_config, name, "needs-restart", "The startd reads this knob only when it starts.", example, fix
            )


def overruled(site: Site) -> Iterator[Finding]:
    """A new line such as MEMORY, where today's STARTD.MEMORY still wins."""
    if site.baseline is None:
        return
    earlier = {(each.name.upper(), each.value) for each in assignments_of(site.baseline)}
    added = {(each.name.upper(), each.value) for each in assignments_of(site.policy)} - earlier
    for name, value in sorted(each for each in added if knob_named(each[0])):
        prefixed = f"{daemon_of(name)}.{name}"
        for machine, config in site.configs.items():
            own, winner = config.settings.get(name), config.settings.get(prefixed)
            if not (own and winner and own.raw == value != winner.raw) or f"$({name})" in winner.raw.upper():
                continue
            if (prefixed, winner.raw) in earlier:
                where = f" ({winner.place})" if winner.place.file else ""
                message = f"Today's `{prefixed}`{where} wins over this line."
                example = f"For {machine}, the value stays {shown(winner.raw)}."
                yield finding("never-acts", name, own.place, message, example, f"Set `{prefixed}` too.")


def shown(text: str | None) -> str:
    return excerpt(text) if text else "nothing"
