"""Random sites on disk, random changes to them, and an admin who follows a plan."""

import re
import shlex
import subprocess
from dataclasses import replace
from pathlib import Path

import slotwise as sw

RELEASE = "25.7"
CLASSES = ("big", "small")
PLAIN_LINES = [
    "MEMORY = {n}000",
    "MEMORY = $(SHARE:1) * $(DETECTED_MEMORY)",
    "RESERVED_MEMORY = $(BASE:{n})",
    "SHARE = 1.{n}",
    "BASE = {n}00",
    "CLAIM_WORKLIFE = {n}1",
    "STARTD.CLAIM_WORKLIFE = {n}2",
    "MODIFY_REQUEST_EXPR_REQUESTMEMORY = quantize(RequestMemory, {{{n}12}})",
    "JOB_DEFAULT_REQUESTMEMORY = {n}024",
    "JOB_DEFAULT_REQUESTMEMORY = $(BASE:100) + {n}",
    "SYSTEM_PERIODIC_REMOVE = NumJobStarts > {n}",
    "NEGOTIATOR_INTERVAL = {n}1",
    "SITE_COLOUR = shade{n}",
]
BUILDING_LINES = [
    "BASE = $(BASE:1) + {n}",
    "START = ($(START)) && RequestCpus < {n}0",
    "Rack{n} = {n}\nSTARTD_ATTRS = $(STARTD_ATTRS) Rack{n}",
    "Project{n} = {n}\nSUBMIT_ATTRS = Project{n}, $(SUBMIT_ATTRS:Base)",
    "JOB_TRANSFORM_T{n} @=end\nSET Mark {n}\nSET Other 1\n@end\nJOB_TRANSFORM_NAMES = $(JOB_TRANSFORM_NAMES) T{n}",
    "use POLICY : Hold_If_Memory_Exceeded",
    "use POLICY : Always_Run_Jobs",
    "use FEATURE : PartitionableSlot",
    "if version >= 23.0\nCLAIM_WORKLIFE = {n}3\nelse\nCLAIM_WORKLIFE = 1\nendif",
    "if defined SHARE\nRESERVED_MEMORY = {n}4\nendif",
]
BY_MACHINE = "IS_LARGE = $(DETECTED_MEMORY) > 10000\nif $INT(IS_LARGE)\nRESERVED_MEMORY = {n}5\nendif"
FILE_NAMES = ["00-base", "10-site.conf", "99-last.conf", "Site", "local.conf", "zz-slotwise.conf", "zzz", "zz~x", "ü"]
DAEMONS = {"submit": "MASTER SCHEDD", "manager": "MASTER, COLLECTOR, NEGOTIATOR"}


def lines(random, choices, most=3):
    return "".join(f"{random.choice(choices).format(n=random.randint(1, 9))}\n" for _ in range(random.randint(1, most)))


class Host:
    """One machine's config. Slotwise is shown its folder, its condor_config, or a dump of it."""

    def __init__(self, random, home, role):
        self.home, self.root = home, home / "condor_config"
        self.shown = random.choice(["folder", "root", "root", "root", "dump", "verbose", "summary"])
        count = 1 if self.shown == "folder" else random.choice([0, 1, 1, 1, 2])
        self.folders = [home / name for name in ["shipped", "config.d"][2 - count :]]
        self.locals = [
            home / name for name in ["local", "extra"][: 0 if self.shown == "folder" else random.randint(0, 2)]
        ]
        choices = PLAIN_LINES + BUILDING_LINES + ([BY_MACHINE] if self.shown in ("folder", "root") else [])
        home.mkdir()
        daemons = f"DAEMON_LIST = {DAEMONS.get(role, 'MASTER STARTD')}\n"
        for folder in self.folders:
            folder.mkdir()
            for name in random.sample(FILE_NAMES, random.randint(0, 3)):
                (folder / name).write_text(lines(random, choices))
            (folder / "zzzz.rpmsave").write_text("MEMORY = 1\n")
        for file in self.locals:
            # A plain dump does not say what a later file sets, so there the plan has the admin look.
            file.write_text("CONTACT = root\n" if self.shown == "dump" else lines(random, choices))
        names = {"LOCAL_CONFIG_DIR": self.folders, "LOCAL_CONFIG_FILE": self.locals}
        text = "".join(f"{knob} = {', '.join(map(str, paths))}\n" for knob, paths in names.items() if paths)
        if self.shown == "folder":
            (self.folders[0] / "00-role").write_text(daemons)
        else:
            text += daemons + lines(random, choices)
        self.root.write_text(text)

    def path(self):
        """What Slotwise is given today."""
        if self.shown in ("folder", "root"):
            return self.folders[0] if self.shown == "folder" else self.root
        (self.home / "dump.txt").write_text(self._dump())
        return self.home / "dump.txt"

    def _dump(self):
        """In the three forms of condor_config_val."""
        policy = sw.Policy.read(self.root, RELEASE)
        settings = policy.config.general_table("execute", frozenset())[0].settings
        files = [file.path for file in policy.sources[0].files]

        def line(name):
            raw = settings[name].raw
            return f"{name} @=end\n{raw}\n@end\n" if "\n" in raw else f"{name} = {raw}\n"

        if self.shown == "summary":
            by_file = {file: [name for name in settings if settings[name].place.file == file] for file in files}
            parts = (f"\n#\n# from {file}\n#\n{''.join(map(line, names))}" for file, names in by_file.items())
            return f"# condor_config_val $CondorVersion: 25.7.2 $\n{''.join(parts)}"
        at = {name: f" # at: {each.place}\n" if self.shown == "verbose" else "" for name, each in settings.items()}
        body = "".join(line(name) + at[name] for name in sorted(settings))
        if self.shown == "verbose":  # The real one lists no files.
            return f"# Configuration from machine: node\n{body}"
        listing = "".join(f"#\t{file}\n" for file in files)
        return f"# Configuration from machine: node\n{body}# Contributing configuration file(s):\n{listing}"

    def contents(self):
        files = (path for path in self.home.rglob("*") if path.is_file() and path.name != "dump.txt")
        return {path: path.read_text().rstrip() for path in files}


