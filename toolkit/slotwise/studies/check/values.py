"""Values that are outside a knob's type or range, and lines that the release does not read as they are meant."""

import re
from collections.abc import Iterator
from dataclasses import replace

from slotwise.errors import InputError, excerpt
from slotwise.policy.config import HARDWARE_MACRO, Config, hardware_read
from slotwise.policy.knobs import bears_on, daemon_of, knob_named
from slotwise.policy.releases import version_of
from slotwise.policy.statements import APPENDING_SINCE, as_appended, flattened
from slotwise.policy.unmodelled import flaws
from slotwise.policy.values import Flaw, allowed_by, as_meant
from slotwise.rules.schedd.transforms import read_transform
from slotwise.rules.submit.memory import SCHEDD, names_in
from slotwise.studies.check import remedies
from slotwise.studies.check.finding import ERROR, IN_MIB, WARNING, Finding, Untried, finding
from slotwise.studies.check.site import Site, found_in, macros_behind

_UNIT = re.compile(r"\d *[KMGT]i?B?\b", re.IGNORECASE)


def values(site: Site) -> Iterator[Finding | Untried]:
    for config in configs_by_class(site):
        for name, flaw in flaws(config).items():
            yield _of_flaw(config, name, flaw)
    yield from _ignored_transforms(site.policy.config)
    yield from other_hosts_hardware(site.policy.config)
    if site.any_config.release.version < version_of(APPENDING_SINCE):
        yield from _appended_too_early(site)


def configs_by_class(site: Site) -> list[Config]:
    """That of one machine, and of each whose class has lines of its own."""
    return [site.any_config, *(config for name, config in site.configs.items() if site.policy.classes_of([name]))]


def _of_flaw(config: Config, name: str, flaw: Flaw) -> Finding | Untried:
    text, knob = config.text(name) or "", knob_named(name)
    assert knob is not None
    code, fix = "out-of-range" if flaw.is_readable else "unreadable", f"{flaw.next_step}."
    if knob.unit == "MiB" and _UNIT.search(text.partition("#")[0]):
        code, fix = "wrong-units", IN_MIB
    # Only where the daemon goes on, and memory is not at stake, can it wait.
    severity = WARNING if flaw.is_readable and flaw.taken_as and not bears_on(name, "memory") else ERROR
    message, example = f"The value must be {allowed_by(knob)}.", f"{excerpt(text)} {flaw.cause}, so {flaw.effect}."
    found = found_in(config, name, code, message, example, fix, about="#", severity=severity)
    raw = (config.raw(found.knob, daemon_of(name)) or "").strip()
    meant = as_meant(name, raw, config.release)
    if meant == raw or "\n" in meant or code == "wrong-units":
        return found
    mended = replace(found, fix=f"Write `{found.knob} = {meant}`." + (f" {fix}" if "#" in raw else ""))
    return Untried(mended, remedies.revaluing(meant, config.place(found.knob, daemon_of(name))), found)


def other_hosts_hardware(config: Config) -> Iterator[Finding]:
    for knob in config.settings:
        if not knob_named(knob) or knob == "MAX_JOBS_RUNNING":  # That one is meant to grow with the schedd's RAM.
            continue
        if not hardware_read(knob, ""):
            continue
        macro = HARDWARE_MACRO.search(
            " ".join(config.raw(n, daemon_of(knob)) or "" for n in macros_behind(config, knob))
        )
        if macro:
            example = "HTCondor accepts the line, and uses one value for all execute machines, large and small."
            fix = f"Write a number in place of {macro[0]}."
            yield found_in(config, knob, "wrong-machine", f"{hardware_read(knob, macro[0])}.", example, fix)


def _ignored_transforms(config: Config) -> Iterator[Finding]:
    listing = "JOB_TRANSFORM_NAMES"
    for knob in (f"JOB_TRANSFORM_{name}".upper() for name in names_in(config, listing, SCHEDD)):
        try:
            read_transform(config, knob, listing, config.release.reads_classad_transforms)
        except InputError as error:
            text = (config.raw(knob, SCHEDD) or "").strip()
            is_too_old = text.startswith("[") and not config.release.reads_classad_transforms
            code, message = (
                "not-in-release" if is_too_old else "unreadable",
                f"The schedd ignores {knob}: {error.cause}.",
            )
            example = "Jobs are queued without its edits."
            yield finding(code, knob if text else listing, error.place, message, example, f"{error.next_step}.")


def _appended_too_early(site: Site) -> Iterator[Finding]:
    for line, sign in filter(None, map(as_appended, flattened(site.policy.statements))):
        message = f"`{sign}` came with {APPENDING_SINCE}, and HTCondor {site.policy.release} takes it for `=`."
        example = f"{line.name} loses what it had, and becomes {excerpt(line.value)}."
        fix = f"Write `{line.name} = $({line.name}) ...`, which every release reads."
        yield finding("not-in-release", line.name.upper(), line.place, message, example, fix)
