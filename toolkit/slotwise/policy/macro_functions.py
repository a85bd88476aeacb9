"""$INT(...), $REAL(...) and their kin."""

import re
from collections.abc import Callable

from slotwise.classad.evaluator import value_of
from slotwise.classad.parser import parse
from slotwise.classad.values import Value, as_text, literal_text
from slotwise.errors import InputError

FUNCTION_NAME = (
    "INT|REAL|STRING|EVAL|CHOICE|SUBSTR|ENV|RANDOM_CHOICE|RANDOM_INTEGER|BASENAME|DIRNAME|F(?i:[pnxdqabfwu]*)"
)
UNKNOWABLE = {"ENV": "the variable as unset", "RANDOM_CHOICE": "the first choice", "RANDOM_INTEGER": "the lowest"}
"""What is taken for the functions whose value no config tells."""

Version = tuple[int, ...] | None
_PRINTF = re.compile(r"((?:[^%]|%%)*%[-+ #0]*\d{0,3}(?:\.\d{0,3})?)[lh]*([a-zA-Z])((?:[^%]|%%)*)")
_CONVERSIONS = {"INT": "diuxXo", "REAL": "eEfgG", "STRING": "s"}


def number_in(text: str, version: Version = None, is_real: bool = False) -> int | float | None:
    """The value of a numeric knob's text, which is a ClassAd expression. Only a real can pass 64 bits."""
    if re.fullmatch(r"\s*[-+]?[0-9]{1,18}\s*", text):
        return int(text)
    value = _value(text, version)
    return value if isinstance(value, int | float) and abs(value) < 2.0 ** (1023 if is_real else 63) else None


def called(function: str, body: str, named: Callable[[str], str | None], version: Version) -> str:
    """A function's text. `named` expands a macro, or gives None. Raises ValueError where HTCondor stops."""

    def text_of(argument: str) -> str:
        text = named(argument)
        return argument if text is None else text

    def number_of(argument: str) -> int | float:
        if (number := number_in(text_of(argument), version)) is None:
            raise ValueError(argument)
        return number

    subject, has_more, rest = body.partition(",")
    match function:
        case "INT":
            return _formatted(function, rest if has_more else "%d", int(number_of(subject)))
        case "REAL":
            text = _formatted(function, rest if has_more else "%.16G", float(number_of(subject)))
            return f"{text}.0" if has_more and "." not in text else text
        case "STRING":
            value = _value(text := text_of(subject), version)
            return _formatted(function, rest if has_more else "%s", value if isinstance(value, str) else text)
        case "EVAL":
            return evaluated(text_of(body), version, if_unparsable=text_of(body))
        case "SUBSTR":
            start, has_length, length = rest.partition(",")
            return (named(subject) or "")[int(number_of(start)) :][: int(number_of(length)) if has_length else None]
        case "CHOICE":
            choices = rest.split(",") if "," in rest else re.findall(r"[^,\s][^,]*", named(rest.strip()) or "")
            return choices[range(len(choices)).index(int(number_of(subject.strip())))].strip()
        case "RANDOM_CHOICE":
            return (subject if has_more else text_of(subject)).partition(",")[0].strip()
        case "RANDOM_INTEGER":
            return str(int(subject))
        case "ENV":
            return body.partition(":")[2] if ":" in body else "UNDEFINED"
        case "BASENAME":
            return _path_parts("nx", text_of(subject)).removesuffix(rest.strip())
    return _path_parts("p" if function == "DIRNAME" else function[1:].lower(), text_of(body))


def evaluated(text: str, version: Version, if_unparsable: str) -> str:
    """$EVAL. What is no expression vanishes, unless it was written with macros."""
    value = _value(text, version)
    result = if_unparsable if value is None else as_text(value)
    return result if isinstance(result, str) else literal_text(result)


def _value(text: str, version: Version) -> Value | None:
    try:
        return value_of(parse(text, version=version))
    except InputError:
        return None


def _formatted(function: str, layout: str, value: float | str) -> str:
    parts = _PRINTF.fullmatch(layout)
    if not parts or parts[2] not in _CONVERSIONS[function]:
        raise ValueError(layout)
    is_unsigned = isinstance(value, int) and parts[2] not in "di"
    return "".join(parts.groups()) % (int(value) % 2 ** (64 if "l" in layout else 32) if is_unsigned else value)


def _path_parts(letters: str, path: str) -> str:
    """p is the folder, each d one level of it, n the name and x its ending; b drops a dot or slash, and q quotes."""
    path = path[1:-1] if len(path) > 1 and path[0] == path[-1] in "\"'" else path
    path = path.replace("/", "\\") if "w" in letters else path.replace("\\", "/") if "u" in letters else path
    folder, slash, file = path.rpartition("/")
    name, ending = (file[: file.rindex(".")], file[file.rindex(".") :]) if "." in file[1:] else (file, "")
    levels = folder.split("/")[-letters.count("d") :]
    wanted = set(letters) & set("pdnx")
    head = "/".join(levels) + slash if wanted & set("pd") else ""
    if not wanted:
        text = path
    elif wanted == {"x"}:
        text = ending[1:] if "b" in letters else ending
    elif "x" in wanted:
        text = head + file
    else:
        text = head + name if "n" in wanted else head.removesuffix("/" if "b" in letters else "")
    quote = "" if "q" not in letters else "'" if "a" in letters else '"'
    return quote + text + quote
