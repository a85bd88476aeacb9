"""The command that makes a result again. Where none would give the same figures, there is none."""

import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, fields
from pathlib import PurePath
from string import ascii_uppercase
from typing import Any

import pandas as pd

from slotwise.classad.tree import Literal
from slotwise.classad.unparser import unparse
from slotwise.errors import HIDDEN, InputError
from slotwise.inputs import samples
from slotwise.inputs.notes import rows_read_of
from slotwise.inputs.presence import with_presence
from slotwise.inputs.readers import reads_back
from slotwise.model.assumptions import Assumptions
from slotwise.policy.knobs import knob_named, unprefixed
from slotwise.policy.overrides import as_override, lines_after, overruled
from slotwise.policy.policy import Policy
from slotwise.policy.roles import missing_roles
from slotwise.policy.statements import POOL, Assignment, Scope
from slotwise.results import Inputs
from slotwise.studies.explain.explain import is_a_clause
from slotwise.studies.recommend.search import Limits
from slotwise.views.input_files import Provenance

_MOST_LINES = 12
"""A longer policy is better given as a file."""
_WITHOUT_BASELINE = ("advise", "backtest", "diagnose", "formula", "recommend", "vms")
_OF_A_REPLAY = ("limit_passed_at", "image_size_kib", "max_futile_restarts", "claim_delay_s", "start_delay_s")
_ASSUMPTIONS = {
    "advise": ("limit_passed_at", "image_size_kib"),
    "explain": ("image_size_kib",),
    "diagnose": _OF_A_REPLAY,
    "replay": _OF_A_REPLAY,
    "backtest": _OF_A_REPLAY,
    "rollout": _OF_A_REPLAY,
    "verify": _OF_A_REPLAY,
}
_SAID_BY_OTHERS = ("vary", "max_risk")
_CHANGES = {"--set": "", "--new-machines": "machines="}
"""What --option can say, and how."""
_STUDY_FILE = "studied.slotwise"


def assumptions_read_by(study: str) -> tuple[str, ...]:
    return _ASSUMPTIONS.get(study, tuple(each.name for each in fields(Assumptions)))


class NoCommandError(Exception):
    """With what no option can say."""


