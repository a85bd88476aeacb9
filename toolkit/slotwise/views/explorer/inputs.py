"""What the explorer works on, and where it came from: a sample, a case, a site, or files by path, upload or paste."""

import tempfile
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from slotwise.errors import InputError, InputWarning
from slotwise.inputs import samples
from slotwise.inputs.presence import with_presence
from slotwise.inputs.readers import read_jobs, read_machines
from slotwise.policy.policy import Policy
from slotwise.results import Scenario
from slotwise.saving import as_path
from slotwise.studies.site.read import Site

GIVEN, LOADED = "As passed to explore()", "Your files"
POLICY, RELEASE, SITE = "policy", "release", "site"
PARTS = {POLICY: "Config", "machines": "Machines", "jobs": "Jobs"}


@dataclass(frozen=True)
class File:
    """A path to read, or the content of a file that was uploaded or pasted."""

    name: str
    path: str = ""
    content: bytes | None = None
    typed_path: str = ""
    pasted: str = ""

    def read(self, part: str, release: str) -> Any:
        if self.content is not None:
            with tempfile.TemporaryDirectory(prefix="slotwise-") as folder:
                (path := Path(folder, self.name)).write_bytes(self.content)
                return File(self.name, str(path)).read(part, release)
        with warnings.catch_warnings(action="ignore", category=InputWarning):  # The page's notes say the same.
            if part == POLICY:
                return Policy.read(self.path, release)
            return read_machines(self.path) if part == "machines" else read_jobs(self.path)


@dataclass(frozen=True, eq=False)
class Inputs:
    choice: str
    """A sample's or a case's name, GIVEN or LOADED."""
    scenario: Scenario
    origins: Mapping[str, str]
    """For each part, in a few words."""
    sample_parts: frozenset[str]
    release: str = ""
    """The user's own, as typed. A sample's must not pass for it."""
    files: Mapping[str, File] = field(default_factory=dict)
    """The one that was last asked for, for each part."""
    refusals: Mapping[str, str] = field(default_factory=dict)
    """Why that file, or the release, is not in use."""
    site_summary: str = ""
    """What was found in the site that was loaded, and what is missing."""
    machines_as_read: Any = None
    """Those of a file, before the jobs gave their stays."""

    @classmethod
    def of(cls, choice: str, given: Mapping[str, Any], release: str = "") -> "Inputs":
        if choice in samples.cases():
            origins = dict.fromkeys(PARTS, f"case {choice}")
            return cls(choice, Scenario(*samples.case(choice)), origins, frozenset(PARTS), release)
        name, given = (samples.DEFAULT, given) if choice == GIVEN else (choice, {})
        parts = {part: given[part] if part in given else getattr(samples, part)(name) for part in PARTS}
        names = {part: getattr(given[part], "attrs", {}).get("sample") if part in given else name for part in PARTS}
        origins = {part: f"synthetic {name}" if name else "as given" for part, name in names.items()}
        if isinstance(given.get(POLICY), Policy):
            release = given[POLICY].release
        return cls(choice, Scenario(**parts), origins, frozenset(part for part in PARTS if names[part]), release)

    @property
    def title(self) -> str:
        distinct = set(self.origins.values())
        each = "; ".join(f"{PARTS[part].lower()}: {origin}" for part, origin in self.origins.items())
        return f"{distinct.pop() if len(distinct) == 1 else each}; HTCondor {self.scenario.policy.release}"

    @property
    def complaints(self) -> list[str]:
        """Each refusal, with what is in use instead."""
        in_use = {**self.origins, RELEASE: self.scenario.policy.release, SITE: self.title}
        in_use |= {part: f"{file.name}, as before" for part, file in self.files.items() if file.name == in_use[part]}
        return [
            f"{PARTS.get(part, part.capitalize())} not loaded: {reason} In use instead: {in_use[part]}."
            for part, reason in self.refusals.items()
        ]

    @property
    def borrows_config(self) -> bool:
        """Whether the user's own machines or jobs run under a sample's config."""
        return POLICY in self.sample_parts and len(self.sample_parts) < len(PARTS)

    def with_file(self, part: str, file: File) -> "Inputs":
        """The file is read now, even if it was read before."""
        if part == SITE:
            return self.of_site(file)
        if part == POLICY and not self._usable_release:
            raise InputError("the defaults differ between HTCondor releases", "Enter your release, and it will load")
        value = file.read(part, self._usable_release)
        inputs = self._with_part(part, value, file.name)
        if part != POLICY:
            inputs = inputs._with_stays(value if part == "machines" else self.machines_as_read)
        return replace(inputs.forgiven(part), choice=LOADED, files={**self.files, part: file})._with_own_config()

    @classmethod
    def of_site(cls, file: File) -> "Inputs":
        """It takes the place of all else, the release too."""
        site = Site(file.path)
        origins, summary = dict.fromkeys(PARTS, file.name), site.summary.replace(str(as_path(file.path)), file.name, 1)
        return cls(LOADED, site.scenario, origins, frozenset(), site.policy.release, {SITE: file}, {}, summary)

    def with_release(self, text: str) -> "Inputs":
        inputs = replace(self.forgiven(RELEASE), release=text)
        if not (release := text.strip()):
            return inputs
        # It corrects the release, and is no upgrade: a dump's lines stay as they are.
        scenario = replace(self.scenario, policy=replace(self.scenario.policy, release=release))
        return replace(inputs, scenario=scenario)._with_own_config()

    def refused(self, part: str, file: File, error: InputError) -> "Inputs":
        return replace(self, files={**self.files, part: file}, refusals={**self.refusals, part: str(error)})

    def with_refused_release(self, text: str, error: InputError) -> "Inputs":
        return replace(self, release=text, refusals={**self.refusals, RELEASE: str(error)})

    def forgiven(self, part: str) -> "Inputs":
        """Without a refusal, and without the file that was refused."""
        if part not in self.refusals:
            return self
        return replace(
            self,
            files={name: file for name, file in self.files.items() if name != part},
            refusals={name: reason for name, reason in self.refusals.items() if name != part},
        )

    @property
    def _usable_release(self) -> str:
        return "" if RELEASE in self.refusals else self.release.strip()

    def _with_part(self, part: str, value: Any, origin: str) -> "Inputs":
        return replace(
            self,
            scenario=replace(self.scenario, **{part: value}),
            origins={**self.origins, part: origin},
            sample_parts=self.sample_parts - {part},
            site_summary="",
        )

    def _with_stays(self, as_read: Any) -> "Inputs":
        if as_read is None:
            return self
        scenario = replace(self.scenario, machines=with_presence(as_read, self.scenario.jobs))
        return replace(self, scenario=scenario, machines_as_read=as_read)

    def _with_own_config(self) -> "Inputs":
        """A pool of the user's own runs its release's defaults until it is given a config."""
        if self.borrows_config and self._usable_release:
            return self._with_part(POLICY, Policy(self._usable_release), "stock")
        return self
