"""Two ways to ask a running pool: HTCondor's command-line tools, and its Python bindings. Both only read.

Each answer is written to a file, as the tools print it.
"""

import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from slotwise.errors import InputError, excerpt
from slotwise.policy.knobs import LISTS_OF_MACROS, ROLE_OF_DAEMON, readers_of
from slotwise.policy.roles import DAEMON_OF_ROLE
from slotwise.policy.statements import Assignment, config_text

_PATIENCE_FOR_CONFIG_S, _PATIENCE_FOR_ADS_S = 60, 3600


class NoAnswerError(Exception):
    """With what the tool or the bindings said."""


class NoClientError(InputError):
    """This machine has neither the tools nor the bindings."""


def client_for(pool: str | None) -> "Tools | Bindings":
    """The tools come first, since only they give a config's own lines and files."""
    if shutil.which("condor_status") and shutil.which("condor_history"):
        return Tools(pool)
    try:
        return Bindings(import_module("htcondor2"), pool)
    except ImportError:
        advice = "Run the script on a submit machine, and give the folder that it writes as --site"
        raise NoClientError("HTCondor's tools and its Python bindings are both missing here", advice) from None


class Tools:
    configs_at_once = 8
    note = ""

    def __init__(self, pool: str | None) -> None:
        self._pool = ["-pool", pool] if pool else []
        self._own_schedd: str | None = None

    def _run(self, words: Sequence[str], answer: Path, patience_s: int = _PATIENCE_FOR_ADS_S) -> None:
        try:
            with answer.open("wb") as out:
                done = subprocess.run(
                    words, stdin=subprocess.DEVNULL, stdout=out, stderr=subprocess.PIPE, timeout=patience_s, check=False
                )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise NoAnswerError(error) from None
        if done.returncode:
            raise NoAnswerError(done.stderr.decode(errors="replace").strip() or f"{words[0]} failed")

    def version(self, answer: Path) -> None:
        self._run(["condor_version"], answer)

    def schedds(self, answer: Path) -> list[str]:
        self._run(["condor_status", *self._pool, "-schedd", "-long"], answer)
        text = answer.read_text("utf-8", "replace")
        names = re.findall(r'(?m)^Name = "(.*)"$', text)
        if not self._pool:
            with suppress(NoAnswerError):
                self._run(["condor_config_val", "FULL_HOSTNAME"], host := answer.with_name("host"))
                own = [name for name in names if name.rpartition("@")[2] == host.read_text("utf-8", "replace").strip()]
                self._own_schedd = own[0] if len(own) == 1 else None
        return names

    def slots(self, answer: Path) -> None:
        self._run(["condor_status", *self._pool, "-long"], answer)

    def priorities(self, answer: Path) -> None:
        self._run(["condor_userprio", *self._pool, "-allusers", "-long"], answer)

    def config(self, role: str, name: str, answer: Path) -> None:
        """Older daemons give no summary."""
        if self._pool and not name:  # The tool refuses -pool without -name.
            self._run(["condor_status", *self._pool, "-negotiator", "-af", "Name"], answer, _PATIENCE_FOR_CONFIG_S)
            if not (name := answer.read_text("utf-8", "replace").strip().partition("\n")[0]):
                raise NoAnswerError("the collector lists no negotiator")
        words = [
            "condor_config_val",
            *self._pool,
            *(["-name", name] if name else []),
            f"-{DAEMON_OF_ROLE[role].lower()}",
        ]
        with suppress(NoAnswerError):
            self._run([*words, "-summary"], answer, _PATIENCE_FOR_CONFIG_S)
            if re.match(rb"\s*# \w+ \$CondorVersion", answer.read_bytes()):
                return
        self._run([*words, "-dump"], answer, _PATIENCE_FOR_CONFIG_S)

    def queue(self, schedd: str, attributes: Sequence[str], answer: Path) -> None:
        words = ["condor_q", *self._pool, "-name", schedd, "-allusers", "-long"]
        self._run([*words, "-attributes", ",".join(attributes)], answer)

    def history(self, schedd: str, attributes: Sequence[str], constraint: str, most: int, answer: Path) -> None:
        words = ["-long", "-constraint", constraint, "-match", str(most), "-attributes", ",".join(attributes)]
        if schedd == self._own_schedd:  # Its files are read whole, where the schedd stops at its own limit.
            with suppress(NoAnswerError):
                self._run(["condor_history", *words], answer)
                if answer.stat().st_size:
                    return
        self._run(["condor_history", *self._pool, "-name", schedd, *words], answer)


