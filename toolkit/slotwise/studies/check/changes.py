"""What a change of config brings with it."""

from collections.abc import Iterator

from slotwise.errors import excerpt
from slotwise.policy.knobs import needs_restart
from slotwise.studies.check.finding import Finding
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


def shown(text: str | None) -> str:
    return excerpt(text) if text else "nothing"
