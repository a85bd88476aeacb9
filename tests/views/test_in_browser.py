"""The explorer in JupyterLab and in the app, used with mouse and keyboard."""

import re
import urllib.error
import urllib.request
from dataclasses import replace

import pytest
from playwright.sync_api import expect

import slotwise as sw
from browser import PATIENCE_S, config, control, enter, explorer_page, press, require_chromium
from recorded import SAMPLES
from tables import jobs, machine, policy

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
    expect(host.locator(".slotwise-headline")).to_contain_text("today's policy", timeout=PATIENCE_MS)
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
    figures = page.locator(".slotwise-panel.slotwise-memory svg .mark-text.role-mark")
    before = figures.text_content()
    if by_mouse:
        drag(page, knob)
    else:
        enter(control(page, knob).get_by_role("textbox"), KNOBS[knob])
        expect(control(page, knob).locator("mjx-container")).to_be_visible(timeout=PATIENCE_MS)
    expect_in_config(page, f"{knob} = {'' if by_mouse else KNOBS[knob]}")
    expect(figures).not_to_have_text(before, timeout=PATIENCE_MS)


def test_the_vm_budget_changes_its_chart(page):
    page.get_by_text("Virtual machines").click()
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


def test_a_config_loads_once_it_can_and_is_read_again_on_enter(tmp_path):
    require_chromium()
    with explorer_page("app", tmp_path) as (page, _):
        (tmp_path / "site.conf").write_text("MEMORY = 9000")
        page.get_by_text("Inputs:").click()
        path, memory = page.get_by_placeholder("Path of a file"), control(page, "MEMORY").get_by_role("textbox")
        enter(path, str(tmp_path / "site.conf"))
        expect(page.locator(".slotwise-page-error")).to_contain_text("Enter your release", timeout=PATIENCE_MS)
        enter(page.get_by_placeholder("as condor_version prints it"), "25.7")
        expect(memory).to_have_value("9000", timeout=PATIENCE_MS)
        (tmp_path / "site.conf").write_text("MEMORY = 500000")
        path.press("Enter")
        expect(memory).to_have_value("500000", timeout=PATIENCE_MS)
        expect(config(page)).to_have_value("")


class Line:
    """Between the page and its kernel. It holds the kernel's messages back on request, and loses the first verdict."""

    def __init__(self, socket):
        self.page, self.kernel = socket, socket.connect_to_server()
        self.is_holding, self.held, self.has_lost_verdict, self.greeting = False, [], False, None
        self.page.on_message(self._from_page)
        self.kernel.on_message(self._from_kernel)

    def _from_page(self, message):
        if "isShown" in str(message) and not self.has_lost_verdict:
            self.greeting = message
        else:
            self.kernel.send(message)

    def _from_kernel(self, message):
        if "99% band" in str(message) and not self.has_lost_verdict:
            self.has_lost_verdict = True
            if self.greeting:
                self.kernel.send(self.greeting)
            if "update_states" not in str(message):
                return
        (self.held.append if self.is_holding else self.page.send)(message)

    def release(self):
        self.is_holding = False
        while self.held:
            self.page.send(self.held.pop(0))


def test_a_verdict_that_the_opening_page_missed_is_sent_again_and_no_click_overtakes_a_slider(tmp_path):
    require_chromium()
    today = sw.Scenario(policy(), machine(8, 16000), jobs([3000] * 20))
    sw.Study(today, replace(today, policy=policy(MEMORY=20000))).save(tmp_path / "study")
    lines = []

    def tap(page):
        page.route_web_socket(re.compile("/channels"), lambda socket: lines.append(Line(socket)))

    with explorer_page("app", tmp_path, arguments=[str(tmp_path / "study")], before_opening=tap) as (page, _):
        expect(page.locator(".slotwise-headline")).to_contain_text("99% band", timeout=PATIENCE_MS)
        lines[-1].is_holding = True
        for _ in range(3):
            control(page, "MEMORY").locator(".noUi-handle").press("ArrowRight")
        press(page, "Reset")
        lines[-1].release()
        expect(page.locator(".slotwise-headline")).to_contain_text("today's policy", timeout=PATIENCE_MS)
        enter(control(page, "JOB_DEFAULT_REQUESTMEMORY").get_by_role("textbox"), "777")
        expect(config(page)).to_have_value("JOB_DEFAULT_REQUESTMEMORY = 777", timeout=PATIENCE_MS)
        expect(control(page, "MEMORY").locator(".widget-readout")).to_have_text("1.00", timeout=PATIENCE_MS)


def test_nothing_is_served_without_the_token(page):
    address = re.match(r"http://[^/]+/", page.url)[0]
    with pytest.raises(urllib.error.HTTPError, match="403"):
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{address}api/kernels/0-0-0-0-0")


def write_history(path, least_bytes):
    """Synthetic: a real job's ad over and over, as jobs that ask for 6000 MiB and use a tenth. Returns their number."""
    ads = (SAMPLES / "condor_history_long.txt").read_text().split("\n\n")
    ad = next(ad for ad in ads if "\nJobStatus = 4" in ad and "\nRequestCpus = 1\n" in ad)
    own = {"RequestMemory": 6000, "ResidentSetSize_RAW": 614_400, "ResidentSetSize": 750_000, "ProcId": 0}
    ad = re.sub(rf"(?m)^({'|'.join(own)}|ClusterId|GlobalJobId) = .*\n", "", ad + "\n")
    ad += "".join(f"{name} = {value}\n" for name, value in own.items())
    count = least_bytes // len(ad) + 1
    path.write_text("".join(f"{ad}ClusterId = {number + 1}\n\n" for number in range(count)))
    return count


def test_from_a_50_mb_upload_to_a_recommendation_and_its_report(page, tmp_path):
    count = write_history(tmp_path / "month.txt", 50 * 2**20)
    page.locator(".slotwise-load-jobs input[type=file]").set_input_files(tmp_path / "month.txt")
    expect(page.locator(".slotwise-headline")).to_contain_text(f"{count:,} jobs", timeout=2 * PATIENCE_MS)
    press(page, "Recommend")
    press(page, "Take the recommendation")
    expect_in_config(page, "MEMORY = ")
    with page.expect_download() as download:
        press(page, "Report")
    assert "more work" in download.value.path().read_text(encoding="utf-8")
