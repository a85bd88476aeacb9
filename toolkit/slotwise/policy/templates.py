"""What `use CATEGORY : Name(arguments)` stands for, as templates.toml describes it."""

import re
from functools import lru_cache

from slotwise.errors import excerpt
from slotwise.policy.knobs import data_file, text_in
from slotwise.policy.releases import Release
from slotwise.policy.statements import Anachronism, Failure, Omission, Statement, Use
from slotwise.policy.syntax import Parser

_DATA = data_file("templates.toml")
_WITHOUT_BEARING, _UNMODELLED = (re.compile("|".join(_DATA.pop(key))) for key in ("without_bearing", "unmodelled"))
TEMPLATES: dict[str, dict[str, str]] = {
    f"{category}:{name}".upper(): texts for category, names in _DATA.items() for name, texts in names.items()
}
_ARGUMENT = re.compile(r"\$\((?P<number>\d)(?P<form>[?+]?)(?::(?P<default>(?:[^()]|\([^()]*\))*))?\)")


def is_template(key: str, release: Release) -> bool:
    """Whether the release has the template `CATEGORY:NAME`, or the category."""
    if key in TEMPLATES:
        return text_in(release, TEMPLATES[key]) is not None
    return key.rstrip(":") in (*_DATA, "SECURITY") or bool(
        _WITHOUT_BEARING.fullmatch(key) or _UNMODELLED.fullmatch(key)
    )


@lru_cache(maxsize=256)
def statements_of(use: Use, release: Release) -> tuple[Statement, ...]:
    key = f"{use.category}:{use.name}".upper()
    if _WITHOUT_BEARING.fullmatch(key):
        return ()
    if _UNMODELLED.fullmatch(key):
        return (Omission(str(use), "this template is not modelled"),)
    if key not in TEMPLATES:
        return (Failure(f"there is no template {excerpt(f'{use.category} : {use.name}')}", "Check its spelling"),)
    since, first_text = next(iter(TEMPLATES[key].items()))
    text = text_in(release, TEMPLATES[key])
    filled = with_arguments(text or first_text, use.arguments)
    return (*(() if text else (Anachronism(str(use), since),)), *Parser(filled, release).statements())


def with_arguments(text: str, arguments: str) -> str:
    return _ARGUMENT.sub(lambda reference: _argument(reference, arguments), text)


def _argument(reference: re.Match[str], arguments: str) -> str:
    # HTCondor splits at every comma, even within brackets.
    from_there = re.sub(rf"^(?:[\s,]*+[^,]*+){{{int(reference['number']) - 1}}}[\s,]*", "", arguments)
    text = (from_there if reference["form"] == "+" else from_there.partition(",")[0]).strip()
    return str(int(bool(text))) if reference["form"] == "?" else text or reference["default"] or ""
