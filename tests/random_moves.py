"""A user who makes random moves in the explorer, and keeps an account of what was meant without asking the explorer.

The page is an object with the user's hands and eyes: tests/views/test_random_moves.py has one for the widgets in the
kernel and one for Chromium.
"""

import io
import math
import random
import re
import zipfile
from dataclasses import dataclass, field, replace
from html import unescape
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest

import slotwise as sw
from slotwise.studies.rollout import rollout_of

DEFAULT, MODIFY, MEMORY, VM = "JOB_DEFAULT_REQUESTMEMORY", "MODIFY_REQUEST_EXPR_REQUESTMEMORY", "MEMORY", "VM_MEMORY"
QUOTA = "GROUP_QUOTA_A"
KNOBS = (DEFAULT, MODIFY, MEMORY, VM, QUOTA)
RELEASE, MOVES = "25.7", 36
RAM_MIB = {"small": 7900, "usual": 31900, "large": 96300}
VIEWS = ("Diagnosis", "Waste", "Fit map", "Formulas", "Machines", "Jobs", "VMs", "Hardware", "Compare", "Export")
_OF_MACHINES = (MODIFY, MEMORY, VM)
_QUANTUM, _FACTOR = "quantize(RequestMemory, {%d})", "%.10g * $(DETECTED_MEMORY)"
_WRITTEN = {DEFAULT: "%d", MODIFY: _QUANTUM, MEMORY: _FACTOR, VM: "%d", QUOTA: "%d"}
_GROUPS = {"GROUP_NAMES": "A, B", QUOTA: "10", "GROUP_QUOTA_B": "20", "GROUP_ACCEPT_SURPLUS": "true"}
_CONFIGS = [
    {DEFAULT: "4096", MODIFY: _QUANTUM % 512, VM: "4096"},
    {DEFAULT: "9000", MODIFY: _QUANTUM % 100, MEMORY: "30000", VM: "1000"},
    {DEFAULT: "3GB", MODIFY: _QUANTUM % 6000, MEMORY: _FACTOR % 0.93, VM: "50000"},
]
_CONFIGS = [_GROUPS | each for each in _CONFIGS]
_TYPED = {
    DEFAULT: ["1024", "2000", "2GB", "1500 * RequestCpus"],
    MODIFY: [_QUANTUM % 256, _QUANTUM % 100, "quantize(RequestMemory, {1024, 3000})"],
    MEMORY: [_FACTOR % 1.15, _FACTOR % 1.33, "$(DETECTED_MEMORY) + 9000"],
    VM: ["2048", "777"],
    QUOTA: ["4", "25"],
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
    """One for a class alone starts with its name and a colon."""
    bad_line: str = ""
    mistyped: dict = field(default_factory=dict)
    hardware: dict = field(default_factory=dict)
    """By class and column."""
    pins: tuple = ()
    """Each one's lines and hardware."""

    def with_knob(self, knob, text, shown_class, is_alone=False):
        own = f"{shown_class}: {knob} ="
        kept = [line for line in self.lines if not line.startswith((own,) if is_alone else (own, f"{knob} ="))]
        mistyped = {name: each for name, each in self.mistyped.items() if name != knob}
        new = [f"{own if is_alone else f'{knob} ='} {text}"] if text else []
        return replace(self, lines=(*kept, *new), mistyped=mistyped)

    @property
    def settings(self):
        return sorted(line for line in self.lines if not line.startswith("#")), self.hardware


def lines_in(text):
    """Of the config box, as Meant has them."""
    lines, prefix = [], ""
    for line in filter(None, text.split("\n")):
        if line.startswith("#@"):
            prefix = f"{line.rpartition(' ')[2]}: " if "of class" in line else ""
        else:
            lines.append(line if line in _BAD_LINES else prefix + line)
    return sorted(lines)


def _by_class(lines):
    """Those for all machines come first, under an empty name."""
    split = [re.fullmatch(r"(?:(\w+): )?(.*)", line).groups("") for line in lines]
    return {name: [line for own, line in split if own == name] for name in sorted({"", *dict(split)})}


def _as_typed(lines):
    sections = [
        [f"#@ for execute machines of class {name}"] * bool(name) + own for name, own in _by_class(lines).items()
    ]
    return "\n".join(line for section in sections for line in section)


def write_jobs(path, seed):
    """Synthetic."""
    draw, count = np.random.default_rng(seed), 240 + seed
    columns = {
        "submit_s": np.sort(draw.integers(0, 40_000, count)),
        "runtime_s": draw.integers(1800, 14_000, count),
        "cpus": 1,
        "group": draw.choice(["A", "B"], count),
        "request_memory_mib": draw.choice([np.nan, np.nan, 1500, 2500, 6000], count),
        "peak_memory_mib": draw.integers(200, 1400, count),
    }
    pd.DataFrame(columns).to_csv(path, index=False)


class User:
    def __init__(self, seed, folder):
        self.random, self.folder, self.log = random.Random(seed), folder, []
        self.meant, self.earlier, self.shown_class, self.is_alone = Meant(), [], "usual", False
        self.jobs_seed, self._compared = 0, (None, None)
        self.study_file = folder / "opened.slotwise"
        rows = [("small", 2, 4), ("usual", 1, 16), ("large", 1, 8)]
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
        quick += [self.toggle_alone, self.edit_hardware, self.change_view]
        moves = [*quick, self.try_cure, self.take_option, self.recommend, self.plan, self.export, self.reopen]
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
        while self.meant.pins:
            self.unpin()
            self.look()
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
        sections = _by_class(self.meant.lines)
        policy = sw.Policy.parse("\n".join([self.config_file.read_text(), *sections.pop("")]), RELEASE)
        for name, lines in sections.items():
            policy = policy.updated(where=name, **dict(line.split(" = ") for line in lines))
        return policy

    @property
    def proposed_machines(self):
        machines = self.machines.copy()
        for (name, column), value in self.meant.hardware.items():
            machines.loc[machines["name"] == name, column] = value
        return machines

    @property
    def comparison(self):
        key = (self.today, self.proposal, self.meant.hardware, self.jobs_seed)
        if self._compared[0] != key:
            sides = (self.today, self.machines), (self.proposal, self.proposed_machines)
            self._compared = key, sw.compare(*(sw.Scenario(*side, self.jobs) for side in sides))
        return self._compared[1]

    def text_of(self, knob, meant=None):
        """On the class that is shown."""
        texts = dict(line.partition(" = ")[::2] for line in (meant or self.meant).lines)
        return texts.get(f"{self.shown_class}: {knob}") or texts.get(knob) or self.knobs_today.get(knob, "")

    def number_of(self, knob, meant=None):
        """Beside the slider; None for a formula that it cannot show."""
        text, name = self.text_of(knob, meant), self.shown_class
        if knob == MEMORY:
            if found := re.fullmatch(r"([\d.]+) \* .*", text):
                return float(found[1])
            ram_mib = (meant or self.meant).hardware.get((name, "ram_mib"), RAM_MIB[name])
            machine = self.machines[self.machines["name"] == name].assign(ram_mib=ram_mib, count=1)
            return sw.slots(sw.Policy(RELEASE).updated(MEMORY=text), machine)["memory_mib"].sum() / ram_mib
        if knob == MODIFY and text == "RequestMemory":
            return 0
        found = re.fullmatch(r"(\d+)(GB)?|quantize\(RequestMemory, \{(\d+)\}\)", text)
        return found and int(found[1] or found[3]) * (1024 if found[2] else 1)

    def expected(self):
        meant, numbers = self.meant, {knob: self.number_of(knob) for knob in KNOBS}
        machines = self.proposed_machines.set_index("name")
        return {
            "config": sorted(filter(None, [*meant.lines, meant.bad_line])),
            "texts": {knob: meant.mistyped.get(knob, self.text_of(knob)) for knob in KNOBS},
            "numbers": numbers | {MEMORY: pytest.approx(numbers[MEMORY], abs=0.006)},
            "errors": sorted([*meant.mistyped, *(["config"] if meant.bad_line else [])]),
            "pins": [(sorted(lines), len(dict(list(hardware)))) for lines, hardware in meant.pins],
            "hardware": {
                name: (str(row["count"]), f"{round(row['ram_mib'] / 1024, 1):g}") for name, row in machines.iterrows()
            },
            "class": (self.shown_class, self.is_alone),
            "can_undo": bool(self.earlier),
            "jobs": len(self.jobs),
        }

    def _wrong(self):
        """The pins and the hardware are seen only in their own views."""
        seen, expected = self.page.read(), self.expected()
        return {name: (seen[name], expected[name]) for name in expected if seen[name] not in (None, expected[name])}

    def look(self):
        self.page.until(lambda: not self._wrong(), self._trouble)

    def _trouble(self):
        return f"after {self.log}, seen and meant: {self._wrong()}; {self.page.error()} {self.page.verdict()}"

    def _now(self, meant, is_undone=False):
        if meant != self.meant and not is_undone:
            self.earlier.append(self.meant)
        self.meant = meant

    def _with(self, knob, text):
        return self.meant.with_knob(knob, text, self.shown_class, self.is_alone and knob in _OF_MACHINES)

    def _set(self, knob, text):
        """A knob gets no line for the text that it has anyway, wherever the line would reach."""
        self.log[-1] += f" {knob} {text}"
        rest = self._with(knob, "")
        differs = not self.is_alone and any(f": {knob} =" in line for line in rest.lines)
        self._now(rest if text == self.text_of(knob, rest) and not differs else self._with(knob, text))

    def _slide(self, knob, position):
        if (unchanged := self.number_of(knob, self._with(knob, ""))) is not None and math.isclose(position, unchanged):
            self._now(self._with(knob, ""))
        else:
            self._set(knob, _WRITTEN[knob] % position if position or knob != MODIFY else "RequestMemory")

    def _fresh(self, texts):
        """A knob, and a text that is not the one in its box or its line."""
        pairs = [(knob, text) for knob in texts for text in texts[knob]]
        return self.random.choice([(knob, text) for knob, text in pairs if text != self.text_of(knob)])

    # The moves

    def drag(self):
        knob = self.random.choice(KNOBS)
        position, step = self.page.drag(knob, self.random.uniform(0.1, 0.4))
        today = self.number_of(knob, Meant())
        self._slide(knob, today if abs(position - today) <= step / 2 else position)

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
        self._slide(knob, position)

    def mistype(self):
        knob = self.random.choice(list(_MISTYPED))
        self.page.type(knob, _MISTYPED[knob])
        self._now(replace(self.meant, mistyped={**self.meant.mistyped, knob: _MISTYPED[knob]}))

    def edit_config(self):
        if self.meant.bad_line:
            return self.mend()
        knob, text = self._fresh(self.random.choice([_TYPED, _BEYOND]))
        meant, other = self.meant.with_knob(knob, text, self.shown_class), self.random.choice(_OTHER_LINES)
        lines = (other, *(line for line in meant.lines if line != other))
        self.page.type_config(lambda _: _as_typed(lines))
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
        self._now(Meant(pins=self.meant.pins))

    def pin(self):
        meant = self.meant
        pinned = [Meant(lines, hardware=hardware).settings for lines, hardware in meant.pins]
        if meant.settings in pinned or len(pinned) == 3 or (pinned and self.random.random() < 0.3):
            self.unpin()
            return
        self.page.press("Pin as an option")
        if not meant.bad_line and any(meant.settings):
            self._now(replace(meant, pins=(*meant.pins, (meant.lines, meant.hardware))))

    def unpin(self):
        self._turn_to("Compare", "pins")
        self.page.press_in_text("Unpin")
        self._now(replace(self.meant, pins=self.meant.pins[1:]))

    def take_option(self):
        """The first, after a reset."""
        if not self.meant.pins:
            self.mend()
            self.type_beyond()
            self.look()
            self.pin()
        self.reset()
        self._turn_to("Compare", "pins")
        self.page.press_in_text("Take it")
        lines, hardware = self.meant.pins[0]
        self._now(Meant(lines, hardware=hardware, pins=self.meant.pins))

    def _turn_to(self, view, part):
        self.page.show(view)
        self.page.until(lambda: self.page.read()[part] is not None and not self._wrong(), self._trouble)

    def change_view(self):
        self.page.show(self.random.choice(VIEWS))

    def change_class(self):
        self.shown_class = self.random.choice([name for name in RAM_MIB if name != self.shown_class])
        self.page.choose_class(self.shown_class)

    def toggle_alone(self):
        self.is_alone = not self.is_alone
        self.page.set_alone(self.is_alone)
        self.look()
        self.type({knob: _TYPED[knob] for knob in _OF_MACHINES})

    def edit_hardware(self):
        name, column = self.random.choice([("small", "count"), *((name, "ram_mib") for name in RAM_MIB)])
        hardware, today = dict(self.meant.hardware), RAM_MIB[name] if column == "ram_mib" else 2
        self._turn_to("Hardware", "hardware")
        if hardware.pop((name, column), None):
            self.page.type_hardware(name, column, "")
        else:
            text, hardware[name, column] = ("+3", today + 3) if column == "count" else ("x2", 2 * today)
            self.page.type_hardware(name, column, text)
        self._now(replace(self.meant, hardware=hardware))

    def load(self):
        """The file has the same path each time. The change stays, less what was mistyped."""
        self.mend()
        if self.random.random() < 0.6:
            self._write_config(self.random.choice([each for each in _CONFIGS if each != self.knobs_today]))
            self.page.load("policy", self.config_file)
        else:
            self.page.load("jobs", self._write_jobs())
        if self.meant.mistyped and replace(self.meant, mistyped={}) != Meant():
            self.earlier.append(self.meant)
        self.meant, *self.earlier = (replace(each, mistyped={}) for each in (self.meant, *self.earlier))
        self.shown_class, self.is_alone = "usual", False
        self.look()

    def try_cure(self):
        self.reset()
        table = sw.diagnose(self.today, self.machines, self.jobs).table
        self.page.show("Diagnosis")
        self.page.until(lambda: "The best mix" in self.page.text(), self._trouble)
        assert all(_plain(lever[1:]) in self.page.text() for lever in table["lever"]), self.log
        self.look()
        if config := next(filter(None, table["config"]), ""):
            self.page.press_in_text("Try it")
            self._now(Meant(tuple(config.splitlines()), pins=self.meant.pins))

    def recommend(self):
        self.reset()
        pick = sw.recommend(self.today, self.machines, self.jobs)
        self.page.show("Diagnosis")
        self.page.until(lambda: "The best mix" in self.page.text(), self._trouble)
        if "Recommend It searches" in self.page.text():
            self.page.press_in_text("Recommend")
        self.page.until(lambda: _plain(pick.verdict) in self.page.text(), self._trouble)
        if pick.config:
            self.page.press_in_text("Try it", -1)
            self._now(Meant(tuple(pick.config.splitlines()), pins=self.meant.pins))

    def plan(self):
        self.mend()
        self.page.show("Export")
        if not any(self.meant.settings):
            self.page.until(lambda: "no change yet" in self.page.text(), self._trouble)
            return
        plan = rollout_of(self.comparison)
        self.page.until(lambda: _plain(plan.verdict) in self.page.text(), self._trouble)
        if len(plan.files) or len(plan.edits):
            with zipfile.ZipFile(io.BytesIO(self.page.download("The plan's files"))) as archive:
                sent = [
                    (unquote(name.partition("/")[0]), archive.read(name).decode()) for name in archive.namelist()[1:]
                ]
            planned = pd.concat([plan.files, plan.edits])[["role", "text"]].to_numpy()
            assert _lines_by_role(sent) == _lines_by_role(planned), self.log

    def export(self, label=None):
        self.page.show("Export")
        if self.meant.bad_line:
            self.page.press("Save study")
            self.page.until(lambda: "the config box has an error" in self.page.error(), self._trouble)
            return
        labels = ["Save study", *(["Config"] if self.proposal.diff(self.today) else [])]
        label = label or self.random.choice(labels if self.meant.pins else [*labels, "Tables", *self.page.reports])
        content = self.page.download(label)
        if label == "Config" and len(_by_class(self.meant.lines)) > 1:
            assert set(content.decode().splitlines()) == set(self.proposal.to_config(self.today).splitlines()), self.log
        elif label == "Config":
            laid_over = sw.Policy.parse(f"{self.config_file.read_text()}\n{content.decode()}", RELEASE)
            assert laid_over.diff(self.proposal) == {}, self.log
        elif label == "Report":
            of_the_pool = self.comparison.verdict.partition(". ")[0]  # The rest names groups, which a report hides.
            assert _plain(of_the_pool) in as_text(content.decode()), self.log
        elif label == "Tables":
            self._assert_figures(pd.read_excel(io.BytesIO(content), sheet_name="table"))
        else:
            (file := self.folder / "saved.slotwise").write_bytes(content)
            self._assert_figures(sw.Study.open(file).compare().table)

    def reopen(self):
        """A study holds neither comments nor pins."""
        self.mend()
        self.page.show("Export")
        self.study_file.write_bytes(self.page.download("Save study"))
        self.page.reopen()
        pairs = (line.split("=", 1) for line in self.meant.lines if not line.startswith("#"))
        lines = tuple(f"{name.strip()} = {text.strip()}" for name, text in pairs)
        self.meant = Meant(lines, hardware=self.meant.hardware)
        self.earlier, self.shown_class, self.is_alone = [Meant()] if any(self.meant.settings) else [], "usual", False
        if self.earlier:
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
    return sorted((role.replace(":", "-"), line) for role, text in files for line in text.splitlines())


def _plain(verdict):
    return verdict.replace("`", "")


def as_text(html):
    return unescape(re.sub(r"<[^>]*>", "", html))
