"""What condor_config_val printed: whose config it is, and whether two machines have the same."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass

from slotwise.policy.knobs import knob_named, unmodelled_topic
from slotwise.policy.prompts import without_prompts
from slotwise.policy.roles import DAEMON_OF_ROLE

HEADER = re.compile(
    r"^# (?:Configuration from (?:machine: (?P<machine>\S+)|(?P<daemon>\w+) on (?P<name>.*))"
    r"|(?P<printer>\w+) \$CondorVersion: (?P<version>[\d.]+).*(?:\n#  at (?P<at>.*))?)",
    re.MULTILINE,
)
_ROLE_OF_DAEMON = {daemon: role for role, daemon in DAEMON_OF_ROLE.items()}
_OF_ONE_HOST = re.compile(
    r"(?i)(DETECTED_(MEMORY|C\w+|PHYSICAL_CPUS)|(FULL_|NETWORK_)?HOSTNAME|NETWORK_INTERFACE|IP(V\d)?_ADDRESS\w*|P?PID"
    r"|REAL_[GU]ID|UTSNAME_\w+|TCP_FORWARDING_HOST|STARTD_NAME|MASTER_NAME) ?=|# (expanded|use_count):"
)
"""Lines that differ between machines which were set up alike."""


@dataclass(frozen=True)
class Dump:
    """The output of -dump or -summary, from a daemon or from the tool's own machine."""

    file: str
    text: str
    roles: frozenset[str]
    """Empty if it does not say."""
    host: str
    """The name of its startd or schedd, or else of its machine, in lower case. Empty if it does not say."""
    version: str
    is_remote: bool
    is_summary: bool
    is_partial: bool
    """Whether it has only the knobs that match a pattern."""
    digest: str
    """Equal for machines that have the same config."""

    @property
    def merit(self) -> tuple[bool, ...]:
        """A daemon knows what it runs with, and a summary tells the site's lines from the defaults."""
        return not self.is_partial, self.is_remote, bool(self.roles), self.is_summary


def dumps_in(text: str, file: str) -> Iterator[Dump]:
    """A loop over machines leaves many in one file. A heading alone is of a command that failed."""
    text = without_prompts(text)
    headers = list(HEADER.finditer(text))
    ends = [*(each.start() for each in headers[1:]), len(text)]
    for number, (header, end) in enumerate(zip(headers, ends, strict=True), 1):
        own = text[header.start() : end]
        if re.search(r"(?m)^[\w.]+ *@?=", own):
            is_alone = len(headers) == 1  # Then its lines keep their numbers.
            yield _dump(
                header,
                "\n" * text.count("\n", 0, header.start()) + own if is_alone else own,
                file if is_alone else f"{file}#{number}",
            )


def _dump(header: re.Match[str], text: str, file: str) -> Dump:
    daemon = (header["daemon"] or header["printer"] or "").upper()
    is_remote = daemon not in ("", "CONDOR_CONFIG_VAL")
    daemons = [daemon] if daemon in _ROLE_OF_DAEMON else re.findall(r"\w+", _value("DAEMON_LIST", text).upper())
    name, _, address = (header["name"] or header["at"] or "").partition("<")
    name = name.strip().replace("(null)", "")
    if daemon != "SCHEDD":  # A startd answers under the name of any of its slots.
        name = name.split("@", 1)[-1]
    alias = re.search(r"alias=([\w.-]+)", address)
    host = name or header["machine"] or _value("(?:FULL|NETWORK)_HOSTNAME", text) or (alias[1] if alias else "")
    version = re.search(r"\d+\.\d+\.\d+", header["version"] or _value("CONDOR_VERSION", text))
    return Dump(
        file,
        text,
        frozenset(_ROLE_OF_DAEMON[each] for each in daemons if each in _ROLE_OF_DAEMON),
        host.lower(),
        version[0] if version else "",
        is_remote,
        is_summary=bool(header["printer"]),
        is_partial="# Parameters with names that match" in text,
        digest=_digest(HEADER.sub("", text), host.lower().rpartition("@")[2].partition(".")[0]),
    )


def _digest(text: str, short_host: str) -> str:
    lines = [line for line in map(str.strip, text.splitlines()) if line and not _OF_ONE_HOST.match(line)]
    own_name = re.compile(rf"\b{re.escape(short_host)}\b" if short_host else "(?!)", re.IGNORECASE)
    shared = (line for line in lines if not (own_name.search(line) and _is_without_bearing(line, text)))
    return hashlib.sha256("\n".join(shared).encode()).hexdigest()


def _is_without_bearing(line: str, text: str) -> bool:
    """The name of a file in config.d, or a line that neither a study nor another line reads."""
    if not (assignment := re.match(r"(?:\w+\.)?(\w+) = ", line)):
        return line.startswith("#") and "/config.d/" in line
    name = assignment[1].upper()
    return not (knob_named(name) or unmodelled_topic(name)) and len(re.findall(rf"(?i)\b{name}\b", text)) == 1


def _value(name: str, text: str) -> str:
    found = re.search(rf"(?m)^{name} = (.*)", text)
    return found[1].strip() if found else ""
