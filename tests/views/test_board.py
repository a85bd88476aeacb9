"""The explorer's board in Chromium, with a stand-in for the kernel."""

import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

import slotwise as sw
from browser import find_chromium, require_chromium
from slotwise.studies.vms import vms_in
from slotwise.views.charts import choices, ledger, leftovers, machine_map, over_time, staircase, usage, vms, waits
from slotwise.views.explorer.board import Board

OPEN = """async ([script, specs, vega]) => {
  const widget = await import(URL.createObjectURL(new Blob([script], { type: "text/javascript" })));
  const state = { specs, vega, panels: {} };
  const on = (_, changed) => (window.show = (panels) => ((state.panels = panels), changed()));
  const model = { get: (name) => state[name], on };
  await widget.default.render({ model, el: document.querySelector("main") });
}"""
CUT_OFF = """() => [...document.querySelectorAll(".slotwise-panel:not([hidden]) svg text")].filter((text) => {
  const [own, panel] = [text, text.closest("svg")].map((each) => each.getBoundingClientRect());
  const beyond = [panel.left - own.left, own.right - panel.right, panel.top - own.top, own.bottom - panel.bottom];
  const isOutside = Math.max(...beyond) > 1;
  return own.width && text.getAttribute("opacity") !== "0" && (isOutside || text.textContent.endsWith("…"));
}).map((text) => text.textContent)"""
DARK = "--jp-layout-color0: rgb(17, 17, 17); --jp-ui-font-color1: rgb(238, 238, 238); --jp-ui-font-color2: #aaa"


def charts_of(name):
    """By panel: its chart, and what it shows for a sample."""
    today, changed = sw.samples.policy(name), sw.samples.proposal(name).updated(JOB_DEFAULT_REQUESTMEMORY=1000)
    tables = sw.samples.machines(name), sw.samples.jobs(name).head(5000)
    runs = before, after = sw.replay(today, *tables), sw.replay(changed, *tables, baseline=today)
    machine_class, (memory, cores) = after.pool.largest_classes[0], machine_map.machine_panels(after)
    steps = (staircase.staircase(run, machine_class, 8192) for run in runs)
    risks = pd.DataFrame({"factor": [1, 2, 3], "risk_low": 0, "risk_high": [0, 0.1, 0.24], "finished_core_hours": 9})
    return {
        **{
            each: (ledger.ledger_chart(each), ledger.ledger_panel(*map(ledger.amounts_of, runs), each))
            for each in ("memory", "cpus")
        },
        "staircase": (staircase.staircase_chart(), staircase.staircase_panel(*steps, machine_class)),
        "requests": (staircase.requests_chart(), staircase.requests_panel(after, 8192)),
        "machines": (machine_map.machine_memory_chart(), memory),
        "cores": (machine_map.free_cores_chart(), cores),
        "leftovers": (leftovers.leftovers_chart(), leftovers.leftovers_panel(before)),
        "waits": (waits.waits_chart(), waits.waits_panel(waits.waits_of(*runs))),
        "usage": (usage.usage_chart(), usage.usage_panel(after.jobs)),
        "timeline": (over_time.timeline_chart(), over_time.timeline_panel(before, "memory")),
        "risk": (choices.risk_chart(), choices.risk_panel(risks, before.pool, after.pool)),
        "vms": (vms.vms_chart(), vms.vms_panel(*(vms_in(run.policy, run.pool, 512) for run in runs), 512)),
    }


class Screen:
    def __init__(self, page):
        self.page, self.samples, self.errors = page, {name: charts_of(name) for name in ("library", "campus")}, []
        self._board = Board(
            {name: chart.to_dict(validate=False) for name, (chart, _) in self.samples["campus"].items()}
        )
        page.on("pageerror", lambda error: self.errors.append(error))
        page.set_content(f"<!doctype html><style>{self._board._css}</style><main style='width: 620px'></main>")
        page.evaluate(OPEN, [self._board._esm, self._board.specs, self._board.vega])

    def show(self, sample, *names):
        self._board.show(
            {name: panel for name, (_, panel) in self.samples[sample].items() if name in names or not names}
        )
        self.page.evaluate("(panels) => show(panels)", self._board.panels)
        assert not self.errors


@pytest.fixture(scope="module")
def screen():
    require_chromium()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium())
        yield Screen(browser.new_page())
        browser.close()


def test_a_chart_is_embedded_when_it_is_first_shown(screen):
    assert screen.page.locator(".slotwise-usage svg").count() == 0
    screen.show("campus", "usage")
    assert screen.page.locator(".slotwise-usage svg").count() == 1


def test_bands_and_legends_follow_a_change_of_sample(screen):
    charts = screen.samples["campus"]
    shuffled = charts["waits"][1].rows.assign(place=lambda rows: -rows["place"])[::-1]
    screen.samples["backwards"] = charts | {"waits": (None, charts["waits"][1]._replace(rows=shuffled))}
    for sample in ("backwards", "library", "campus"):
        screen.show(sample, "waits", "timeline")
        rows = {name: panel.rows for name, (_, panel) in screen.samples[sample].items()}
        labels = screen.page.locator(".slotwise-waits .role-axis-label text").all()
        from_the_top = [each.text_content() for each in sorted(labels, key=lambda each: each.bounding_box()["y"])]
        assert from_the_top == list(rows["waits"].sort_values("place")["name"].unique())
        legend = screen.page.locator(".slotwise-timeline .role-legend-label text").all_text_contents()
        assert set(legend) == set(rows["timeline"]["line"])


@pytest.mark.parametrize("sample", ["library", "campus"])
def test_no_label_is_cut_off_on_a_narrow_board(screen, sample):
    screen.show(sample)
    assert screen.page.evaluate(CUT_OFF) == []


def test_charts_follow_the_theme(screen):
    screen.show("campus", "memory", "waits")
    screen.page.evaluate("(style) => (document.body.style = style)", DARK)
    expect(screen.page.locator(".slotwise-board")).to_have_css("background-color", "rgb(17, 17, 17)")
    for words in ("Asked for and never used", "1 core, up to 2 GiB"):
        expect(screen.page.locator("svg text:visible").get_by_text(words, exact=True)).to_have_css(
            "fill", "rgb(238, 238, 238)"
        )


def test_a_line_of_the_ledger_tells_its_amounts_under_the_pointer(screen):
    screen.show("campus", "memory")
    screen.page.locator(".slotwise-memory svg text").get_by_text("Asked for and never used").hover()
    row = screen.samples["campus"]["memory"][1].rows.set_index("line").loc["over_request"]
    expect(screen.page.locator("#vg-tooltip-element")).to_contain_text(f"{row['today']:,.0f} → {row['proposal']:,.0f}")
