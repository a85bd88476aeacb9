"""A site's policy, machines and jobs, from one folder or archive of HTCondor's own output."""

import shlex
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePath

import pandas as pd

from slotwise.errors import InputError, InputWarning, Place
from slotwise.figures import counted, duration, first_few, listed
from slotwise.inputs.condor import userprio
from slotwise.inputs.condor.detect import COMMANDS
from slotwise.inputs.notes import notes_of
from slotwise.inputs.presence import with_presence
from slotwise.inputs.site_files import HISTORY, QUEUE, QUEUE_COMMAND, SLOTS, USERPRIO, SiteFiles
from slotwise.inputs.table_source import TableSource
from slotwise.inputs.tables import Kind
from slotwise.policy.policy import Policy
from slotwise.policy.releases import release_in, version_of
from slotwise.policy.roles import CONFIG_COMMANDS, missing_roles
from slotwise.policy.sources import Source
from slotwise.policy.statements import Scope
from slotwise.progress import working
from slotwise.results import Scenario
from slotwise.saving import AnyPath, as_path
from slotwise.studies.site.configs import SiteConfigs

NO_RELEASE = "no file states the HTCondor release"
_SHOWN, _SHOWN_CLASSES = 3, 12
_MOST_KEPT = 8
_policies_read: dict[tuple[Source, str], Policy] = {}
"""The last few, by the site's files and the release. A report asks again, and a history takes long to read."""


def read_site(folder: AnyPath, release: str | None = None) -> Scenario:
    """Read a whole site, as `slotwise import` saves it, and print what was found and what is missing.

    Each file is told by its content: slot ads, history, queue, each daemon's `condor_config_val -summary` or `-dump`,
    condor_userprio and condor_version. Only the slot ads and some jobs are needed. Machines with the same config
    form a class.

    Args:
        folder: a folder, or a tar or zip archive.
        release: an HTCondor version, such as "25.7", in the place of the one that the files state.

    Returns:
        A Scenario, which unpacks to its policy, machines and jobs.

    >>> from pathlib import Path
    >>> import slotwise as sw
    >>> Path("pool").mkdir()
    >>> _ = Path("pool/a").write_text("name,cpus,ram_mib\\nnode,8,16384\\n")
    >>> _ = Path("pool/b").write_text("submit_s,runtime_s,cpus,request_memory_mib\\n0,60,1,2048\\n")
    >>> _ = Path("pool/c").write_text("# SCHEDD $CondorVersion: 25.7.2 $\\nJOB_DEFAULT_REQUESTMEMORY = 1024\\n")
    >>> policy, machines, jobs = sw.read_site("pool")  # doctest: +ELLIPSIS
    Read pool, under HTCondor 25.7.2:
    ...
    >>> policy.expand("JOB_DEFAULT_REQUESTMEMORY")
    '1024'
    """
    site = Site(folder, release)
    scenario = site.scenario
    print(site.summary)
    site.warn()
    return scenario