class Bindings:
    configs_at_once = 1
    note = (
        "The bindings give each knob with its macros expanded, and name no files. For a rollout plan, import on a "
        "machine that has HTCondor's tools."
    )

    def __init__(self, htcondor: Any, pool: str | None) -> None:
        self._htcondor, self._pool = htcondor, pool
        self._locations: dict[tuple[str, str], Any] = {}

    @contextmanager
    def _collector(self) -> Iterator[Any]:
        """Older bindings lack some of the calls."""
        try:
            yield self._htcondor.Collector(self._pool)
        except (self._htcondor.HTCondorException, OSError, RuntimeError, AttributeError) as error:
            raise NoAnswerError(error) from None

    def version(self, answer: Path) -> None:
        raise NoAnswerError("the bindings' own version says nothing of the pool")

    def schedds(self, answer: Path) -> list[str]:
        with self._collector() as collector:
            found = {ad["Name"]: ad for ad in collector.locateAll(self._htcondor.DaemonType.Schedd)}
        self._locations |= {("submit", name): ad for name, ad in found.items()}
        answer.write_text("".join(f'MyType = "Scheduler"\nName = "{name}"\n\n' for name in found), "utf-8")
        return list(found)

    def slots(self, answer: Path) -> None:
        with self._collector() as collector:
            ads = collector.query(self._htcondor.AdType.Startd)
        self._locations |= {("execute", str(ad.get("Name")).split("@", 1)[-1]): ad for ad in ads}
        _write(ads, answer)

    def priorities(self, answer: Path) -> None:
        with self._collector() as collector:
            negotiator = self._htcondor.Negotiator(collector.locate(self._htcondor.DaemonType.Negotiator))
            _write(negotiator.getPriorities(), answer)

    def config(self, role: str, name: str, answer: Path) -> None:
        """Each knob takes a connection of its own, so only those that bear on a study are asked for."""
        with self._collector() as collector:
            location = self._locations.get((role, name))
            if role == "manager":
                location = collector.locate(self._htcondor.DaemonType.Negotiator)
            if location is None:
                raise NoAnswerError(f"the collector gives no address for {excerpt(name)}")
            knobs = self._htcondor.RemoteParam(location)
            values = {knob: knobs[knob] for knob in knobs if _is_read_by(role, knob.upper())}
            lists = " ".join(text for knob, text in values.items() if knob.upper().endswith(LISTS_OF_MACROS))
            macros = set(re.findall(r"\w+", lists.upper()))
            values |= {knob: knobs[knob] for knob in knobs if re.sub(r"^SLOT(_TYPE_)?\d+_", "", knob.upper()) in macros}
        lines = config_text(Assignment(knob, text) for knob, text in values.items() if text != "Not defined")
        answer.write_text(
            f"# Configuration from {DAEMON_OF_ROLE[role].lower()} on {_daemon_name(role, name)}\n{lines}", "utf-8"
        )

    def queue(self, schedd: str, attributes: Sequence[str], answer: Path) -> None:
        with self._collector():
            _write(self._htcondor.Schedd(self._locations["submit", schedd]).query(projection=list(attributes)), answer)

    def history(self, schedd: str, attributes: Sequence[str], constraint: str, most: int, answer: Path) -> None:
        with self._collector():
            asked = self._htcondor.Schedd(self._locations["submit", schedd])
            _write(asked.history(constraint=constraint, projection=list(attributes), match=most), answer)


def _daemon_name(role: str, name: str) -> str:
    """As the tool prints it: a startd goes by one of its slots."""
    return f"slot1@{name}" if role == "execute" else name


def _is_read_by(role: str, knob: str) -> bool:
    is_limit = role == "manager" and knob.endswith("_LIMIT")
    is_read = role in map(ROLE_OF_DAEMON.get, readers_of(knob))
    return is_read or is_limit or knob in ("DAEMON_LIST", "CONDOR_VERSION", "LOCAL_CONFIG_DIR", "LOCAL_CONFIG_FILE")


def _write(ads: Iterable[Any], answer: Path) -> None:
    with answer.open("w", encoding="utf-8", errors="replace") as out:
        out.writelines(ad.printOld().strip() + "\n\n" for ad in ads)
