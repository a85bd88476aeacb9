"""Fetching a site's files from a running pool, with READ access alone."""

import re
import shlex
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

from slotwise.errors import InputError, Place, excerpt
from slotwise.figures import counted, first_few
from slotwise.files import sources_in
from slotwise.inputs.condor import job_ads, userprio
from slotwise.inputs.notes import notes_of
from slotwise.inputs.pool_clients import NoAnswerError, client_for
from slotwise.inputs.presence import with_presence
from slotwise.inputs.readers import Reading
from slotwise.inputs.site_files import SiteFiles
from slotwise.progress import progress

FILES = VERSION, STATUS, SCHEDDS, HISTORY, QUEUE, USERPRIO, CONFIGS = (
    *("condor_version.txt", "status.txt", "schedds.txt", "history.txt", "queue.txt", "userprio.txt", "configs.txt"),
)

_DAY_S = 86400
_MAX_ROUNDS = 4
_USUAL = (
    *job_ads.NEEDED,
    *("MaxJobRetirementTime", "PeriodicHoldSubCode", "ExecutableSize", "ExecutableSize_RAW", "TransferInputSizeMB"),
    *("FileSystemDomain", "ServerTime", "MyType", "WantDocker", "WantContainer", "VMPARAM_No_Output_VM"),
    *("AllowedJobDuration", "AllowedExecuteDuration", "TimerRemove", "JobMaxVacateTime", "KillSigTimeout"),
    *("JobBatchName", "WantDockerImage"),
    *("JobVMType", "JobVM_VCPUS", "JobVMNetworking", "JobVMNetworkingType", "JobVMCheckpoint", "JobVMHardwareVT"),
)
_EXPRESSION = re.compile(r'(?m)^[\w.]+ = (?!(?:"[^\n]*"|[-+\d.eE]+|true|false|undefined)$)(.*)')
_NAME = re.compile(r'"(?:[^"\\\n]|\\.)*"|(?<![\w./])(?:(MY|TARGET)\.)?([A-Za-z_]\w*+)(?!\s*\()', re.IGNORECASE)
_KEYWORDS = {"true", "false", "undefined", "error", "is", "isnt", "my", "target"}


@dataclass(frozen=True)
class Query:
    pool: str | None
    """The collector. None is the one in this machine's HTCondor config."""
    schedds: tuple[str, ...]
    """Empty for all that the collector lists."""
    days: float
    max_jobs: int
    """From each schedd."""
    attributes: tuple[str, ...]


def fetch_site(query: Query, folder: Path) -> list[str]:
    """Writes each of FILES into an empty folder, and tells what came back. One daemon's silence does not stop it."""
    with tempfile.TemporaryDirectory(prefix=".answers-", dir=folder) as scratch:
        return _Fetch(query, folder, Path(scratch)).all()


def read_pool(query: Query) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The machines and jobs tables alone. None of the pool's own output is kept."""
    with tempfile.TemporaryDirectory(prefix="slotwise-") as folder:
        notes = fetch_site(query, Path(folder))
        files = SiteFiles(Path(folder))
        machines, jobs = files.table("machines"), files.table("jobs")
    jobs = userprio.with_accounts(jobs, pd.concat(files.accounts)) if files.accounts else jobs
    jobs.attrs["notes"] = [*notes, *notes_of(jobs)]
    return with_presence(machines, jobs), jobs


def script_for(query: Query, folder: Path) -> str:
    """For a machine that has HTCondor's tools, and no Slotwise."""
    pool = f" -pool {shlex.quote(query.pool)}" if query.pool else ""
    schedds = shlex.join(query.schedds) or f"$(condor_status{pool} -schedd -af Name)"
    manager = f'{pool} -name "$(condor_status{pool} -negotiator -af Name | head -n 1)"' if pool else ""
    out = shlex.quote("./pool" if folder == Path() else str(folder if folder.is_absolute() else f"./{folder}"))
    return f"""#!/bin/sh
# It only reads from the pool, and writes one new folder.
mkdir {out} && cd {out} || exit 1
set -f
recent="EnteredCurrentStatus >= $(($(date +%s) - {round(query.days * _DAY_S)}))"
condor_version > {VERSION}
condor_status{pool} -long > {STATUS}
condor_status{pool} -schedd -long > {SCHEDDS}
condor_userprio{pool} -allusers -long > {USERPRIO}
condor_config_val{manager} -negotiator -summary > {CONFIGS}
for name in {schedds}; do
    condor_config_val{pool} -name "$name" -schedd -summary >> {CONFIGS}
    condor_q{pool} -name "$name" -allusers -long >> {QUEUE} && echo "# condor_q ends here" >> {QUEUE}
    condor_history{pool} -name "$name" -long -match {query.max_jobs} -constraint "$recent" >> {HISTORY}
done
for name in $(condor_status{pool} -constraint 'GLIDEIN_Site is undefined' -af Name | sed 's/^[^@]*@//' | sort -u); do
    condor_config_val{pool} -name "$name" -startd -summary >> {CONFIGS}
done
"""


