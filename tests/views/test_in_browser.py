"""The explorer in JupyterLab and in the app, used with mouse and keyboard."""

import re
import shutil
import urllib.error
import urllib.request

import pytest
from playwright.sync_api import expect

from browser import PATIENCE_S, config, control, enter, explorer_page, press, require_chromium, show
from recorded import SAMPLES, SITE

PATIENCE_MS = PATIENCE_S * 1000 / 4
pytestmark = pytest.mark.xdist_group("browser")


@pytest.fixture(scope="module", params=["lab", "app"])
def host(request, tmp_path_factory):
    require_chromium()
    with explorer_page(request.param, tmp_path_factory.mktemp(request.param)) as (page, strays):
        page.get_by_text("Inputs:").click()
        enter(page.get_by_placeholder("as condor_version prints it"), "25.7")
        enter(page.get_by_placeholder("Path of condor_status"), str(SAMPLES / "condor_status_long.txt"))
        expect(page.get_by_text("Inputs:")).to_contain_text("condor_status_long", timeout=PATIENCE_MS)
        enter(page.get_by_placeholder("Path of condor_history"), str(SAMPLES / "condor_history_long.txt"))
        expect(page.get_by_text("Inputs:")).to_contain_text("condor_history_long", timeout=PATIENCE_MS)
        yield page
        assert strays == []


@pytest.fixture
def page(host):
    press(host, "Reset")
    expect(config(host)).to_have_value("", timeout=PATIENCE_MS)
    show(host, "Waste")
    expect(host.locator(".slotwise-headline")).to_contain_text(re.compile("Today, .*Means of"), timeout=PATIENCE_MS)
    host.wait_for_selector(".slotwise-memory .mark-text text")
    host.wait_for_function("!document.querySelector('.slotwise-board[aria-busy=true]')")
    return host


def expect_in_config(page, text):
    expect(config(page)).to_have_value(re.compile(re.escape(text)), timeout=PATIENCE_MS)


def drag(page, knob):
    handle = control(page, knob).locator(".noUi-handle")
    handle.hover()
    box = handle.bounding_box()
    page.mouse.down()
    page.mouse.move(box["x"] + 90, box["y"], steps=4)
    page.mouse.up()
    # Positions on the way are sent too. The drag is over when the verdict is in, and the text is where the handle is.
    expect(page.locator(".slotwise-headline")).to_contain_text("99% band", timeout=PATIENCE_MS)
    page.wait_for_function(
        """(box) => {
          const position = Number(box.querySelector(".noUi-handle").getAttribute("aria-valuetext"));
          return box.querySelector("input").value.match(/[\\d.]+/g)?.map(Number).includes(position);
        }""",
        arg=control(page, knob).element_handle(),
        timeout=PATIENCE_MS,
    )


KNOBS = {
    "JOB_DEFAULT_REQUESTMEMORY": "1500 * RequestCpus",
    "MODIFY_REQUEST_EXPR_REQUESTMEMORY": "quantize(RequestMemory, {1024, 3000})",
    "MEMORY": "$(DETECTED_MEMORY) + 9000",
}


@pytest.mark.parametrize("by_mouse", [True, False], ids=["dragged", "typed"])
@pytest.mark.parametrize("knob", KNOBS)
def test_a_control_changes_the_ledgers_figures(page, knob, by_mouse):
    figures = page.locator(".slotwise-panel.slotwise-memory svg")
    before = figures.text_content()
    if by_mouse:
        drag(page, knob)
    else:
        enter(control(page, knob).get_by_role("textbox"), KNOBS[knob])
        expect(control(page, knob).locator("mjx-container")).to_be_visible(timeout=PATIENCE_MS)
    expect_in_config(page, f"{knob} = {'' if by_mouse else KNOBS[knob]}")
    expect(figures).not_to_have_text(before, timeout=PATIENCE_MS)


def test_the_vm_budget_changes_its_chart(page):
    drag(page, "VM_MEMORY")
    chart = page.locator(".slotwise-panel.slotwise-vms")
    enter(control(page, "VM_MEMORY").get_by_role("textbox"), "100")
    expect_in_config(page, "VM_MEMORY = 100")
    before = chart.text_content()
    enter(control(page, "VM_MEMORY").get_by_role("textbox"), "$(DETECTED_MEMORY) / 2")
    expect(chart).not_to_have_text(before, timeout=PATIENCE_MS)


def test_a_mistyped_formula_shows_its_error_and_keeps_the_picture(page):
    picture = page.locator(".slotwise-board").text_content()
    enter(control(page, "MEMORY").get_by_role("textbox"), "1.5 * (<b>")
    expect(control(page, "MEMORY").locator(".slotwise-error")).to_contain_text("(<b>", timeout=PATIENCE_MS)
    assert page.locator(".slotwise-board").text_content() == picture


def test_values_between_the_sliders_stops_stay_as_typed(page):
    typed = dict(zip(KNOBS, ["2000", "quantize(RequestMemory, {100})", "1.33 * $(DETECTED_MEMORY)"], strict=True))
    for knob, text in typed.items():
        enter(control(page, knob).get_by_role("textbox"), text)
        expect_in_config(page, f"{knob} = {text}")
    expect(page.locator(".slotwise-headline")).to_contain_text("99% band", timeout=PATIENCE_MS)
    assert config(page).input_value().splitlines() == [f"{knob} = {text}" for knob, text in typed.items()]


