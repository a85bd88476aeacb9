"""The allow-list: the words that name nobody, because HTCondor or Slotwise chose them."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from slotwise.classad.functions import is_known
from slotwise.policy.knobs import KNOBS

_PACKAGE = Path(__file__).parents[2]
_WRITERS = ("classad", "policy", "rules", "inputs", "model", "engine", "symbolic", "simulation", "metrics", "studies")
"""The packages whose sentences end up in results."""

_KEYWORDS = """
    true false undefined error is isnt my target parent self if elif else endif defined version use include ifexist
    into end dollar set default evalset evalmacro evaldefault copy rename delete clear transform from matching files
    dirs item itemindex step row auto none hard soft custom warn never always yes no on off all if_needed on_exit
    cpu mem ram swap gpu graceful quick fast peaceful local scheduler grid parallel container collector negotiator
    shared_port job_router condor condor_gpu_discovery properties extra number_of_processors vmmemory vmmaxnumber
    startd_exprs submit_exprs system_submit_attrs retryrequestmemoryindex detected_memory detected_cpus detected_cores
    detected_physical_cpus detected_cpus_limit full_hostname ip_address subsystem localname k m g t kb mb gb tb
"""
PLAN_FILE = r"slotwise-\d+-(?:execute|submit|manager|all|pool)\d*-[\da-f]{6}(?:\.conf(?:ig)?|\.cfg)?"
"""The name of a plan's file, but for what it starts with in order to sort last."""
_VALUES = re.compile(
    r"x86_64|intel|aarch64|ppc64(le)?|(linux|windows|winnt|osx|macos|freebsd|centos|redhat|almalinux|rocky|sl|debian"
    r"|ubuntu|fedora|opensuse|amazonlinux)[\d.]*|kvm|xen|vmware|nat|bridge|owner|unclaimed|matched|claimed|preempting"
    r"|backfill|drained|idle|busy|suspended|vacating|killing|benchmarking|retiring|static|partitionable|dynamic|machine"
    r"|job|true|false|yes|no|if_needed|on_exit(_or_evict)?|https?|file|osdf|pelican|s3|slot[\d_]*",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)(e\d*|[kmgt]i?b?|b|[smhd]|st|nd|rd|th)?|\d+\.\d+\.\d+", re.IGNORECASE)
_FAMILIES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(slot_type_\d+_|slot\d+_|_condor_|eval_set_|set_|copy_|delete_|transformbody_)(.+)()",
        r"(submit_requirement_|system_periodic_(?:hold|release|remove|vacate)_)(.+?)(_reason|_subcode|_is_warning|)",
        r"((?:startd|schedd|benchmarks)_cron_)(.+?)(_(?:executable|period|mode|args|prefix|env|cwd|kill|reconfig)|)",
        r"(group_(?:quota_dynamic|quota|accept_surplus|autoregroup|prio_factor)_|concurrency_limit_default_)(.+)()",
        r"((?:job_transform|submit_template|job_router_route|classad_user_map(?:file|data)|schedd_round_attr)_)(.+)()",
        r"(job_router_transform_)(.+)()",
        r"((?:offline_)?machine_resource_(?:inventory_)?|consumption_|modify_request_expr_request)(.+)()",
        r"(append_req_|append_rank_|default_rank_|job_default_request|request_?|totalslot|total|detected)(.+)()",
        r"(assigned|available|original|recent|child)(.+)()",
        r"(auto_use_(?:feature|policy|role|security)_)(.+)()",
        r"(machineattr)(.+)(\d)",
        r"()(.+)(_limit|_raw|_expr|provisioned|usage)",
    )
]
_LEVELS = "default|client|read|write|administrator|config|daemon|negotiator|advertise_(master|startd|schedd)"
_SYSTEMATIC = re.compile(
    r"(num_slots_type|slot_type|(num_)?virtual_machines?_type)_\d*(_partitionable|_backfill)?|(slot|vm)[\d_]+"
    rf"|(allow|deny)_({_LEVELS})|sec_({_LEVELS})_(authentication|encryption|integrity|negotiation|crypto)(_methods)?",
    re.IGNORECASE,
)
_PYTHON = re.compile(
    r'#.*|^ *r?"""(?s:.*?)"""$'
    r"|(?<=[( ])(?P<keyword>[a-z]+_\w+)=(?!=)"
    r"""|(?P<prefix>\b[rfb]{1,2})?(?P<quote>"{3}|'{3}|"|')(?P<string>(?s:\\.|.)*?)(?P=quote)""",
    re.MULTILINE,
)
"""Comments and docstrings, which do not count; keywords, which may name columns; and strings. `ast` is much slower."""
_FIELD = re.compile(r"\{(?:[^{}]|\{[^{}]*\})*\}")


