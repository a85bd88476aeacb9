"""A user who makes random moves in the explorer, and keeps an account of what was meant without asking the explorer.

The page is an object with the user's hands and eyes: tests/views/test_random_moves.py has one for the widgets in the
kernel and one for Chromium.
"""

import io
import random
import re
import zipfile
from dataclasses import dataclass, field, replace
from html import unescape

import numpy as np
import pandas as pd
import pytest

import slotwise as sw

DEFAULT, MODIFY, MEMORY, VM = "JOB_DEFAULT_REQUESTMEMORY", "MODIFY_REQUEST_EXPR_REQUESTMEMORY", "MEMORY", "VM_MEMORY"
KNOBS = (DEFAULT, MODIFY, MEMORY, VM)
RELEASE, MOVES = "25.7", 30
RAM_MIB = {"small": 7900, "usual": 31900, "large": 96300}
_QUANTUM, _FACTOR = "quantize(RequestMemory, {%d})", "%g * $(DETECTED_MEMORY)"
_WRITTEN = {DEFAULT: "%d", MODIFY: _QUANTUM, MEMORY: _FACTOR, VM: "%d"}
_CONFIGS = [
    {DEFAULT: "4096", MODIFY: _QUANTUM % 512, VM: "4096"},
    {DEFAULT: "9000", MODIFY: _QUANTUM % 100, MEMORY: "30000", VM: "1000"},
    {DEFAULT: "3GB", MODIFY: _QUANTUM % 6000, MEMORY: _FACTOR % 0.93, VM: "50000"},
]
_TYPED = {
    DEFAULT: ["1024", "2000", "2GB", "1500 * RequestCpus"],
    MODIFY: [_QUANTUM % 256, _QUANTUM % 100, "quantize(RequestMemory, {1024, 3000})"],
    MEMORY: [_FACTOR % 1.15, _FACTOR % 1.33, "$(DETECTED_MEMORY) + 9000"],
    VM: ["2048", "777"],
}
_BEYOND = {
    DEFAULT: ["20GB", "100"],
    MODIFY: [_QUANTUM % 7000],
    MEMORY: ["3200", "500000", _FACTOR % 6, _FACTOR % 0.3],
    VM: ["40000"],
}
_NUMBERS = {DEFAULT: {"2GB": 2048, "12,000": 12000}, MODIFY: {"1 GB": 1024, "5000": 5000}, MEMORY: {"5.5": 5.5}}
_MISTYPED = {DEFAULT: "2GiB", MODIFY: "quantize(RequestMemory, {128}", MEMORY: "2 * DETECTED_MEMORY", VM: "RAM / 2"}
_BAD_LINES = ["CLAIM_WORKLIFE 600", "if true", "RESERVED_MEMORY = 2 * ("]
_OTHER_LINES = ["# for the committee", "claim_worklife=600", "NEGOTIATOR_INTERVAL   = 30"]


@dataclass(frozen=True)
class Meant:
    lines: tuple = ()
    bad_line: str = ""
    mistyped: dict = field(default_factory=dict)
    pin: tuple | None = None

    def with_knob(self, knob, text):
        kept = [line for line in self.lines if not line.startswith(f"{knob} =")]
        mistyped = {name: each for name, each in self.mistyped.items() if name != knob}
        return replace(self, lines=(*kept, f"{knob} = {text}") if text else tuple(kept), mistyped=mistyped)


def write_jobs(path, seed):
    """Synthetic."""
    draw, count = np.random.default_rng(seed), 240 + seed
    columns = {
        "submit_s": np.sort(draw.integers(0, 40_000, count)),
        "runtime_s": draw.integers(1800, 14_000, count),
        "cpus": 1,
        "request_memory_mib": draw.choice([np.nan, np.nan, 1500, 2500, 6000], count),
        "peak_memory_mib": draw.integers(200, 1400, count),
    }
    pd.DataFrame(columns).to_csv(path, index=False)