class Site:
    """One config for the whole pool, one for each role, or also one for each class."""

    def __init__(self, random, folder):
        roles = random.choice(
            [[""], ["execute", "submit", "manager"], [*(f"execute:{name}" for name in CLASSES), "submit", "manager"]]
        )
        self.hosts = {role: Host(random, folder / (role.replace(":", "-") or "all"), role) for role in roles}

    def read(self):
        paths = {role: host.path() for role, host in self.hosts.items()}
        by_class = {name: paths.pop(f"execute:{name}") for name in CLASSES if f"execute:{name}" in paths}
        return sw.Policy.read(paths.pop("", None), RELEASE, **paths, **({"execute": by_class} if by_class else {}))

    def proposal(self, random, today):
        kind = random.choice(["typed", "typed", "for a class", "taken out", "defrag"])
        own = [
            each
            for each in today.statements
            if not re.search("CONFIG|CONTACT|DAEMON_LIST|IS_LARGE|'MEMORY_EXCEEDED'", repr(each))
        ]
        if kind == "taken out" and own:
            gone = random.sample(own, min(len(own), 2))
            return replace(
                today, statements=tuple(each for each in today.statements if all(each is not one for one in gone))
            )
        if kind == "for a class" and today.execute_classes:
            everywhere = today.updated(**random.choice([{}, {"CLAIM_WORKLIFE": 77}]))
            return everywhere.updated(where=random.choice(CLASSES), RESERVED_MEMORY=random.randint(1, 999))
        choices = PLAIN_LINES + BUILDING_LINES
        if not any(source.is_dump for source in today.sources):
            choices = [*choices, BY_MACHINE]
        text = lines(random, choices)
        if kind == "defrag" and "DEFRAG" not in today.expand("DAEMON_LIST"):
            text += "DAEMON_LIST = $(DAEMON_LIST) DEFRAG\n"
        return replace(today, statements=today.statements + sw.Policy.parse(text, RELEASE).statements)

    def hosts_of(self, role):
        return [host for own, host in self.hosts.items() if own in ("", role) or own.startswith(f"{role}:")]

    def follow(self, plan):
        for role, name, text in plan.files.itertuples(index=False):
            for host in self.hosts_of(role):
                with (host.folders[-1] / name).open("x") as file:
                    file.write(text)
        for _, path, text in plan.edits.itertuples(index=False):
            with Path(path).open("a") as file:
                file.write(text)

    def go_back(self, plan):
        """By the commands of the way back, on this site's own files."""
        for words in map(
            shlex.split, re.findall(r"(?m)^[^#].*", plan.steps.set_index("step")["commands"]["The way back"])
        ):
            if words[0] == "rm":
                for file in [file for host in self.hosts.values() for file in host.home.rglob(Path(words[1]).name)]:
                    file.unlink()
            else:
                assert any(Path(words[-1]).is_relative_to(host.home) for host in self.hosts.values())
                subprocess.run(words, check=True)
