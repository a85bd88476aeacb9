"""The manual's examples, run on a real pool's output, and its site."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from fake_pool import with_tools
from recorded import SAMPLES, SITE
from slotwise.cli import app
from slotwise.studies.check.finding import CODES

ROOT = Path(__file__).parents[1]
PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if "```" in page.read_text("utf-8")]
SAVED = {
    "status.txt": "condor_status_long.txt",
    "history.txt": "condor_history_long.txt",
    "config.txt": "condor_config_val_dump.txt",
}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, recorded in SAVED.items():
        shutil.copy(SAMPLES / recorded, name)
    with_tools(tmp_path / "bin", monkeypatch)
    text = page.read_text("utf-8")
    if "\nslotwise import --out pool" not in text:
        shutil.copytree(SITE, "pool")
    programs = re.findall(r"(?s)```python\n(.*?)```", text)
    shell = "".join(re.findall(r"(?s)```sh\n(.*?)```", text)).replace("\\\n", "")
    commands = re.findall(r"(?m)^slotwise (.*)", shell)
    assert programs or commands
    run(command for command in commands if command.startswith("import"))
    exec("\n".join(programs), {})
    run(command for command in commands if not command.startswith("import"))


def run(commands):
    for command in commands:
        result = CliRunner().invoke(app, shlex.split(command))
        assert result.exit_code == 0, result.output


def test_the_site_builds_with_no_warning(tmp_path):
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "--strict", "-d", tmp_path], cwd=ROOT, check=True)
    assert all(code in (tmp_path / "findings.html").read_text("utf-8") for code in CODES)
    assert "--upgrade-to" in (tmp_path / "command.html").read_text("utf-8")
