"""Collect the names that HTCondor itself defines, which a report keeps.

python data/htcondor_words.py CLONE_OF_HTCONDOR > toolkit/slotwise/views/privacy/htcondor_words.txt
"""

import re
import subprocess
import sys
import textwrap

PATTERNS = {
    "src/condor_utils/param_info.in": [
        r"^\[\$?([\w.]+)\]",
        r"^[ \t]+([A-Z]\w+) *=",
        r"\$\(([A-Z][A-Z_]+)[:)]",
        r"\b([A-Z][a-z]+[A-Z]\w+|[A-Z]+_\w+)\b",
    ],
    "src/condor_includes/condor_attributes.h": [r'#define\s+ATTR_\w+\s+"(\w+)"'],
    "src/condor_utils/submit_utils.h": [r'#define\s+SUBMIT_\w+\s+"(\w+)"'],
    "src/classad/fnCall.cpp": [r'functionTable\["(\w+)"'],
    "src/condor_utils/compat_classad.cpp": [r'name\s*=\s*"(\w+)";'],
    "docs": [r":(?:macro|classad-attribute|classad-function|subcom)-def:`(\w+)[`\[]"],
}


def main(clone: str) -> None:
    words = set()
    for path, patterns in PATTERNS.items():
        command = ["git", "-C", clone, "grep", "-hI", "", "HEAD", "--", path]
        text = subprocess.run(command, capture_output=True, check=True).stdout.decode(errors="replace")
        names = [name for pattern in patterns for name in re.findall(pattern, text, re.MULTILINE)]
        words |= {word.lower() for name in names for word in name.split(".")}
    print(textwrap.fill(" ".join(sorted(words)), 120))


if __name__ == "__main__":
    main(sys.argv[1])