class CommandLine:
    """`found` is by the input's option. Given `disguised`, a value that is not the same in those is not shown."""

    def __init__(
        self,
        study: str,
        inputs: Inputs,
        found: Mapping[str, Provenance],
        disguised: Inputs | None,
        file_named: Callable[[str], str],
    ) -> None:
        self._study, self._inputs, self._found = study, inputs, found
        self._disguised, self._file_named = disguised or inputs, file_named
        self._hides = disguised is not None
        self._sample = next(filter(None, (each.sample for name, each in found.items() if "new-" not in name)), None)
        self._site = self._usable_site()
        # --sample does not go with --site, and would bring its jobs.
        if self._site or (study in ("check", "diagnose", "rollout") and "jobs" not in inputs.tables):
            self._sample = None
        self._is_sample_used = False
        self.python_first: list[str] = []
        """Lines that save what came from no file."""
        self.copies: list[str] = []
        """The files that it names in the place of those that have changed."""
        self.paths: list[str] = []
        """The others that it names."""

    def _usable_site(self) -> Provenance | None:
        """--site gives every input that the subcommand reads, and of two tables `profile` takes the jobs."""
        brought = {
            "check": "jobs",
            "diagnose": "jobs",
            "rollout": "jobs",
            "profile": "jobs",
            "formula": "machines",
        }.get(self._study)
        if brought and brought not in self._inputs.tables:
            return None
        return next((each for name, each in self._found.items() if each.site and "new-" not in name), None)

    def _is_from_the_site(self, found: Provenance) -> bool:
        """A site's files can change between two readings."""
        if not (self._site and found.site == self._site.site):
            return False
        count = min(len(found.files), len(self._site.files))
        return found.files[:count] == self._site.files[:count] and found.is_on_disk == self._site.is_on_disk

    def text(self, report_file: str) -> str:
        file = _plainly_a_path(report_file)
        if self._study == "verify":
            return _joined(["verify", *self._two_sites(), *self._options(), *self._arguments(), "--report", file])
        if self._study != "compare":
            return _joined([self._study, *self._words(), "--report", file])
        return _joined(["report", file, *(self.comparison_words() or self.study_words("result", _STUDY_FILE))])

    def comparison_words(self) -> list[str]:
        """Empty if only a saved study can give the comparison."""
        saved = self._found.get("study")
        if saved and saved.is_on_disk:
            return []
        try:
            _joined(words := self._words())
        except NoCommandError:
            return []
        return [] if self.python_first else words

    def study_words(self, variable: str, file: str) -> list[str]:
        """`variable` holds the comparison in Python, from where it is saved if need be."""
        self.python_first, self.copies, self.paths = [], [], []
        saved = self._found.get("study")
        if saved and saved.is_on_disk:
            return self._files("study")
        self.python_first = [f'sw.Study.of({variable}).save("{file}")']
        return ["--study", file]

    def _two_sites(self) -> list[str]:
        words = []
        for names in (("baseline", "machines", "jobs"), ("config", "new-machines", "new-jobs")):
            found = [self._found[name] for name in names]
            config, policy = found[0], self._inputs.policies[names[0]]
            is_one_site = all(each.site == config.site and each.files == config.files for each in found)
            if not (config.site and is_one_site and config.as_read and lines_after(config.as_read, policy) == []):
                raise NoCommandError("the command takes two sites just as their folders hold them")
            words += self._named("site", config, config.paths[:1])[1:]
        before, after = (self._inputs.policies[name].release for name in ("baseline", "config"))
        return [*words, "--release", before, *(["--new-release", after] if after != before else [])]

    def _words(self) -> list[str]:
        inputs = self._inputs
        if "config" not in inputs.policies and self._study != "profile":
            raise NoCommandError("the table no longer knows its inputs")
        if self._study == "risk" and "seed" not in inputs.options:
            raise NoCommandError("this risk is a part of a comparison, from all of whose replays it comes")
        words = [*self._submit_file(), *(self._named("site", self._site, self._site.paths[:1]) if self._site else [])]
        words += [word for name in inputs.tables for word in self._table(name)]
        words += self._policies() if inputs.policies else []
        words += ["--sample", self._sample] if self._sample and self._is_sample_used else []
        return [*words, *self._options(), *self._arguments()]

    def _files(self, option: str, source: str | None = None) -> list[str]:
        found = self._found[source or option]
        return self._named(option, found, found.paths[1:] if found.site else found.paths)

    def _named(self, option: str, found: Provenance, paths: list[tuple[Scope, str]]) -> list[str]:
        words = []
        for scope, path in paths:
            name = self._file_named(path)
            if not found.is_on_disk:
                name = f"copy-of-{re.sub(r'[*?]', 'x', PurePath(name).name)}"
            if path != os.devnull:
                (self.paths if found.is_on_disk else self.copies).append(name)
            words += [f"--{option}", self._role(scope) + _plainly_a_path(name)]
        return words

    def _role(self, scope: Scope) -> str:
        if not scope.machine_class:
            return f"{scope.role}=" if scope.role else ""
        if "=" in scope.machine_class:
            raise NoCommandError("the name of a class holds a `=`")
        is_shown = any(scope.machine_class in each.machine_classes for each in self._disguised.policies.values())
        return f"execute:{scope.machine_class if is_shown else HIDDEN}="

    def _submit_file(self) -> list[str]:
        text, clause = self._inputs.arguments.get("submit_text"), self._inputs.options.get("clause")
        if self._inputs.submit_file:
            return self._files("submit file")[1:]
        if text is None or (self._study == "explain" and text == "queue" and not clause) or self._is_clause_only:
            return []
        self.python_first.append('pathlib.Path("studied.sub").write_text(submit_text)')
        return ["studied.sub"]

    @property
    def _is_clause_only(self) -> bool:
        inputs = self._inputs
        return self._study == "explain" and not inputs.submit_file and is_a_clause(inputs.arguments["submit_text"])

    def _table(self, name: str) -> list[str]:
        found, table = self._found[name], self._inputs.tables[name]
        takes_only_a_file = "new-" in name or (name == "machines" and self._study in ("formula", "profile"))
        if found.sample and found.sample == self._sample and not takes_only_a_file:
            self._is_sample_used = True
            return []
        if self._is_from_the_site(found) and "new-" not in name:
            return []
        if not found.files or found.site:
            return [f"--{name}", self._saved_table(name, table)]
        words = self._files(name)
        for header, target in found.columns.items():
            if "=" in header:
                raise NoCommandError("a header holds a `=`")
            words += [f"--{name[:-1]}-column", HIDDEN if self._hides else f"{header}={target or ''}"]
        return words

    def _saved_table(self, name: str, table: pd.DataFrame) -> str:
        if self._study == "compare" or not reads_back(table, "jobs" if name == "jobs" else "machines"):
            raise NoCommandError(f"the {name} were made in Python, and would not be read back as they are")
        argument = {"profile": "table", "formula": 'result.inputs.tables["machines"]'}.get(self._study, name)
        jobs = self._inputs.tables.get("jobs")
        if name == "machines" and jobs is not None and with_presence(table, jobs) is not table:
            argument += '.assign(from_s=float("nan"))'  # Or the command would work out stays.
        self.python_first.append(f'{argument}.to_parquet("studied-{name}.parquet", index=False)')
        if rows_read_of(table) != len(table):
            self.python_first.append("# It does not keep the count of the records that the first reader left out.")
        return f"studied-{name}.parquet"

    def _policies(self) -> list[str]:
        today, policy = self._inputs.policies.get("baseline"), self._inputs.policies["config"]
        release = (today or policy).release
        words = ["--release", release]
        if policy.release != release:
            if self._study != "compare":
                raise NoCommandError("the baseline has another release")
            words += ["--new-release", policy.release]
        if not today:
            return [*self._policy("config", "--set" if self._study in _WITHOUT_BASELINE else "--set-today"), *words]
        grid = {knob: list(map(str, values)) for knob, values in self._inputs.arguments.get("grid", {}).items()}
        if overruled(policy, today, grid):
            raise NoCommandError("a knob is both set and varied")
        lines, sample = lines_after(today.under(policy.release), policy), self._found["baseline"].sample
        has_other_change = policy.release != release or len(self._inputs.tables) > 2
        could_be_sample = sample == self._sample and self._study in ("compare", "rollout") and not has_other_change
        if sample and could_be_sample and (today, policy) == _policies_of(sample, release):
            self._is_sample_used = True
            return words
        if lines is not None and len(lines) <= _MOST_LINES and (lines or has_other_change):
            return [*self._policy("config", "--set-today", "baseline"), *self._lines("--set", lines, "config"), *words]
        return [
            *self._policy("baseline", "--set-today", None, True),
            *self._policy("config", "--set", None, True),
            *words,
        ]

    def _policy(self, option: str, setter: str, source: str | None = None, needs_a_file: bool = False) -> list[str]:
        name = source or option
        found, policy = self._found[name], self._inputs.policies[name]
        lines = lines_after(found.as_read, policy) if found.as_read else None
        if found.site:  # The site's own config is only today's, and gives way to that of any option.
            is_given = self._is_from_the_site(found) and (len(found.paths) > 1 or not needs_a_file)
        else:  # A site would fill in the roles that these paths leave out.
            is_given = not (self._site and found.paths) or any(scope == POOL for scope, _ in found.paths)
        if lines is None or len(lines) > _MOST_LINES or not is_given:
            return [f"--{option}", self._saved_policy(name, policy)]
        settings = self._lines(setter, lines, name)
        if found.sample and found.sample == self._sample and not needs_a_file:
            self._is_sample_used = True
            return settings
        if found.files or found.paths:
            return [*self._files(option, name), *settings]
        if needs_a_file or self._is_sample_used or self._site or not self._inputs.tables:  # Or theirs would be read.
            return [f"--{option}", os.devnull, *settings]
        return settings

    def _lines(self, option: str, lines: list[Assignment], policy_name: str) -> list[str]:
        words = []
        for line in lines:
            is_known = knob_named(unprefixed(line.name)) is not None
            is_shown = not self._hides or (is_known and line in self._disguised.policies[policy_name].statements)
            words += [option, as_override(line) if is_shown else HIDDEN]
        return words

    def _saved_policy(self, name: str, policy: Policy) -> str:
        if self._study == "compare" or not _survives_as_text(policy):
            raise NoCommandError("a policy was made in Python, and one config file cannot hold it")
        argument = "baseline" if name == "baseline" else "proposal" if self._study == "rollout" else "policy"
        self.python_first.append(f'pathlib.Path("studied-{argument}.conf").write_text({argument}.to_config())')
        return f"studied-{argument}.conf"

    def _options(self) -> Iterator[str]:
        options = dict(self._inputs.options)
        if not options.get("job"):
            options["job"] = None
        if "jobs" not in self._inputs.tables:
            options["seed"] = None
        for name, value in options.items():
            if value is not None and name not in _SAID_BY_OTHERS:
                is_shown = not isinstance(value, str) or self._disguised.options.get(name) == value
                yield from (f"--{name.replace('_', '-')}", str(value) if is_shown else HIDDEN)

    def _arguments(self) -> Iterator[str]:
        for name, value in self._inputs.arguments.items():
            is_for_no_replay = self._study == "rollout" and "jobs" not in self._inputs.tables
            words = [] if value is None or is_for_no_replay else self._argument(name, value)
            if (
                name in ("by", "grid", "space", "values", "submit_text")
                and self._disguised.arguments.get(name) != value
            ):
                words = [word if word.startswith("--") else HIDDEN for word in words]
            yield from words

    def _argument(self, name: str, value: Any) -> list[str]:
        match name:
            case "assumptions":
                changed = _changed(value, Assumptions())
                read = [each for each in changed if each in assumptions_read_by(self._study)]
                return [word for each in read for word in ("--assume", f"{each}={changed[each]}")]
            case "limits":
                changed = _changed(value, Limits())
                return [word for each in changed for word in (f"--{each.replace('_', '-')}", str(changed[each]))]
            case "presume_default":
                return [] if value else ["--no-presume-default"]
            case "by":
                return [word for column in value or ["cpus"] for word in ("--by", column)]
            case "window":
                return ["--window", *map(str, value)]
            case "grid" | "space":
                return _varied(value)
            case "values":
                return [word for each in value for word in ("--given", f"{each}={unparse(Literal(value[each]))}")]
            case "submit_text":
                return ["--clause", value] if self._is_clause_only else []
        raise NoCommandError(f"no option says `{name}`")


