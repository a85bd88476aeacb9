"""The course as files. The bundled lessons hold the solutions, and a learner's copy is made from them."""

import json
from pathlib import Path

from slotwise.bundled import NOTEBOOKS
from slotwise.saving import as_path, write_if_absent
from slotwise.workshop.own_site import CHANGE_FILE, SITE_FILE

_LESSONS = NOTEBOOKS / "workshop"
_FOR_LEARNERS = ("cheat-sheet.md", SITE_FILE, CHANGE_FILE)
_BLANK = 'answer = ""  # Your answer goes between the quotes.'
_BLANK_FOR_LINES = '# Your lines go between the quotes.\nanswer = """\n\n"""'


def for_learner(lesson: Path) -> bytes:
    notebook = json.loads(lesson.read_bytes())
    for cell in notebook["cells"]:
        if "solution" in cell["metadata"].get("tags", []):
            takes_lines = '"""' in "".join(cell["source"])
            cell["source"], cell["metadata"] = _BLANK_FOR_LINES if takes_lines else _BLANK, {}
    return json.dumps(notebook, indent=1).encode()


def copy_out(folder: Path, with_solutions: bool) -> tuple[int, int]:
    """Returns how many files were written, and how many were there already and kept."""
    lessons = sorted(_LESSONS.glob("*.ipynb"))
    files = {lesson.name: for_learner(lesson) for lesson in lessons}
    copies = {f"cases/{case.name}": case for case in (NOTEBOOKS / "cases").glob("*.ipynb")}
    copies |= {"explorer.ipynb": NOTEBOOKS / "explorer.ipynb", **{name: _LESSONS / name for name in _FOR_LEARNERS}}
    if with_solutions:
        copies |= {f"solutions/{path.name}": path for path in _LESSONS.glob("*.*")}
    files |= {name: path.read_bytes() for name, path in copies.items()}
    written = sum(write_if_absent(as_path(folder) / name, content) for name, content in files.items())
    return written, len(files) - written
