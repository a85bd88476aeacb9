"""One policy from a site's saved configs: which file speaks for each role, and which machines form a class."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath

import pandas as pd

from slotwise.errors import InputError, Place
from slotwise.figures import counted, first_few
from slotwise.inputs.site_files import SiteFiles
from slotwise.model.pool import build_pool
from slotwise.policy.dumps import Dump
from slotwise.policy.knobs import ROLE_OF_DAEMON, default_of, knob_named, readers_of
from slotwise.policy.policy import Policy, host_facts
from slotwise.policy.reader import ConfigReader
from slotwise.policy.releases import Release
from slotwise.policy.roles import CONFIG_COMMANDS
from slotwise.policy.sources import ConfigFile, Source, is_excluded
from slotwise.policy.statements import POOL, ROLES, Omission, Scope

_MOST_CLASSES_TRIED = 20


@dataclass(eq=False)
class MachineClass:
    dump: Dump
    machines: list[str] = field(default_factory=list)
    lookalikes: int = 0


class SiteConfigs:
    """`jobs_by_schedd` chooses among the submit machines, since a policy has one config for them all."""

    def __init__(
        self, files: SiteFiles, release: str, machines: pd.DataFrame, jobs_by_schedd: Mapping[str, int]
    ) -> None:
        self._files, self._release, self._machines = files, release, machines
        self._names: list[str] = machines["name"].tolist()
        counts = Counter(_short(name.lower()) for name in self._names)
        self._by_spelling = {short: name for name in self._names if counts[short := _short(name.lower())] == 1}
        self._by_spelling |= {name.lower(): name for name in self._names}
        self._compared: dict[tuple[str, str, str], list[str]] = {}
        self.notes: list[str] = []
        self.found: dict[Scope, str] = {}
        """The files that each role and class has its config from."""
        self.without_config: list[str] = []
        """The machines that have none, if others do."""
        checksums = tuple(ConfigFile(*file) for file in files.checksums)
        site = Source(str(files.path), files=checksums, release=release, site=str(files.path))
        self.policy = Policy(release, sources=(replace(site, working_folder=os.path.realpath(os.curdir)),))
        if not files.dumps:
            self._add_plain_configs()
            return
        files.passed_over += files.plain_configs
        if whole := self._dump_for_all():
            self._add(POOL, {whole.file: whole.text})
            return
        self._add_execute()
        self._add_single("submit", jobs_by_schedd)
        self._add_single("manager", {})

    def _add(self, scope: Scope, texts: Mapping[str, str], lookalikes: int = 0) -> None:
        policy = self.policy
        own = _policy_of(texts, self._release, scope)
        source = replace(own.sources[0], path=str(self._files.path), site=str(self._files.path), lookalikes=lookalikes)
        self.policy = replace(policy, statements=policy.statements + own.statements, sources=(*policy.sources, source))
        self.found[scope] = first_few([PurePath(name).name for name in texts], 3)

    def _add_plain_configs(self) -> None:
        """One file, or one machine's condor_config and config.d, stands for the whole pool."""
        excluded = default_of("LOCAL_CONFIG_DIR_EXCLUDE_REGEXP", Release.named(self._release)) or ""
        paths = [path for path in map(PurePath, self._files.plain_configs) if not is_excluded(path.name, excluded)]
        places = {"condor_config": 0, "config.d": 1, "condor_config.local": 2}
        parts = {path: path.parent if path.parent.name == "config.d" else path for path in paths}
        is_one_tree = len({part.parent for part in parts.values()}) == 1 and {p.name for p in parts.values()} <= {
            *places
        }
        if len(paths) > 1 and not is_one_tree:
            cause = f"holds several configs that do not say whose they are ({first_few([p.name for p in paths], 3)})"
            advice = "Keep only today's, or save each role's with `condor_config_val -summary`"
            raise InputError(cause, advice, Place(str(self._files.path)))
        paths.sort(key=lambda path: (places.get(parts[path].name, 0), os.fsencode(path.name)))
        texts = {PurePath(name): text for name, text in self._files.plain_configs.items()}
        if paths:
            self._add(POOL, {str(path): texts[path] for path in paths})

    def _dump_for_all(self) -> Dump | None:
        """The only machine's own dump is read as `Policy.read` would, unless the slot ads show that it is not all's."""
        dumps = self._files.dumps
        hosts = {each.host for each in dumps if each.host}
        nameless = {each.digest for each in dumps if not each.host}
        roles = {each.roles for each in dumps if each.roles}
        if any(each.is_remote for each in dumps) or max(len(hosts), len(nameless), len(roles)) > 1:
            return None
        best = self._best(dumps, "execute")
        is_listed = any(map(self._machine_named, hosts))
        return None if is_listed and len(self._fitting(best, self._machines)) < len(self._machines) else best

    def _best(self, dumps: Sequence[Dump], role: str) -> Dump:
        """Of one daemon's dumps. A summary leaves the defaults to Slotwise, so a whole dump that differs wins."""
        best = max(dumps, key=lambda each: each.merit)
        wholes = (each for each in dumps if each.merit[:2] == best.merit[:2] and not each.is_summary)
        whole = next(wholes, None)
        if best.is_summary and whole and (knobs := self._differences(best, whole, role)):
            self._note(f"A summary and a dump of one daemon differ in `{knobs[0]}`, so the dump is taken.")
            return whole
        return best

    def _differences(self, first: Dump, second: Dump, role: str) -> list[str]:
        if (key := (first.digest, second.digest, role)) not in self._compared:
            one, other = (_policy_of({each.file: each.text}, self._release, Scope(role)) for each in (first, second))
            self._compared[key] = _knobs_that_differ(one, other, role)
        return self._compared[key]

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)

    def _dumps_of(self, role: str) -> dict[str, list[Dump]]:
        """By host. A dump that names no daemon is its machine's if that has slots, and else for any role."""
        by_host = defaultdict(list)
        for dump in self._files.dumps:
            if role in (dump.roles or (["execute"] if self._machine_named(dump.host) else ROLES)):
                by_host[dump.host or self._machine_in(dump.file) or dump.digest].append(dump)
        return by_host

    def _machine_named(self, host: str) -> str | None:
        """Either name may lack the domain."""
        name = self._by_spelling.get(host) or self._by_spelling.get(_short(host))
        return name if name and (name.lower() in (host, _short(host)) or host == _short(host)) else None

    def _machine_in(self, file: str) -> str:
        """A local summary does not say where it was taken. Its file's name may."""
        words = re.findall(r"[a-z0-9-]+", file.removeprefix(str(self._files.path)).lower())
        named = {self._machine_named(word) for word in words} - {None}
        return str(named.pop()).lower() if len(named) == 1 else ""

    def _add_single(self, role: str, jobs_by_host: Mapping[str, int]) -> None:
        best = [self._best(dumps, role) for dumps in self._dumps_of(role).values()]
        if not best:
            return
        jobs = Counter({_short(host.rpartition("@")[2].lower()): count for host, count in jobs_by_host.items()})
        chosen = max(best, key=lambda each: (bool(each.roles), jobs[_short(each.host.rpartition("@")[2])], each.merit))
        self._add(Scope(role), {chosen.file: chosen.text})
        for other in (each for each in best if each.digest != chosen.digest and each.roles and each.host):
            knobs = self._differences(chosen, other, role)
            if knobs and other.host.rpartition("@")[2] != chosen.host.rpartition("@")[2]:
                reason = f"it differs in `{knobs[0]}`, and Slotwise takes the busiest one's config for {Scope(role)}"
                left_out = Omission("# another config", reason, place=Place(other.file), scope=Scope(role))
                source = self.policy.sources[-1]
                sources = (*self.policy.sources[:-1], replace(source, statement_count=source.statement_count + 1))
                self.policy = replace(self.policy, statements=(*self.policy.statements, left_out), sources=sources)
                self._note(f"The daemons of {Scope(role)} differ in `{knobs[0]}`. One config stands for them all.")

    def _add_execute(self) -> None:
        classes = self._classes()
        if len(classes) == 1 and not classes[0].machines:  # Nothing ties it to some of the machines.
            classes[0].machines += self._names
        self._add_lookalikes(classes)
        if not (classes := [each for each in classes if each.machines]):
            return
        members = {name for each in classes for name in each.machines}
        self.without_config = [name for name in self._names if name not in members]
        if len(classes) == 1 and not self.without_config:
            self._add(Scope("execute"), {classes[0].dump.file: classes[0].dump.text}, classes[0].lookalikes)
            return
        by_name: dict[str, MachineClass] = {}
        for each in classes:
            first = each.machines[0]
            choices = [first] if len(each.machines) == 1 else [f"like-{_short(first)}", f"like-{first}"]
            by_name[next(name for name in choices if name not in by_name)] = each
        for name, each in by_name.items():
            self._add(Scope("execute", name), {each.dump.file: each.dump.text}, each.lookalikes)
        listed = tuple((machine, name) for name, each in by_name.items() for machine in each.machines)
        self.policy = replace(self.policy, execute_classes=tuple(by_name), class_members=listed)

    def _classes(self) -> list[MachineClass]:
        by_machine: dict[str, list[Dump]] = defaultdict(list)
        for host, dumps in self._dumps_of("execute").items():
            by_machine[self._machine_named(host) or host] += dumps
        by_digest: dict[str, MachineClass] = {}
        names = set(self._names)
        for name, dumps in sorted(by_machine.items()):
            best = self._best(dumps, "execute")
            # A summary that was chosen agrees with its dump, so either can show that another machine is alike.
            agreeing = [each for each in dumps if best.is_summary and each.merit[:2] == best.merit[:2]]
            digests = [each.digest for each in (best, *agreeing)]
            own = next((by_digest[each] for each in digests if each in by_digest), MachineClass(best))
            by_digest |= dict.fromkeys(digests, own)
            if name in names:
                own.machines.append(name)
        return list(dict.fromkeys(by_digest.values()))

    def _add_lookalikes(self, classes: Sequence[MachineClass]) -> None:
        """A machine with no config joins the one class whose config gives it the slots that it advertises."""
        table = self._machines
        is_visitor = table.filter(["is_pilot", "is_borrowed"]).any(axis="columns")
        rest = table[~(table["name"].isin([name for each in classes for name in each.machines]) | is_visitor)]
        if rest.empty:
            return
        hardware = dict(zip(table["name"], zip(table["cpus"], table["ram_mib"], strict=True), strict=True))
        hardware_of = {each: {hardware[name] for name in each.machines} for each in classes}
        fitting: dict[str, list[MachineClass]] = defaultdict(list)
        for each in sorted(classes, key=lambda each: -len(each.machines))[:_MOST_CLASSES_TRIED]:
            for name in self._fitting(each.dump, rest):
                fitting[name].append(each)
        joined = []
        for name, choices in fitting.items():
            alike = [each for each in choices if hardware[name] in hardware_of[each]] or choices
            if len(alike) == 1:
                alike[0].machines.append(name)
                alike[0].lookalikes += 1
                joined.append(name)
        if joined:
            self._note(
                f"The site has no config of {counted(len(joined), 'machine')}, such as {joined[0]}. Each gets the "
                "config of other machines, because that config gives it the slots that it advertises. "
                f"`{CONFIG_COMMANDS['execute']}` prints a machine's own."
            )

    def _fitting(self, dump: Dump, machines: pd.DataFrame) -> list[str]:
        """The rows whose slot ads do not contradict a config."""
        policy = _policy_of({dump.file: dump.text}, self._release, Scope("execute"))
        try:
            pool = build_pool(policy, machines, policy)
        except InputError:
            return []
        unlike = set(pool.machines["class_row"][pool.machines["unlike_ads"] != ""])
        return [name for row, name in enumerate(pool.classes["name"]) if row not in unlike]


def _policy_of(texts: Mapping[str, str], release: str, scope: Scope) -> Policy:
    reader = ConfigReader(Release.named(release), scope)
    reader.read_copies(texts)
    return Policy(release, tuple(reader.statements), (), (reader.source("", release),))


def _knobs_that_differ(first: Policy, second: Policy, role: str) -> list[str]:
    """Among those that Slotwise models and a daemon of the role reads."""
    names = sorted(filter(knob_named, {*first.config.settings, *second.config.settings}))
    facts = host_facts({"name": "host", "cpus": 8, "ram_mib": 16384})
    configs = first.resolved(facts), second.resolved(facts)
    return [
        name
        for name in names
        for daemon in readers_of(name)
        if ROLE_OF_DAEMON.get(daemon) == role
        and len({"".join((config.description(name, daemon) or "").lower().split()) for config in configs}) > 1
    ]


def _short(host: str) -> str:
    return re.sub(r"\.[a-zA-Z][^@]*$", "", host)
