"""What stands around a tool's output: shell prompts, banners and code fences."""

import re
from collections.abc import Iterable, Iterator

from slotwise.policy.prompts import PROMPT

_COMMAND = r"(?:(?:[^\s\"={<][^\"={<\n]{0,80})?[$#%>] *)?(?:sudo )?condor_(?:status|history|q)\b(?! *=)(?:.*\\\n)*.*"
NOISE = re.compile(rf"(?:{_COMMAND}|{PROMPT}|(?:\*\*\*|-- |#|```).*)[ \t]*$", re.MULTILINE)
"""Matches from a line's start to its end."""

_BLANK_LINES = re.compile(r"(?:[ \t]*\n)*+")


def body_start(text: str) -> int:
    """Where the first line starts that is neither empty nor noise."""
    position = 0
    while True:
        position = _BLANK_LINES.match(text, position).end()  # type: ignore[union-attr]
        noise = NOISE.match(text, position)
        if noise is None:
            return position
        position = noise.end()


def numbered_lines(blocks: Iterable[str]) -> Iterator[tuple[int, str]]:
    """The lines that are neither empty nor noise."""
    number = 1
    for block in blocks:
        start = body_start(block) if number == 1 else 0
        for offset, line in enumerate(block[start:].split("\n"), block.count("\n", 0, start)):
            if line.strip() and not NOISE.match(line):
                yield number + offset, line
        number += block.count("\n")
