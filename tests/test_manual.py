"""The manual's examples, run on a real pool's output, and its site."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from typer.testing import CliRunner

import slotwise as sw
from browser import enter, find_chromium, require_chromium
from fake_pool import with_tools
from recorded import SAMPLES, SITE
from slotwise.cli import app
from slotwise.studies.check.finding import CODES
from tables import jobs, lines, machine, policy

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
    shutil.copytree(SITE, "after")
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


def test_the_ledgers_worked_example_is_true():
    page = (ROOT / "docs" / "ledger.md").read_text("utf-8")
    stated = {line: int(mib.replace(",", "")) for line, mib in re.findall(r"`(\w+)` \| ([\d,]+) \|", page)}
    rounding = policy(MODIFY_REQUEST_EXPR_REQUESTMEMORY="quantize(RequestMemory, {2048})")
    history = jobs([4096, 1500], runtime_s=[600, 3600], peak_memory_mib=1000)
    assert lines(sw.replay(rounding, machine(1, 4096), history, window=(1000, 2000)), "memory") == stated


def test_the_readme_links_to_every_page():
    linked = {ROOT / path for path in re.findall(r"\]\((.*?)\)", (ROOT / "README.md").read_text("utf-8"))}
    assert all(path.exists() for path in linked) and linked >= set(ROOT.glob("docs/*.md"))


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "--strict", "-d", folder], cwd=ROOT, check=True)
    return folder


@pytest.mark.xdist_group("manual")
def test_the_site_builds_with_no_warning(built):
    assert all(code in (built / "findings.html").read_text("utf-8") for code in CODES)
    assert "--upgrade-to" in (built / "command.html").read_text("utf-8")


@pytest.mark.xdist_group("manual")
def test_search_works_from_disk_and_offline(built):
    require_chromium()
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=find_chromium()).new_page(offline=True)
        faults = []
        page.on("pageerror", faults.append)
        page.on("requestfailed", faults.append)
        page.goto((built / "index.html").as_uri())
        for query, best in {"--set": "command.html", "sw.compare": "api.html#swcompare", "quantize": ".html#"}.items():
            enter(page.locator("#rtd-search-form input"), query)
            first = page.locator("#mkdocs-search-results article").first
            expect(first).to_contain_text(query)
            first.get_by_role("link").click()
            expect(page).to_have_url(re.compile(re.escape(best)))
            expect(page.get_by_role("main")).to_contain_text(query)

        enter(page.locator("#rtd-search-form input"), "<b>no such ( words")
        results = page.locator("#mkdocs-search-results")
        expect(results).to_have_text("No sections match.")
        page.fill("#mkdocs-search-query", "$(detected_memory) INVENTORY")
        expect(results).to_contain_text("Inputs: Configs")
        page.fill("#mkdocs-search-query", "<none>")
        expect(results).to_contain_text("belong to <none>, which")
    assert not faults