class _Fetch:
    def __init__(self, query: Query, folder: Path, scratch: Path) -> None:
        self._query, self._folder, self._scratch = query, folder, scratch
        self._client = client_for(query.pool)
        self._now_s = time.time()
        self._asked = {name.lower(): name for name in (*query.attributes, *_USUAL)}
        self._of_slots: set[str] = set()
        self._notes: list[str] = []

    def all(self) -> list[str]:
        for name in FILES:
            (self._folder / name).touch()
        schedds = self._schedds()
        self._configs(schedds, self._startds())
        self._try(self._client.version, VERSION)
        if failure := self._try(self._client.priorities, USERPRIO):
            self._notes.append(f"The users' priorities did not come: {failure}.")
        failures = list(filter(None, map(self._jobs, schedds)))
        if len(failures) == len(schedds):
            raise failures[0]
        return [*self._notes, *map(str, failures)]

    @contextmanager
    def _from_collector(self) -> Iterator[None]:
        try:
            yield
        except NoAnswerError as error:
            advice = "Check --pool, and that `condor_status` works here"
            raise InputError(f"gave no answer: {excerpt(error, 200)}", advice, self._collector) from None

    @property
    def _collector(self) -> Place:
        return Place(self._query.pool or "the collector")

    def _schedds(self) -> list[str]:
        with self._from_collector():
            listed = sorted(set(self._client.schedds(self._folder / SCHEDDS)))
        if unknown := [name for name in self._query.schedds if name not in listed]:
            advice = f"It lists {first_few(listed, 20) or 'none'}"
            raise InputError(f"lists no schedd {excerpt(unknown[0])}", advice, self._collector)
        if not listed:
            raise InputError("lists no schedd", "Check --pool", self._collector)
        return list(self._query.schedds) or listed

    def _startds(self) -> list[str]:
        """Pilots are not asked for their configs: they come and go, and few can be reached."""
        with self._from_collector():
            self._client.slots(path := self._folder / STATUS)
        if not path.stat().st_size:
            raise InputError("lists no slots", "Check --pool", self._collector)
        reading = Reading("machines", str(self._collector))
        for source in sources_in(path):
            reading.take(source, is_named=True)
        expressions = set()
        for block in _blocks(path):
            self._of_slots |= {name.lower() for name in set(re.findall(r"(?m)^(\w+) = ", block))}
            expressions |= set(_EXPRESSION.findall(block))
        self._ask_for(expressions, of_jobs="target")
        machines = reading.table()
        return list(machines["name"][~machines["is_pilot"]] if "is_pilot" in machines else machines["name"])

    def _configs(self, schedds: list[str], startds: list[str]) -> None:
        daemons = [("manager", ""), *(("submit", name) for name in schedds), *(("execute", name) for name in startds)]
        silent, lines = [], set()
        workers = ThreadPoolExecutor(self._client.configs_at_once)
        try:
            with (self._folder / CONFIGS).open("w", encoding="utf-8") as out, progress("Asking for configs") as report:
                for number, text in enumerate(workers.map(self._config, range(len(daemons)), daemons)):
                    report(number / len(daemons))
                    if isinstance(text, NoAnswerError):
                        silent.append((daemons[number][1] or "the negotiator", text))
                    else:
                        out.write(f"{text}\n")
                        lines |= set(text.splitlines())
        finally:
            workers.shutdown(cancel_futures=True)
        texts = (re.sub(r"^[\w.]+ *@?=", "", line) for line in lines if not line.startswith("#"))
        # Macros and templates can hide a name in a string, or in what looks like a macro.
        self._ask_for((re.sub(r'["$]', " ", text) for text in texts), of_jobs=None)
        if silent:
            names = first_few([name for name, _ in silent], 3)
            reason = excerpt(silent[0][1], 200)
            self._notes.append(f"{counted(len(silent), 'daemon')} ({names}) gave no config: {reason}.")
        if self._client.note and len(silent) < len(daemons):
            self._notes.append(self._client.note)

    def _config(self, number: int, daemon: tuple[str, str]) -> str | NoAnswerError:
        answer = self._scratch / f"config-{number}"
        try:
            self._client.config(*daemon, answer)
        except NoAnswerError as error:
            return error
        return answer.read_text("utf-8", "replace")

    def _ask_for(self, expressions: Iterable[str], of_jobs: str | None) -> bool:
        """Whether they read a new attribute of jobs. `of_jobs` is the scope that stands for the job in them."""
        count = len(self._asked)
        for scope, name in {found for text in expressions for found in _NAME.findall(text)}:
            is_known = name.lower() in _KEYWORDS or (name.lower() in self._of_slots and not scope and of_jobs)
            if name and not is_known and (not (scope and of_jobs) or scope.lower() == of_jobs):
                self._asked.setdefault(name.lower(), name)
        return len(self._asked) > count

    def _try(self, ask: Callable[[Path], object], file: str) -> str:
        """Adds the answer to a file of the site's, or gives the reason why there is none."""
        try:
            ask(answer := self._scratch / file)
        except NoAnswerError as error:
            return excerpt(error, 200)
        with answer.open("rb") as source, (self._folder / file).open("ab") as out:
            shutil.copyfileobj(source, out)
            out.write(b"\n")
        return ""

    def _jobs(self, schedd: str) -> InputError | None:
        """The queue goes first, so that a job which ends meanwhile is in the history."""
        if failure := self._try(partial(self._with_all_attributes, partial(self._queue, schedd)), QUEUE):
            self._notes.append(f"The queue of {schedd} did not come: {failure}.")
        if failure := self._try(partial(self._with_all_attributes, partial(self._history, schedd)), HISTORY):
            advice = "Check that `condor_history -name` works for it, or choose with --schedd"
            return InputError(f"gave no answer: {failure}", advice, Place(schedd))
        self._notes.append(self._span(schedd, self._scratch / HISTORY))
        return None

    def _queue(self, schedd: str, answer: Path) -> None:
        self._client.queue(schedd, sorted(self._asked.values()), answer)
        if not any(block.strip() for block in _blocks(answer)):  # An empty queue is not a missing one.
            answer.write_text("# condor_q shows no jobs\n", "utf-8")

    def _history(self, schedd: str, answer: Path) -> None:
        """A job that lingered in the queue has an old date among newer ones, so no date ends the search."""
        constraint = f"EnteredCurrentStatus >= {int(self._now_s - self._query.days * _DAY_S)}"
        self._client.history(schedd, sorted(self._asked.values()), constraint, self._query.max_jobs, answer)

    def _with_all_attributes(self, ask: Callable[[Path], None], answer: Path) -> None:
        """If the jobs' expressions read attributes that were not asked for, it asks again."""
        for _ in range(_MAX_ROUNDS):
            ask(answer)
            if not self._ask_for({text for block in _blocks(answer) for text in _EXPRESSION.findall(block)}, "my"):
                return

    def _span(self, schedd: str, answer: Path) -> str:
        """A schedd does not say when it stops short."""
        dates = (re.findall(r"(?m)^EnteredCurrentStatus = (\d+)", block) for block in _blocks(answer))
        ends_s = [int(date) for some in dates for date in some]
        days = (self._now_s - min(ends_s, default=self._now_s)) / _DAY_S
        told = f"{schedd} gave {counted(len(ends_s), 'job')}, from the last {days:.1f} days."
        if len(ends_s) >= self._query.max_jobs:
            return f"{told} It reached --max-jobs."
        if days < 0.9 * self._query.days:
            return f"{told} If it ran more, its history has rotated away or HISTORY_HELPER_MAX_HISTORY cut it short."
        return told


def _blocks(path: Path) -> Iterator[str]:
    return (block for source in sources_in(path) for block in source.blocks())