class User:
    def __init__(self, seed, folder):
        self.random, self.folder, self.log = random.Random(seed), folder, []
        self.meant, self.earlier, self.shown_class, self.has_plan = Meant(), [], "usual", False
        self.jobs_seed, self._compared, self._carried = 0, (None, None), None
        self.study_file = folder / "opened.slotwise"
        rows = [("small", 1, 4), ("usual", 1, 16), ("large", 1, 8)]
        self.machines = pd.DataFrame([(*row, RAM_MIB[row[0]]) for row in rows])
        self.machines.columns = ["name", "count", "cpus", "ram_mib"]
        self._write_config(_CONFIGS[0])
        self._write_jobs()
        today = sw.Scenario(self.today, self.machines, self.jobs)
        sw.Study(today, today).save(self.study_file)

    def run(self, page):
        """Every kind of move at least once. The page is not always given time to catch up."""
        self.page = page
        quick = [self.drag, self.drag, self.type, self.type_beyond, self.type_number, self.mistype, self.edit_config]
        quick += [self.break_config, self.undo, self.undo, self.reset, self.pin, self.change_class, self.load]
        moves = [*quick, self.recommend, self.plan, self.export, self.reopen]
        moves += self.random.choices([*quick, self.export], k=MOVES - len(moves))
        self.random.shuffle(moves)
        for move in moves:
            is_click = move in (self.undo, self.reset, self.pin, self.export, self.plan)
            if not is_click or self.random.random() < 0.3:
                self.look()
            self.log.append(move.__name__)
            move()
        self.look()
        self.mend()
        if not self.proposal.diff(self.today):
            self.type_beyond()
        self.look()
        self.page.until(lambda: self.page.verdict() == _plain(self.comparison.verdict), self._trouble)
        for label in ("Config", "Tables", "Save study"):
            self.export(label)
        self.look()
        assert self.page.verdict() == _plain(self.comparison.verdict)

    # What should be on the page

    @property
    def proposal(self):
        return sw.Policy.parse("\n".join([self.config_file.read_text(), *self.meant.lines]), RELEASE)

    @property
    def comparison(self):
        key = (self.today, self.proposal, self.jobs_seed)
        if self._compared[0] != key:
            self._compared = key, sw.compare(self.today, self.proposal, self.machines, self.jobs)
        return self._compared[1]

    def text_of(self, knob):
        own = [line.partition("= ")[2] for line in self.meant.lines if line.startswith(f"{knob} =")]
        return own[-1] if own else self.knobs_today.get(knob, "")

    def number_of(self, knob):
        """Beside the slider; None for a formula that it cannot show."""
        text, ram_mib = self.text_of(knob), RAM_MIB[self.shown_class]
        if knob == MEMORY:
            if found := re.fullmatch(r"([\d.]+) \* .*", text):
                return round(float(found[1]), 2)
            slots = sw.slots(self.proposal, self.machines[self.machines["name"] == self.shown_class])
            return pytest.approx(slots["memory_mib"].sum() / ram_mib, abs=0.006)
        if knob == MODIFY and text == "RequestMemory":
            return 0
        found = re.fullmatch(r"(\d+)(GB)?|quantize\(RequestMemory, \{(\d+)\}\)", text)
        return found and int(found[1] or found[3]) * (1024 if found[2] else 1)

    def expected(self):
        meant = self.meant
        return {
            "config": sorted(filter(None, [*meant.lines, meant.bad_line])),
            "texts": {knob: meant.mistyped.get(knob, self.text_of(knob)) for knob in KNOBS},
            "numbers": {knob: self.number_of(knob) for knob in KNOBS},
            "errors": sorted([*meant.mistyped, *(["config"] if meant.bad_line else [])]),
            "pin": meant.pin and sorted(meant.pin),
            "can_undo": bool(self.earlier),
            "has_plan": self.has_plan,
            "jobs": len(self.jobs),
        }

    def look(self):
        expected = self.expected()
        self.page.until(lambda: self.page.read() == expected, self._trouble)

    def _trouble(self):
        seen, expected = self.page.read(), self.expected()
        wrong = {name: (seen[name], expected[name]) for name in expected if seen[name] != expected[name]}
        return f"after {self.log}, seen and meant: {wrong}; verdict: {self.page.verdict()}"

    def _now(self, meant, is_undone=False):
        if meant != self.meant and not is_undone:
            self.earlier.append(self.meant)
        settings = [[line for line in each.lines if not line.startswith("#")] for each in (meant, self.meant)]
        if sorted(settings[0]) != sorted(settings[1]) or meant.bad_line:
            self.has_plan = False
        self.meant = meant

    def _set(self, knob, text):
        self.log[-1] += f" {knob} {text}"
        self._now(self.meant.with_knob(knob, "" if text == self.knobs_today.get(knob) else text))

    def _fresh(self, texts):
        """A knob, and a text that is not the one in its box or its line."""
        pairs = [(knob, text) for knob in texts for text in texts[knob]]
        return self.random.choice([(knob, text) for knob, text in pairs if text != self.text_of(knob)])

    # The moves

    def drag(self):
        knob = self.random.choice(KNOBS)
        position = self.page.drag(knob, self.random.uniform(0.1, 0.4))
        self._set(knob, _WRITTEN[knob] % position if position or knob != MODIFY else "RequestMemory")

    def type(self, texts=_TYPED):
        knob, text = self._fresh(texts)
        self.page.type(knob, text)
        self._set(knob, text)

    def type_beyond(self):
        self.type(_BEYOND)

    def type_number(self):
        numbers = [(knob, *pair) for knob in _NUMBERS for pair in _NUMBERS[knob].items()]
        numbers = [each for each in numbers if self.number_of(each[0]) not in (None, each[2])]
        knob, text, position = self.random.choice(numbers)
        self.page.type_number(knob, text)
        self._set(knob, _WRITTEN[knob] % position)

    def mistype(self):
        knob = self.random.choice(KNOBS)
        self.page.type(knob, _MISTYPED[knob])
        self._now(replace(self.meant, mistyped={**self.meant.mistyped, knob: _MISTYPED[knob]}))

    def edit_config(self):
        if self.meant.bad_line:
            return self.mend()
        knob, text = self._fresh(self.random.choice([_TYPED, _BEYOND]))
        meant, other = self.meant.with_knob(knob, text), self.random.choice(_OTHER_LINES)
        lines = (other, *(line for line in meant.lines if line != other))
        self.page.type_config(lambda _: "\n".join(lines))
        return self._now(replace(meant, lines=lines, mistyped={}))

    def break_config(self):
        if not self.meant.bad_line:
            line = self.random.choice(_BAD_LINES)
            self.page.type_config(lambda text: f"{text}\n{line}".lstrip())
            self._now(replace(self.meant, bad_line=line))
            self.look()
        self.drag()

    def mend(self):
        if bad_line := self.meant.bad_line:
            self.look()
            self.page.type_config(lambda text: "\n".join(line for line in text.split("\n") if line != bad_line))
            self._now(replace(self.meant, bad_line="", mistyped={}))
            self.look()

    def undo(self):
        if self.earlier:
            self.page.press("Undo")
            self._now(self.earlier.pop(), is_undone=True)

    def reset(self):
        self.page.press("Reset")
        self._now(Meant(pin=self.meant.pin))

    def pin(self):
        if self.meant.pin and self.random.random() < 0.5:
            self.page.press("Unpin")
            self._now(replace(self.meant, pin=None))
            return
        self.page.press("Pin")
        if not self.meant.bad_line and any(not line.startswith("#") for line in self.meant.lines):
            self._now(replace(self.meant, pin=self.meant.lines))

    def change_class(self):
        self.shown_class = self.random.choice([name for name in RAM_MIB if name != self.shown_class])
        self.page.choose_class(self.shown_class)

    def load(self):
        """The file has the same path each time."""
        self.mend()
        if self.random.random() < 0.6:
            self._write_config(self.random.choice([each for each in _CONFIGS if each != self.knobs_today]))
            self.page.load("policy", self.config_file)
        else:
            self.page.load("jobs", self._write_jobs())
        is_carried = self.earlier and self.earlier[-1] is self._carried
        if self.meant.lines:
            self._carried = Meant(self.meant.lines)
        self.earlier = [self._carried] if self.meant.lines or is_carried else []
        self.meant, self.shown_class, self.has_plan = Meant(), "usual", False

    def recommend(self):
        pick = sw.recommend(self.today, self.machines, self.jobs)
        self.page.press("Recommend")
        self.has_plan = False
        self.page.until(lambda: _plain(pick.verdict) in self.page.details(), self._trouble)
        if pick.config:
            self.page.press("Take the recommendation")
            self._now(Meant(tuple(pick.config.splitlines()), pin=self.meant.pin))

    def plan(self):
        self.mend()
        plan = sw.rollout(self.today, self.proposal, self.machines, self.jobs)
        self.page.press("Rollout plan")
        self.page.until(lambda: _plain(plan.verdict) in self.page.details(), self._trouble)
        self.has_plan = True
        if len(plan.files) or len(plan.edits):
            with zipfile.ZipFile(io.BytesIO(self.page.download("Download the plan's files"))) as archive:
                sent = [(name.partition("/")[0], archive.read(name).decode()) for name in archive.namelist()[1:]]
            planned = pd.concat([plan.files, plan.edits])[["role", "text"]].to_numpy()
            assert _lines_by_role(sent) == _lines_by_role(planned), self.log

    def export(self, label=None):
        if self.meant.bad_line:
            self.page.press("Save study")
            self.page.until(lambda: "the config box has an error" in self.page.error(), self._trouble)
            return
        labels = ["Tables", "Save study", *(["Config"] if self.proposal.diff(self.today) else []), *self.page.reports]
        label = label or self.random.choice(labels)
        content = self.page.download(label)
        if label == "Config":
            laid_over = sw.Policy.parse(f"{self.config_file.read_text()}\n{content.decode()}", RELEASE)
            assert laid_over.diff(self.proposal) == {}, self.log
        elif label == "Report":
            assert _plain(self.comparison.verdict) in as_text(content.decode()), self.log
        elif label == "Tables":
            self._assert_figures(pd.read_excel(io.BytesIO(content), sheet_name="table"))
        else:
            (file := self.folder / "saved.slotwise").write_bytes(content)
            self._assert_figures(sw.Study.open(file).compare().table)

    def reopen(self):
        """A study holds neither comments nor a pin."""
        self.mend()
        self.study_file.write_bytes(self.page.download("Save study"))
        self.page.reopen()
        pairs = (line.split("=", 1) for line in self.meant.lines if not line.startswith("#"))
        self.meant = Meant(tuple(f"{name.strip()} = {text.strip()}" for name, text in pairs))
        self.earlier, self.shown_class, self.has_plan = [Meant()] if self.meant.lines else [], "usual", False
        if self.meant.lines:
            self.page.until(lambda: self.page.verdict() == _plain(self.comparison.verdict), self._trouble)

    def _assert_figures(self, table):
        columns = ["baseline", "proposal", "noise"]
        np.testing.assert_allclose(table[columns], self.comparison.table[columns], rtol=1e-9, err_msg=str(self.log))

    def _write_config(self, knobs):
        self.knobs_today, self.config_file = knobs, self.folder / "today.conf"
        self.config_file.write_text("".join(f"{name} = {text}\n" for name, text in knobs.items()))
        self.today = sw.Policy.read(self.config_file, RELEASE)

    def _write_jobs(self):
        self.jobs_seed, file = self.jobs_seed + 1, self.folder / "jobs.csv"
        write_jobs(file, self.jobs_seed)
        self.jobs = sw.read_jobs(file)
        return file


def _lines_by_role(files):
    """The account does not keep the lines' order."""
    return sorted((role, line) for role, text in files for line in text.splitlines())


def _plain(verdict):
    return verdict.replace("`", "")


def as_text(html):
    return unescape(re.sub(r"<[^>]*>", "", html))