@cache
def _htcondor_words() -> frozenset[str]:
    collected = (Path(__file__).parent / "htcondor_words.txt").read_text(encoding="utf-8")
    earlier = [knob.earlier_name[0] for knob in KNOBS.values() if knob.earlier_name]
    return frozenset(" ".join([collected, _KEYWORDS, *KNOBS, *earlier]).lower().split())


def is_number(word: str) -> bool:
    """With a unit or without, or a release."""
    return bool(_NUMBER.fullmatch(word))


def is_htcondor_word(word: str) -> bool:
    """A knob, template, attribute, function, submit command or keyword."""
    return word.lower() in _htcondor_words() or is_known(word.lower()) or bool(_SYSTEMATIC.fullmatch(word))


def is_htcondor_value(text: str) -> bool:
    """A string that HTCondor puts in ads, such as X86_64 or Busy."""
    return bool(_VALUES.fullmatch(text))


def family_parts(word: str) -> tuple[str, str, str] | None:
    """For a name such as GROUP_QUOTA_physics: HTCondor's part before the site's, the site's, and HTCondor's after."""
    found = next(filter(None, (family.fullmatch(word) for family in _FAMILIES)), None)
    return (found[1], found[2], found[3]) if found else None


class _OwnText(NamedTuple):
    words: frozenset[str]
    quotations: frozenset[str]
    whole: str


@cache
def _own_text() -> _OwnText:
    """Read from the source, so that a new sentence needs no entry in a list."""
    text = "\n".join(_own_strings())
    return _OwnText(frozenset(re.findall(r"\w+", text)), frozenset(re.findall(r"`[^`\n]+`", text)), text.lower())


def _own_strings() -> Iterator[str]:
    modules = [*_PACKAGE.glob("*.py"), *(file for name in _WRITERS for file in (_PACKAGE / name).rglob("*.py"))]
    for module in modules:
        yield _strings_in(module.read_text(encoding="utf-8"))
    for file in (file for name in _WRITERS for file in (_PACKAGE / name).rglob("*.toml")):
        yield re.sub(r"(?m)^#.*", "", file.read_text(encoding="utf-8"))


def _strings_in(source: str) -> str:
    """Each on a line, without the fields of an f-string. Those that Python joins stay joined."""
    parts, end = [], 0
    for token in _PYTHON.finditer(source):
        text, prefix = token["keyword"] or token["string"] or "", token["prefix"] or ""
        if "r" not in prefix and "\\" in text:
            text = re.sub(r"\\(u....|.)", "\n", text)
        if "f" in prefix:
            text = _FIELD.sub(lambda field: f"{_strings_in(field[0])}\n", text)
        parts += [
            "" if token["quote"] and source[end : token.start()].isspace() else "\n",
            "" if "b" in prefix else text,
        ]
        end = token.end()
    return "".join(parts) or "\n"


def is_own_word(word: str) -> bool:
    """A word of Slotwise's sentences, also in the plural or at the start of a sentence."""
    forms = {word, word.removesuffix("s")}
    forms |= {form[:1].lower() + form[1:] for form in forms}
    return not forms.isdisjoint(_own_text().words)


def is_own_quotation(text: str) -> bool:
    """Something in backquotes that Slotwise's sentences have just so."""
    return text in _own_text().quotations


def is_in_own_phrase(text: str, start: int, end: int) -> bool:
    """Whether Slotwise's sentences have this part of a text with the two words before it and the two after it."""
    before, after = text[:start].split(" ")[-3:], text[end:].split(" ")[:3]
    phrase = f"{' '.join(before)}{text[start:end]}{' '.join(after)}"
    return len(phrase.split()) >= 3 and phrase.lower() in _own_text().whole
