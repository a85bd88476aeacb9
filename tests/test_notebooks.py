"""The lessons, with their solutions, each in a kernel of its own."""

from itertools import pairwise

import nbformat
import pytest
from nbclient import NotebookClient

from slotwise.bundled import NOTEBOOKS

LESSONS = sorted((NOTEBOOKS / "workshop").glob("*.ipynb"))
CLAIMS = {
    "07": ["The replay agrees with the history, in slot size, wait, busy cores and kills."],
    "08": ["request_memory = 5GB retry_request_memory = 11GB,", "with a full queue), and the pool", "Unchecked"],
    "09": ["-startd -name large1 -name small1 2. Check the canary"],
}
"""What a lesson's text says that its cells show."""
WIDGET = "application/vnd.jupyter.widget-view+json"


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_it_runs_and_its_solutions_are_right(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    outputs = [output for cell in cells for output in cell.outputs]
    assert [each for each in outputs if each.output_type == "error" or each.get("name") == "stderr"] == []
    assert not any("<script" in each.get("data", {}).get("text/html", "") for each in outputs), "it needs a network"
    for before, output in pairwise([{}, *outputs]):
        if WIDGET in output.get("data", {}):
            assert "need a running kernel" in before.get("data", {}).get("text/html", ""), "saved, it shows an error"
    verdicts = {cell.outputs[-1].data["text/plain"] for cell in cells if cell.source.startswith("check_answer")}
    assert verdicts == {"Right."}
    shown = " ".join(" ".join(each.get("text") or each.data.get("text/plain", "") for each in outputs).split())
    for claim in CLAIMS.get(path.stem[:2], ()):
        assert claim in shown
