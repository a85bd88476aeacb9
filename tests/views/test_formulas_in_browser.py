"""The Formulas view and the fit map, in the app and in JupyterLab."""

import pytest
from playwright.sync_api import expect

from browser import PATIENCE_S, control, enter, explorer_page, require_chromium, show

PATIENCE_MS = PATIENCE_S * 1000


@pytest.fixture(scope="module", params=["app", "lab"])
def page(request, tmp_path_factory):
    require_chromium()
    with explorer_page(request.param, tmp_path_factory.mktemp(request.param), (1280, 800)) as (page, strays):
        yield page
        assert not strays


def set_knob(page, knob, text):
    enter(control(page, knob).locator("input[type=text]"), text)


def test_the_default_moves_on_the_fit_map_and_a_cell_tells_its_arithmetic(page):
    show(page, "Fit map")
    dots = page.locator(".slotwise-fit .role-mark.mark-symbol path")
    expect(dots.first).to_be_visible(timeout=PATIENCE_MS)
    set_knob(page, "JOB_DEFAULT_REQUESTMEMORY", "7000")
    expect(page.locator(".slotwise-fit .slotwise-title")).to_contain_text("the default 7,000 MiB", timeout=PATIENCE_MS)
    page.locator(".slotwise-fit .role-mark.mark-rect path").first.hover()
    expect(page.locator("#vg-tooltip-element")).to_contain_text("1 core, 128 MiB")
    expect(page.locator("#vg-tooltip-element")).to_contain_text("512 MiB")


def test_a_counterexample_is_typeset_and_a_click_shows_its_way(page):
    show(page, "Formulas")
    set_knob(page, "MODIFY_REQUEST_EXPR_REQUESTMEMORY", "min({quantize(RequestMemory, {512}), 9000})")
    view = page.locator(".slotwise-formulas")
    claim = view.locator(".slotwise-claim", has_text="a request of 9,001 MiB is given 9,000 MiB")
    expect(claim).to_be_visible(timeout=PATIENCE_MS)
    expect(view.locator(".slotwise-equation mjx-container").first).to_be_visible(timeout=PATIENCE_MS)
    expect(view).not_to_contain_text("displaystyle")
    cut = view.locator(".slotwise-equation").evaluate_all(
        "all => all.filter(e => e.scrollWidth > e.clientWidth).length"
    )
    assert cut == 0

    claim.get_by_role("button", name="Follow it").click()
    expect(view.locator(".slotwise-way")).to_contain_text("9,001 MiB starts on none", timeout=PATIENCE_MS)
    back = view.get_by_role("button", name="Back to the formulas")
    expect(back).to_be_in_viewport()
    back.click()
    expect(claim).to_be_visible()