class OptionsCommand:
    """The command for several comparisons: with --option where they differ only in lines and machines."""

    def __init__(self, commands: Sequence[CommandLine], names: Sequence[str]) -> None:
        self._words = _as_options([each.comparison_words() for each in commands], names)
        if not self._words:
            for number, each in enumerate(commands):
                self._words += each.study_words(f"comparisons[{number}]", f"option-{number + 1}.slotwise")
        self.python_first = [line for each in commands for line in each.python_first]
        if self.python_first:
            self.python_first.insert(0, "# comparisons is a list of the options' results, in the report's order.")
        self.copies = [name for each in commands for name in each.copies]
        self.paths = [name for each in commands for name in each.paths]

    def text(self, report_file: str) -> str:
        return _joined(["report", _plainly_a_path(report_file), *self._words])


def _as_options(commands: Sequence[list[str]], names: Sequence[str]) -> list[str]:
    """Empty if that cannot be done."""
    shared, own = [], []
    if len(set(names)) < len(names) or not all(name.isprintable() and not re.search("[:=]", name) for name in names):
        names = ascii_uppercase[: len(names)]
    for words, name in zip(commands, names, strict=True):
        places = [place for place, word in enumerate(words) if word in _CHANGES]
        if not places or words.count("--new-machines") > 1:
            return []
        shared.append([word for place, word in enumerate(words) if not {place, place - 1} & set(places)])
        own += [word for at in places for word in ("--option", f"{name}:{_CHANGES[words[at]]}{words[at + 1]}")]
    is_shared = all(words == shared[0] for words in shared) and "--baseline" not in shared[0]
    return [*shared[0], *own] if is_shared and "--new-machine-column" not in shared[0] else []


