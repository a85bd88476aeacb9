"""The inputs that a subcommand was given. Each is read when it is first needed."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import typer

import slotwise as sw
from slotwise.errors import InputError, excerpt

if TYPE_CHECKING:
    import pandas as pd


@dataclass
class Given:
    config: list[str] | None = None
    baseline: list[str] | None = None
    settings: list[str] | None = None
    machine_files: list[str] | None = None
    machine_columns: list[str] | None = None
    job_files: list[str] | None = None
    job_columns: list[str] | None = None
    release: str | None = None
    chosen_sample: str | None = None
    has_other_inputs: bool = False

    @cached_property
    def sample(self) -> str | None:
        """Samples never mix with a user's own inputs unasked."""
        has_own = self.config or self.baseline or self.machine_files or self.job_files or self.has_other_inputs
        sample = self.chosen_sample or (None if has_own else sw.samples.DEFAULT)
        if sample in sw.samples.DESCRIPTIONS:
            typer.echo(f"Using the synthetic sample '{sample}' for each input that was not given.", err=True)
        return sample

    @cached_property
    def _release(self) -> str:
        if self.release is None and (self.config or self.baseline or not self.sample):
            raise InputError("the defaults differ between HTCondor releases", "Add --release, such as --release 25.7")
        return self.release or sw.samples.RELEASE

    @cached_property
    def _configured(self) -> "sw.Policy":
        if paths := self.config or self.baseline:
            return _read_policy(paths, self._release)
        return sw.samples.policy(self.sample, self._release) if self.sample else sw.Policy(self._release)

    @cached_property
    def policy(self) -> "sw.Policy":
        return self._configured.overridden(pairs(self.settings, "--set", "KNOB=TEXT"))

    @cached_property
    def today(self) -> "sw.Policy | None":
        """The policy before the change, if there is a change."""
        if self.baseline:
            return _read_policy(self.baseline, self._release)
        return self._configured if self.settings else None

    def both_policies(self, has_other_change: bool = False) -> "tuple[sw.Policy, sw.Policy]":
        if self.today or has_other_change:
            return self.today or self.policy, self.policy
        if self.sample and not self.config:
            return self.policy, sw.samples.proposal(self.sample, self._release)
        raise InputError("there is only one policy", "Add --set KNOB=TEXT, or give today's config as --baseline")

    @cached_property
    def machines(self) -> "pd.DataFrame":
        if self.machine_files:
            return sw.read_machines(self.machine_files, _columns(self.machine_columns, "--machine-column"))
        return sw.samples.machines(self._sample_for("machines"))

    @cached_property
    def jobs(self) -> "pd.DataFrame":
        if self.job_files:
            return sw.read_jobs(self.job_files, _columns(self.job_columns, "--job-column"))
        return sw.samples.jobs(self._sample_for("jobs"))

    @property
    def jobs_if_any(self) -> "pd.DataFrame | None":
        return self.jobs if self.job_files or self.sample else None

    def _sample_for(self, kind: str) -> str:
        if self.sample is None:
            raise InputError(f"no {kind} were given", f"Add --{kind} FILE, or --sample {sw.samples.DEFAULT}")
        return self.sample


def pairs(values: list[str] | None, option: str, form: str) -> dict[str, str]:
    if odd := [value for value in values or [] if "=" not in value]:
        raise InputError(f"{option} {excerpt(odd[0])} has no `=`", f"Write {option} '{form}'")
    return {name.strip(): text.strip() for name, _, text in (value.partition("=") for value in values or [])}


def _columns(values: list[str] | None, option: str) -> Any:
    return {header: name or None for header, name in pairs(values, option, "HEADER=NAME").items()} or None


def _read_policy(values: list[str], release: str) -> "sw.Policy":
    paths: dict[str, Any] = {}
    by_class: dict[str, str] = {}
    for value in values:
        role = re.match(r"(?:(submit|manager|execute)|execute:([^=]+))=", value)
        holder, key = (by_class, role[2]) if role and role[2] else (paths, role[1] if role else "path")
        if key in holder:
            raise InputError(f"{excerpt(value)} is a second config for the same machines", "Put both in one folder")
        holder[key] = value[role.end() :] if role else value
    if by_class:
        paths["execute"] = ({"*": paths["execute"]} if "execute" in paths else {}) | by_class
    return sw.Policy.read(release=release, **paths)
