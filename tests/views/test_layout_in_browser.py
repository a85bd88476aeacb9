"""The explorer on a laptop's screen: from the first sight of it to the downloads."""

import pytest
from playwright.sync_api import expect

from browser import PATIENCE_S, config, control, explorer_page, press, require_chromium, show
from slotwise.views.explorer import links

PATIENCE_MS = PATIENCE_S * 1000 / 2
KNOBS = ("JOB_DEFAULT_REQUESTMEMORY", "MODIFY_REQUEST_EXPR_REQUESTMEMORY", "VM_MEMORY", "MEMORY")
pytestmark = pytest.mark.xdist_group("browser")


@pytest.fixture(scope="module", params=["lab", "app"])
def page(request, tmp_path_factory):
    require_chromium()
    with explorer_page(request.param, tmp_path_factory.mktemp(request.param), (1280, 800)) as (page, strays):
        yield page
        assert strays == []


def test_the_four_controls_are_in_sight_in_every_view_and_nothing_is_wider_than_its_column(page):
    for view in (*links.ABOUT_TODAY, *links.ABOUT_THE_CHANGE, *links.DECIDING):
        show(page, view)
        page.wait_for_timeout(300)
        page.locator(".slotwise-results").evaluate("(column) => (column.scrollTop = column.scrollHeight)")
        for knob in KNOBS:
            for part in (".noUi-handle", "input", "mjx-container"):
                expect(control(page, knob).locator(part)).to_be_in_viewport(ratio=0.9, timeout=PATIENCE_MS)
        for column in (".slotwise-controls", ".slotwise-results"):
            assert page.locator(column).evaluate("(each) => each.scrollWidth - each.clientWidth") <= 1, view


def test_from_the_diagnosis_to_two_options_and_three_downloads_in_a_row(page):
    show(page, "Diagnosis")
    press(page, "Try it")
    expect(config(page)).to_have_value("MEMORY = 1.35 * $(DETECTED_MEMORY)", timeout=PATIENCE_MS)
    press(page, "the Risk view")
    expect(page.locator(".slotwise-views .mod-active")).to_have_text("Risk", timeout=PATIENCE_MS)
    press(page, "Pin as an option")
    press(page, "Reset")
    show(page, "Hardware")
    page.get_by_label("Machines of old-16").click()  # Unlike a key, it waits until the cell is shown.
    for key in ("ControlOrMeta+a", "Delete", "+", "1", "0", "Enter"):
        page.get_by_label("Machines of old-16").press(key)
    expect(page.get_by_label("Machines of old-16")).to_have_value("26", timeout=PATIENCE_MS)
    show(page, "Compare")
    expect(page.locator(".slotwise-text table").first).to_contain_text("10 machines", timeout=PATIENCE_MS)
    show(page, "Export")
    names = []
    page.on("download", lambda download: names.append(download.suggested_filename))
    for label in ("Report", "PDF", "Tables"):
        press(page, label)
    while len(names) < 3:
        page.wait_for_event("download")
    assert sorted(names) == ["report.html", "report.pdf", "report.xlsx"]
