"""The inputs that a subcommand was given. Each is read when it is first needed."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_type_hints

import typer

import slotwise as sw
from slotwise.errors import InputError, excerpt

if TYPE_CHECKING:
    import pandas as pd

    from slotwise.studies.site.read import Site

_ROLE = re.compile(r"(?:(submit|manager|execute)|execute:([^=]+))=")
_OPTION = re.compile(r"(?s)\s*(?P<name>[^:=]*[^:=\s])\s*:\s*(?P<machines>(?i:machines)\s*=\s*)?(?P<rest>.*)")


@dataclass
class Given:
    """A field for each shared option. A subcommand asks for the properties by naming its parameters after them."""

    site_folder: str | None = None
    config_files: list[str] = field(default_factory=list)
    baseline_files: list[str] = field(default_factory=list)
    settings: list[str] = field(default_factory=list)
    settings_today: list[str] = field(default_factory=list)
    machine_files: list[str] = field(default_factory=list)
    machine_columns: list[str] = field(default_factory=list)
    job_files: list[str] = field(default_factory=list)
    job_columns: list[str] = field(default_factory=list)
    new_machine_files: list[str] = field(default_factory=list)
    new_machine_columns: list[str] = field(default_factory=list)
    new_job_files: list[str] = field(default_factory=list)
    new_job_columns: list[str] = field(default_factory=list)
    option_changes: list[str] = field(default_factory=list)
    release: str | None = None
    new_release: str | None = None
    chosen_sample: str | None = None
    other_files: list[Path] = field(default_factory=list)
    """Those that the subcommand reads itself."""

    @property
    def paths(self) -> list[str]:
        """Every file, folder and pattern to be read."""
        configs = [_role_and_path(value)[1] for value in (*self.config_files, *self.baseline_files)]
        tables = [*self.machine_files, *self.job_files, *self.new_machine_files, *self.new_job_files]
        tables += [path for _, paths in self._options.values() for path in paths]
        return [*filter(None, [self.site_folder]), *configs, *tables, *map(str, self.other_files)]

    @cached_property
    def sample(self) -> str | None:
        """Samples never mix with a user's own inputs unasked. A proposal's own tables go with either."""
        has_own = self.site_folder or self._has_config or self.machine_files or self.job_files or self.other_files
        return self.chosen_sample or (None if has_own else sw.samples.DEFAULT)

    @property
    def _has_config(self) -> bool:
        return bool(self.config_files or self.baseline_files)

    @cached_property
    def _site(self) -> "Site | None":
        """It gives each input that no other option does."""
        if not self.site_folder:
            return None
        from slotwise.studies.site.read import Site

        site = Site(self.site_folder, self.release)
        typer.echo(site.summary, err=True)
        return site

    @cached_property
    def _release(self) -> str:
        if self._site:
            return self._site.policy.release
        if self.release is None and (self._has_config or not self.sample):
            raise InputError("the defaults differ between HTCondor releases", "Add --release, such as --release 25.7")
        return self.release or sw.samples.RELEASE

    @cached_property
    def _today(self) -> "sw.Policy":
        if paths := self.baseline_files or self.config_files:
            policy = self._policy_in(paths)
        elif self._site:
            policy = self._site.policy
        else:
            policy = sw.samples.policy(self.sample, self._release) if self.sample else sw.Policy(self._release)
        return _overridden(policy, self.settings_today)

    def _policy_in(self, paths: list[str]) -> "sw.Policy":
        own = _read_policy(paths, self._release)
        return self._site.policy.with_configs_of(own) if self._site else own

    @cached_property
    def policy(self) -> "sw.Policy":
        if self.baseline_files and self.config_files:
            return _overridden(self._policy_in(self.config_files), self.settings)
        return _overridden(self._today, self.settings)

    @property
    def baseline(self) -> "sw.Policy | None":
        """The policy before the change, if there is a change."""
        return self._today if self.baseline_files or self.settings else None

    @cached_property
    def policies(self) -> "tuple[sw.Policy, sw.Policy]":
        """Today's, and the proposal."""
        has_other_change = self.new_machine_files or self.new_job_files or self.new_release or self.option_changes
        if self.settings or (self.baseline_files and self.config_files) or has_other_change:
            return self._today, self.policy.under(self.new_release) if self.new_release else self.policy
        if self.sample and not (self._has_config or self.settings_today):
            return self._today, sw.samples.proposal(self.sample, self._release)
        raise InputError(
            "there is only one policy", "Add --set KNOB=TEXT, or give today's as --baseline and the new one as --config"
        )

    @cached_property
    def _options(self) -> dict[str, tuple[list[str], list[str]]]:
        """By name, each one's lines and its files of machines."""
        found: dict[str, tuple[list[str], list[str]]] = {}
        for value in self.option_changes:
            if not (parts := _OPTION.fullmatch(value)):
                raise InputError(f"--option {excerpt(value)} has no name", "Write 'NAME:KNOB=TEXT'")
            lines, paths = found.setdefault(parts["name"], ([], []))
            (paths if parts["machines"] else lines).append(parts["rest"])
        return found

    @cached_property
    def proposals(self) -> "dict[str, tuple[sw.Scenario, sw.Scenario]]":
        """Today and the proposal, by the option's name. A lone proposal has an empty one."""
        today, proposal = self.policies
        machines, jobs = self.machines, self.jobs
        if self.new_machine_files:
            machines = self._machines_in(self.new_machine_files, self.new_machine_columns, "--new-machine-column")
        if self.new_job_files:
            jobs = _read_table("jobs", self.new_job_files, self.new_job_columns, "--new-job-column")
        found = {}
        for name, (lines, paths) in (self._options or {"": ([], [])}).items():
            own = self._machines_in(paths, [], "") if paths else machines
            found[name] = (
                sw.Scenario(today, self.machines, self.jobs),
                sw.Scenario(_overridden(proposal, lines), own, jobs),
            )
        return found

    @cached_property
    def machines(self) -> "pd.DataFrame":
        if self.machine_files:
            return self._machines_in(self.machine_files, self.machine_columns, "--machine-column")
        return self._site.machines if self._site else sw.samples.machines(self._sample_for("machines"))

    def _machines_in(self, paths: list[str], columns: list[str], option: str) -> "pd.DataFrame":
        """Loose files give the machines that they would in a site's folder."""
        machines, jobs = _read_table("machines", paths, columns, option), self.jobs_if_any
        return machines if jobs is None else sw.with_presence(machines, jobs)

    @cached_property
    def jobs(self) -> "pd.DataFrame":
        if self.job_files:
            return _read_table("jobs", self.job_files, self.job_columns, "--job-column")
        return self._site.jobs if self._site else sw.samples.jobs(self._sample_for("jobs"))

    @property
    def jobs_if_any(self) -> "pd.DataFrame | None":
        return self.jobs if self.job_files or self.sample or (self._site and self._site.has_jobs) else None

    @property
    def own_machines(self) -> "pd.DataFrame | None":
        return self.machines if self.machine_files or self._site else None

    @property
    def table(self) -> "pd.DataFrame":
        if self.machine_files and self.job_files:
            raise InputError("one table is shown at a time", "Give --jobs or --machines")
        return self.machines if self.machine_files else self.jobs

    def _sample_for(self, kind: str) -> str:
        if self.sample is None:
            raise InputError(
                f"no {kind} were given", f"Add --site FOLDER, --{kind} FILE, or --sample {sw.samples.DEFAULT}"
            )
        return self.sample