def _policies_of(sample: str, release: str) -> tuple[Policy, Policy]:
    return samples.policy(sample, release), samples.proposal(sample, release)


def _changed(value: Any, default: Any) -> dict[str, Any]:
    return {name: each for name, each in asdict(value).items() if each != getattr(default, name)}


def _varied(grid: Mapping[str, Any]) -> list[str]:
    texts = {knob: ["" if value is None else str(value) for value in values] for knob, values in grid.items()}
    if not texts or not all(texts.values()) or any(";" in text for values in texts.values() for text in values):
        raise NoCommandError("--vary cannot list those values")
    return [word for knob, values in texts.items() for word in ("--vary", f"{knob}={';'.join(values)}")]


def _survives_as_text(policy: Policy) -> bool:
    if any(statement.scope.role for statement in policy.statements) or missing_roles(policy):
        return False
    try:
        return not Policy.parse(policy.to_config(), policy.release).diff(policy)
    except InputError:
        return False


def _plainly_a_path(name: str) -> str:
    """One that cannot be taken for an option or a role."""
    return f"./{name}" if re.match(r"-|~|(submit|manager|execute)[=:]", name) else name


def _joined(words: list[str]) -> str:
    if not all(word.isprintable() for word in words):
        raise NoCommandError("a value runs over several lines")
    return shlex.join(["slotwise", *words])
