"""A notebook is run and saved in JupyterLab, and then opened again with no kernel and no network."""

import re
from urllib.parse import urlsplit

import nbformat
from playwright.sync_api import expect, sync_playwright

from browser import PATIENCE_S, find_chromium, require_chromium, server
from slotwise.workshop.course import copy_out

CELLS = [
    "import ipywidgets\nimport slotwise as sw\nfrom slotwise.views.notebook import LiveBox\n"
    'site = sw.samples.case("overcommit-restart")\nrun = sw.replay(*site)',
    'import time\nwith sw.progress.working("Long enough for a bar"): time.sleep(3)',
    "sw.charts.ledger(run)",
    "sw.charts.machine_map(run)",
    'LiveBox([ipywidgets.Button(description="Press me")])',
    "run",
]
CURRENT = "jupyterapp.shell.currentWidget"


def open_without_kernel(page, path):
    arguments = {"path": path, "kernelPreference": {"shouldStart": False, "canStart": False}}
    page.evaluate("async given => { await jupyterapp.commands.execute('docmanager:open', given) }", arguments)
    return page.locator("#" + page.evaluate(f"{CURRENT}.id"))


def test_a_saved_notebook_shows_its_charts_and_says_how_to_get_its_controls_back(tmp_path):
    require_chromium()
    copy_out(tmp_path, with_solutions=True)
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in CELLS])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, tmp_path / "mine.ipynb")
    soon = {"timeout": PATIENCE_S * 1000}
    with server("lab", tmp_path) as (address, token), sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=find_chromium()).new_page()
        page.set_viewport_size({"width": 1200, "height": 2500})
        page.set_default_timeout(PATIENCE_S * 1000)
        page.route(lambda url: urlsplit(url).hostname != "127.0.0.1", lambda route: route.abort())
        page.goto(f"{address}lab/tree/mine.ipynb?token={token}")
        page.wait_for_function(f"window.{CURRENT.replace('.', '?.')}?.sessionContext?.kernelDisplayStatus == 'idle'")
        page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")
        expect(page.locator(".jp-OutputArea progress").first).to_be_attached(**soon)
        expect(page.get_by_role("button", name="Press me")).to_be_visible(**soon)
        expect(page.get_by_text("need a running kernel")).to_be_hidden()
        expect(page.locator(".jp-OutputArea .slotwise-page")).to_be_visible(**soon)
        page.evaluate(f"{CURRENT}.context.save()")
        page.evaluate(f"{CURRENT}.sessionContext.shutdown()")

        saved = nbformat.read(tmp_path / "mine.ipynb", 4)
        nbformat.write(saved, tmp_path / "trusted.ipynb")
        saved.metadata.title = "Any edit voids the signature"
        nbformat.write(saved, tmp_path / "untrusted.ipynb")
        page.evaluate(f"{CURRENT}.dispose()")

        for name, chart in {"trusted": ".vega-embed svg.marks", "untrusted": ".jp-RenderedImage img"}.items():
            shown = open_without_kernel(page, f"{name}.ipynb")
            expect(shown.locator(chart)).to_have_count(2, **soon)
            expect(shown.get_by_text("need a running kernel")).to_be_visible(**soon)
            assert page.evaluate(f"{CURRENT}.sessionContext.session") is None
            pictures = shown.locator(".jp-OutputArea img")
            assert shown.locator(".jp-RenderedHTML img").count() > 0
            assert pictures.evaluate_all("all => all.every(each => each.naturalWidth > 300)")
            assert shown.locator("input[type=range]").count() == (name == "trusted")
            assert not re.search("widget|Long enough", "".join(shown.locator(".jp-OutputArea").all_inner_texts()))

        for path, heading in {"cheat-sheet.md": "on one page", "solutions/teachers-guide.md": "guide"}.items():
            expect(open_without_kernel(page, path).locator("h1")).to_contain_text(heading, **soon)