class Site:
    """A study that needs no jobs can do with a site that has none."""

    @working("Reading")
    def __init__(self, folder: AnyPath, release: str | None = None) -> None:
        self._files = files = SiteFiles(as_path(folder))
        machines = files.table("machines")
        self._jobs: pd.DataFrame | InputError
        try:
            self._jobs = files.table("jobs")
        except InputError as error:
            if files.found[HISTORY] or files.found[QUEUE]:
                raise
            self._jobs = error
        self._releases = _releases(files, machines)
        release = release_in(release) if release else next(iter(self._releases), None)
        if release is None:
            advice = "Add what `condor_version` prints, or give the release, such as 25.7"
            raise InputError(NO_RELEASE, advice, Place(str(files.path)))
        jobs = None if isinstance(self._jobs, InputError) else self._jobs
        self._jobs_by_schedd = _jobs_by_schedd(files, jobs)
        machines = machines if jobs is None else with_presence(machines, jobs)
        self._configs = SiteConfigs(files, release, machines, self._jobs_by_schedd)
        self.policy = self._configs.policy
        self.machines = self._as_read(machines, self._notes_on("machines"))
        if jobs is not None:
            if files.accounts:
                jobs = userprio.with_accounts(jobs, pd.concat(files.accounts), _half_life_s(self.policy))
            self._jobs = self._as_read(jobs, self._notes_on("jobs"))
        _policies_read[self.policy.sources[0], release] = self.policy
        if len(_policies_read) > _MOST_KEPT:
            del _policies_read[next(iter(_policies_read))]

    @property
    def has_jobs(self) -> bool:
        return not isinstance(self._jobs, InputError)

    @property
    def jobs(self) -> pd.DataFrame:
        if isinstance(self._jobs, InputError):
            raise self._jobs
        return self._jobs

    @property
    def scenario(self) -> Scenario:
        return Scenario(self.policy, self.machines, self.jobs)

    def warn(self) -> None:
        """Of what the readers left out, as `read_machines` and `read_jobs` do."""
        for reading in self._files.readings.values():
            for message in [*reading.remarks.omissions(), *reading.remarks.warnings]:
                warnings.warn(f"{reading.name}: {message}", InputWarning, stacklevel=3)

    @property
    def summary(self) -> str:
        """What was found, what is missing, and the command that gets it."""
        found, lines = list(self._found()), [f"Read {self._files.path}, under HTCondor {self.policy.release}:"]
        width = max(len(what) for what, _ in found)
        lines += [f"  {what:<{width}}  {files}" for what, files in found]
        if missing := list(self._missing()):
            lines += ["Missing. Save what each command prints in that folder:"]
            lines += [f"  {what}: {command}" for what, command in missing]
        lines += self._notes_on("machines")
        return "\n".join("".join(each if each.isprintable() else "?" for each in line) for line in lines)

    def _found(self) -> Iterator[tuple[str, str]]:
        found = self._files.found
        yield counted(int(self.machines["count"].sum()), "machine"), _names(found[SLOTS])
        if self.has_jobs:
            span = duration(self.jobs["submit_s"].max() - self.jobs["submit_s"].min())
            yield f"{counted(len(self.jobs), 'job')} over {span}", _names([*found[HISTORY], *found[QUEUE]])
        if found[USERPRIO]:
            yield "users' priorities", _names(found[USERPRIO])
        sizes = Counter(name for _, name in self.policy.class_members)
        unshown = {name for name, _ in sizes.most_common()[_SHOWN_CLASSES:]}
        for scope, files in self._configs.found.items():
            if scope.machine_class in unshown:
                continue
            size = sizes[scope.machine_class or ""]
            whose = scope.machine_class or str(scope)
            yield f"config of {whose}" + (f" ({size:,} machines)" if size > 1 else ""), files
        if unshown:
            yield "configs of smaller classes", f"{len(unshown):,} more"
        if self._files.passed_over:
            yield "passed over", _names(self._files.passed_over)

    def _missing(self) -> Iterator[tuple[str, str]]:
        files, schedds = self._files, [*self._files.schedds, *self._jobs_by_schedd]
        names = {"execute": self.machines["name"].iloc[0], "submit": next(iter(schedds), ""), "manager": ""}
        for role in missing_roles(self.policy):
            yield f"the config of {Scope(role)}", _for(CONFIG_COMMANDS[role], names[role])
        gone = set(self.machines["name"][self.machines.filter(["has_left"]).any(axis="columns")])
        if machines := [name for name in self._configs.without_config if name not in gone]:
            what = f"the config of {counted(len(machines), 'execute machine')} ({first_few(machines, _SHOWN)})"
            yield what, _for(CONFIG_COMMANDS["execute"], machines[0])
        if not files.found[HISTORY]:
            yield "the history", COMMANDS["jobs"]
        else:
            for schedd in self._silent_schedds:
                yield f"the history of {schedd}", _for("condor_history -name NAME -long", schedd)
        if not files.found[QUEUE]:
            yield "the queue", QUEUE_COMMAND
        if not files.found[USERPRIO]:
            yield "users' priorities", userprio.COMMAND

    @property
    def _silent_schedds(self) -> list[str]:
        return [name for name in self._files.schedds if self._jobs_by_schedd and name not in self._jobs_by_schedd]

    def _notes_on(self, kind: Kind) -> list[str]:
        """They go with the table into every result."""
        notes, found = [], self._files.found
        if kind == "machines":
            if len({version_of(each)[:2] for each in self._releases}) > 1:
                releases = listed(self._releases[:_SHOWN])
                notes.append(
                    f"The site runs HTCondor {releases}. Its configs are all read as {self.policy.release} would."
                )
            return [*self._configs.notes, *notes]
        if not found[HISTORY]:
            notes.append(f"The site has only its queue, and no history. `{COMMANDS['jobs']}` prints that.")
        if not found[QUEUE]:
            notes.append(
                f"The site has no queue, so jobs that still ran or waited are missing. `{QUEUE_COMMAND}` prints it."
            )
        if silent := self._silent_schedds:
            notes.append(f"The site has no jobs from {counted(len(silent), 'schedd')} that the collector lists.")
        return notes

    def _as_read(self, table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
        table.attrs |= {"notes": [*notes_of(table), *notes], "files": [str(self._files.path)]}
        source = TableSource.of(table, [self._files.path], self._files.checksums, None)
        replace(source, is_site=True).attach_to(table)
        return table


def policy_again(source: Source, path: str, release: str) -> Policy:
    """What a site whose files have not changed gives under a release."""
    return _policies_read.get((source, release)) or Site(path, release).policy


def _releases(files: SiteFiles, machines: pd.DataFrame) -> list[str]:
    """The commonest among the machines first. The tools' and the jobs' count only where no daemon states its own."""
    stated = (
        machines["CondorVersion"].astype("str").str.extract(r"(\d+\.\d+\.\d+)")[0]
        if "CondorVersion" in machines
        else []
    )
    of_machines = Counter(each for each in stated if isinstance(each, str)) or files.versions["machines"]
    of_daemons = Counter(each.version for each in files.dumps if each.version) + files.versions["daemons"]
    found = [version for each in (of_machines, of_daemons) for version, _ in each.most_common()]
    found = found or list(files.versions["tools"]) or sorted(files.versions["jobs"], key=version_of)[-1:]
    return list(dict.fromkeys(found))


def _jobs_by_schedd(files: SiteFiles, jobs: pd.DataFrame | None) -> dict[str, int]:
    if jobs is None:
        return {}
    schedds = jobs["job"].astype("str").str.extract(r"^([^#]*)#")[0]
    return schedds.value_counts().to_dict() or dict.fromkeys(files.schedds_of_jobs, len(jobs))


def _half_life_s(policy: Policy) -> float | None:
    """None where a slot's weight is not its cores, since the history then does not show what was charged."""
    configs = (policy.config.on({}, classes) for classes in policy.cases(policy).values())
    if any((config.description("SLOT_WEIGHT") or "cpus").lower() != "cpus" for config in configs):
        return None
    return policy.config.number("PRIORITY_HALFLIFE", 86400)


def _names(files: Sequence[str]) -> str:
    return first_few([PurePath(file).name for file in dict.fromkeys(files)], _SHOWN)


def _for(command: str, daemon: str) -> str:
    return command.replace("NAME", shlex.quote(daemon)) if daemon else command.replace(" -name NAME", "")
