"""A shell's prompts, which a copy from a terminal has around a tool's output."""

import re

PROMPT = (
    r"(?:\([\w.-]+\) )?(?:\[[\w.-]+@[^\]\n]*\]|[\w.-]+@[\w.-]+(?::[^\s<>]*| [\w~/.-]+)?|PS [^>\n]*|[A-Z]:\\[^>\n]*"
    r"|\w*sh-[\d.]+)? ?[$#%>](?: .*|condor_.*)?"
)
_AROUND_A_DUMP = re.compile(rf"(?m)^(?!#){PROMPT}$(?=\s*+(?:\Z|# Configuration from|# \w+ \$CondorVersion))")


def without_prompts(dumps: str) -> str:
    """Only before a heading and at the end, since a line of an expression can start with `>` too."""
    return _AROUND_A_DUMP.sub("", dumps)
