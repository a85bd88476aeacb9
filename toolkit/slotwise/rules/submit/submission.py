"""One job on its way into the queue, with a record of where each part of it comes from."""

from dataclasses import dataclass, field
from typing import NamedTuple

from slotwise.classad.evaluator import value_of
from slotwise.classad.tree import TRUE, Attribute, Expr, terms
from slotwise.classad.values import Value
from slotwise.errors import NOWHERE, InputError, Place
from slotwise.policy.config import Config
from slotwise.rules.submit.appended import Universe


class Source(NamedTuple):
    """A knob or a submit command. With no place it is a default, or was set by `updated`."""

    name: str
    place: Place = NOWHERE

    @classmethod
    def knob(cls, config: Config, name: str) -> "Source":
        return cls(name, config.place(name))

    def __str__(self) -> str:
        return f"{self.name} ({self.place})" if str(self.place) else self.name


BUILT_IN = Source("condor_submit")


class Command(NamedTuple):
    name: str
    """As it is spelt in the file."""
    text: str
    place: Place

    @property
    def source(self) -> Source:
        return Source(self.name, self.place)


class Step(NamedTuple):
    stage: str
    outcome: str
    source: Source


@dataclass
class Submission:
    ad: dict[str, Expr] = field(default_factory=dict)
    """By lower-case name."""
    sources: dict[str, Source] = field(default_factory=dict)
    """Of the attributes, likewise."""
    clause_sources: dict[Expr, Source] = field(default_factory=dict)
    universe: Universe = field(default_factory=Universe)
    runtime: str | None = None
    """Docker or Container, where condor_submit knows it for such a job. A `+WantDocker` line does not tell it."""
    retries: str | None = None
    """As a retry_request_memory line."""
    retry_source: Source = BUILT_IN
    disk_retries: Command | None = None
    passed_over: dict[str, str] = field(default_factory=dict)
    """Commands whose effect is not followed, and why."""
    unknown: set[str] = field(default_factory=set)
    """Attributes that the job has, but whose values the text does not tell."""
    is_whole: bool = True
    """If false it stands for many jobs, and may have attributes that its ad does not show."""
    misspelt_resources: set[str] = field(default_factory=set)
    """Custom resources that it asks for by mistake, and that no machine will have."""
    steps: list[Step] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    """What condor_submit would warn of."""
    admitted: Expr = TRUE
    """Whether it meets the submit requirements, which may depend on a symbol."""
    refusals: list[InputError] = field(default_factory=list)
    """Why the site's policy keeps the job out of the queue."""
    notes: list[str] = field(default_factory=list)
    file: str | None = None
    """The name of its submit text."""

    def is_written(self, source: Source) -> bool:
        """Whether a source is a line of the job's own text."""
        return self.file is not None and source.place.file == self.file

    def assign(self, name: str, tree: Expr, source: Source) -> None:
        self.ad[name.lower()], self.sources[name.lower()] = tree, source
        if name.lower() == "requirements":
            self.clause_sources = dict.fromkeys(terms("&&", tree), source) | self.clause_sources

    def value(self, name: str) -> Value:
        """An attribute's value with no machine in view."""
        return value_of(Attribute(name, "my"), self.ad)

    def clauses(self) -> dict[Expr, Source]:
        """The parts of Requirements, in their order."""
        parts = terms("&&", self.ad.get("requirements", TRUE))
        return {clause: self.clause_sources.get(clause, BUILT_IN) for clause in parts}