def test_a_value_beyond_the_range_is_judged_as_typed_and_touching_its_slider_changes_nothing(page):
    memory = control(page, "MEMORY")
    enter(memory.get_by_role("textbox"), "1234")
    expect_in_config(page, "MEMORY = 1234")
    memory.locator(".noUi-handle").click()
    memory.locator(".widget-readout").click()
    enter(control(page, "JOB_DEFAULT_REQUESTMEMORY").locator(".widget-readout"), "20GB")
    expect(config(page)).to_have_value("MEMORY = 1234\nJOB_DEFAULT_REQUESTMEMORY = 20480", timeout=PATIENCE_MS)


def test_control_enter_applies_the_config_box_and_a_comment_outlasts_a_drag(page):
    config(page).fill("# why\nJOB_DEFAULT_REQUESTMEMORY=3GB")
    config(page).press("Control+Enter")
    expect(control(page, "JOB_DEFAULT_REQUESTMEMORY").locator(".widget-readout")).to_have_text(
        "3072", timeout=PATIENCE_MS
    )
    drag(page, "MEMORY")
    expect_in_config(page, "# why\nJOB_DEFAULT_REQUESTMEMORY=3GB\nMEMORY = ")


def test_nothing_is_served_without_the_token(page):
    address = re.match(r"http://[^/]+/", page.url)[0]
    with pytest.raises(urllib.error.HTTPError, match="403"):
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{address}api/kernels/0-0-0-0-0")


def write_history(path, least_bytes):
    """Synthetic: a real job's ad over and over, as jobs that ask for 6000 MiB and use a tenth. Returns their number."""
    ads = (SAMPLES / "condor_history_long.txt").read_text().split("\n\n")
    ad = next(ad for ad in ads if "\nJobStatus = 4" in ad and "\nRequestCpus = 1\n" in ad)
    own = {"RequestMemory": 6000, "ResidentSetSize_RAW": 614_400, "ResidentSetSize": 750_000, "ProcId": 0}
    # With the one job's start and slot on all of them, no replay could reproduce this history.
    dropped = [*own, "ClusterId", "GlobalJobId", "JobStartDate", "JobCurrentStartDate", "MemoryProvisioned"]
    ad = re.sub(rf"(?m)^({'|'.join(dropped)}) = .*\n", "", ad + "\n")
    ad += "".join(f"{name} = {value}\n" for name, value in own.items())
    count = least_bytes // len(ad) + 1
    path.write_text("".join(f"{ad}ClusterId = {number + 1}\n\n" for number in range(count)))
    return count


def test_from_a_50_mb_upload_to_a_recommendation_and_its_report(page, tmp_path):
    count = write_history(tmp_path / "month.txt", 50 * 2**20)
    # The recorded slot ads contradict the stock config, so no change of memory would be picked for them.
    (tmp_path / "three.csv").write_text("name,cpus,ram_mib\nnode01,8,16000\nnode02,8,16000\nnode03,8,32000\n")
    page.locator(".slotwise-load-machines input[type=file]").set_input_files(tmp_path / "three.csv")
    expect(page.get_by_text("Inputs:")).to_contain_text("three.csv", timeout=PATIENCE_MS)
    page.locator(".slotwise-load-jobs input[type=file]").set_input_files(tmp_path / "month.txt")
    expect(page.locator(".slotwise-headline")).to_contain_text(f"{count:,} jobs", timeout=2 * PATIENCE_MS)
    press(page, "Recommend")
    page.locator(".slotwise-pick").get_by_role("button", name="Try it").click()
    expect_in_config(page, "MEMORY = ")
    show(page, "Export")
    with page.expect_download() as download:
        press(page, "Report")
    assert "more work" in download.value.path().read_text(encoding="utf-8")


def test_a_site_loads_from_an_uploaded_archive_and_from_a_folder(page, tmp_path):
    title, summary = page.get_by_text("Inputs:"), page.locator(".slotwise-site-summary")
    page.locator(".slotwise-load-site input[type=file]").set_input_files(
        shutil.make_archive(tmp_path / "march", "gztar", SITE)
    )
    expect(title).to_contain_text("march.tar.gz; HTCondor 25.7.2", timeout=PATIENCE_MS)
    expect(control(page, "JOB_DEFAULT_REQUESTMEMORY").locator("input")).to_have_value("1024", timeout=PATIENCE_MS)
    expect(summary).to_contain_text("config of node02.example.org")

    shutil.copytree(SITE, tmp_path / "april", ignore=shutil.ignore_patterns("config_submit*"))
    enter(page.get_by_placeholder("Path of a folder or archive"), str(tmp_path / "april"))
    expect(summary).to_contain_text("-name condor@submit.example.org -schedd -summary", timeout=PATIENCE_MS)
    enter(control(page, "JOB_DEFAULT_REQUESTMEMORY").locator("input"), "2048")
    expect(page.locator(".slotwise-headline")).to_contain_text("submit machines was not given", timeout=PATIENCE_MS)