def pairs(values: list[str] | None) -> dict[str, str]:
    return {name.strip(): text.strip() for name, _, text in (value.partition("=") for value in values or [])}


def grid_of(values: list[str]) -> dict[str, list[str]]:
    return {knob: [text.strip() for text in texts.split(";")] for knob, texts in pairs(values).items()}


def assumptions_of(values: list[str] | None, study: str) -> "sw.Assumptions | None":
    if not values:
        return None
    from slotwise.views.command_line import assumptions_read_by

    kinds = get_type_hints(sw.Assumptions)
    names, chosen = assumptions_read_by(study), {}
    for name, text in pairs(values).items():
        if name not in names:
            raise InputError(f"{study} makes no assumption {excerpt(name)}", f"Choose from {', '.join(names)}")
        try:
            chosen[name] = kinds[name](text)
        except ValueError:
            advice = "Give a whole number" if kinds[name] is int else "Give a share from 0 to 1"
            advice = "Give a number of seconds" if name.endswith("_s") else advice
            raise InputError(f"{name} cannot be {excerpt(text)}", advice) from None
    return sw.Assumptions(**chosen)


def _overridden(policy: "sw.Policy", settings: list[str]) -> "sw.Policy":
    from slotwise.policy.overrides import with_overrides

    return with_overrides(policy, settings)


def _read_table(kind: str, paths: list[str], columns: list[str], option: str) -> "pd.DataFrame":
    from slotwise.inputs.table_source import TableSource

    names: Any = {header: name or None for header, name in pairs(columns).items()} or None
    table = sw.read_machines(paths, names) if kind == "machines" else sw.read_jobs(paths, names)
    if names and not getattr(TableSource.kept_in(table), "columns", None):
        raise InputError(f"{option} is for a spreadsheet, and {excerpt(paths[0])} is none", "Leave it out")
    return table


def _role_and_path(value: str) -> tuple[re.Match[str] | None, str]:
    role = _ROLE.match(value)
    return role, value[role.end() :] if role else value


def _read_policy(values: list[str], release: str) -> "sw.Policy":
    paths: dict[str, Any] = {}
    by_class: dict[str, str] = {}
    for value in values:
        role, path = _role_and_path(value)
        holder, key = (by_class, role[2]) if role and role[2] else (paths, role[1] if role else "path")
        if key in holder:
            raise InputError(f"{excerpt(value)} is a second config for the same machines", "Put both in one folder")
        holder[key] = path
    if by_class:
        if "execute" in paths and "*" in by_class:
            raise InputError("execute= and execute:*= are configs for the same machines", "Put both in one folder")
        paths["execute"] = ({"*": paths["execute"]} if "execute" in paths else {}) | by_class
    return sw.Policy.read(release=release, **paths)
