"""The macros that a config turns into attributes of slots or jobs, and what an expression reads through them."""

import re
from collections.abc import Iterable

from slotwise.policy.config import Config
from slotwise.policy.knobs import LISTS_OF_MACROS

_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
_NAME = re.compile(r"([A-Za-z_]\w*)\s*(\()?")


def advertised_in(config: Config) -> set[str]:
    """In upper case."""
    lists = (config.description(name) or "" for name in config.settings if name.endswith(LISTS_OF_MACROS))
    return set(re.findall(r"\w+", " ".join(lists).upper()))


def names_read(expressions: Iterable[str], config: Config) -> list[str]:
    """Also through START and the advertised macros. A function's name ends in `()`."""
    names: dict[str, str] = {}
    texts, defined = list(expressions), {*advertised_in(config), "START"}
    for text in texts:
        for word, bracket in _NAME.findall(_STRING.sub("", text)):
            name = f"{word}()" if bracket else word
            if name.upper() in defined and name.upper() not in names:
                texts.append(config.description(word, "STARTD") or config.description(word) or "")
            names.setdefault(name.upper(), name)
    return list(names.values())
