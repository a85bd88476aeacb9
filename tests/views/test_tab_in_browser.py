"""The page over its life: pastes, studies, reloads, and a kernel or a server that stops."""

import os
import re
import shutil
import signal
import time
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import pytest
from playwright.sync_api import expect

import slotwise as sw
from browser import PATIENCE_S, config, control, enter, explorer_page, find_chromium, press, require_chromium
from recorded import SITE
from tables import jobs, machine, policy

pytestmark = pytest.mark.xdist_group("browser")
expect.set_options(timeout=PATIENCE_S * 1000 / 4)
PRINTED = (
    "$ condor_version\n$CondorVersion: 24.0.5 Feb 14 2025 BuildID: 740101 $\n$CondorPlatform: X86_64-Alma_8.10 $\n"
)
MACHINES = "name,cpus,ram_mib\nnode01,8,16000\n"
TODAY = sw.Scenario(policy(), machine(8, 16000), jobs([3000] * 20))


@contextmanager
def small_page(host, folder):
    """The app opens a study with no change, and JupyterLab the same inputs."""
    require_chromium()
    sw.Study(TODAY, TODAY).save(folder / "start")
    notebook = (Path(__file__).parents[2] / "notebooks" / "explorer.ipynb").read_text()
    (folder / "explorer.ipynb").write_text(notebook.replace("site = None", "site = 'start'"))
    (folder / "kernels").mkdir()
    options = {"variables": {"TMPDIR": str(folder / "kernels")}, "permissions": ["clipboard-read", "clipboard-write"]}
    with explorer_page(host, folder, arguments=["start"] if host == "app" else [], **options) as (page, strays):
        title(page).click()
        yield page
        assert strays == []


def title(page):
    return page.get_by_text("Inputs:")


def row(page, part):
    return page.locator(f".slotwise-load-{part}")


def banner(page):
    return page.locator(".slotwise-tab-banner")


def paste(box, text, times=1, ending=""):
    box.click()
    box.page.evaluate("([a, n, b]) => navigator.clipboard.writeText(a.repeat(n) + b)", [text, times, ending])
    box.press("Control+a")
    box.press("Control+v")


def apply(page, text):
    config(page).fill(text)
    config(page).press("Control+Enter")
    expect(control(page, "MEMORY").get_by_role("textbox")).to_have_value(text.rpartition("= ")[2])


def kernels(folder):
    """The ids of the kernels' processes, which name their connection files."""
    found = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            command = file.read_text(errors="replace")
        except OSError:
            continue
        if "ipykernel_launcher" in command and f"{folder}/" in command:
            found.append(int(file.parent.name))
    return found


def parent_of(process):
    return int(re.search(r"PPid:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[1])


def wait_until(is_done):
    deadline = time.monotonic() + PATIENCE_S
    while not is_done():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def reload(page):
    page.reload()
    title(page).click()
    expect(banner(page)).to_have_count(0)


@pytest.fixture(scope="class")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("tab")


@pytest.fixture(scope="class")
def page(folder):
    with small_page("app", folder) as page:
        yield page


class TestInputs:
    def test_a_pasted_release_or_file_loads_with_no_other_key(self, page):
        paste(row(page, "release").locator("input"), PRINTED)
        expect(title(page)).to_contain_text("HTCondor 24.0.5")
        expect(row(page, "release").locator("input")).to_have_value("24.0.5")
        paste(row(page, "policy").locator("textarea"), "MEMORY = 9000")
        expect(control(page, "MEMORY").get_by_role("textbox")).to_have_value("9000")
        paste(row(page, "machines").locator("input[type=text]"), MACHINES)
        expect(row(page, "machines").locator("textarea")).to_have_value(MACHINES)
        paste(config(page), "MEMORY = 12000")
        expect(control(page, "MEMORY").get_by_role("textbox")).to_have_value("12000")

    def test_a_paste_above_10_mib_loads_whole_or_is_refused_in_words(self, page):
        apply(page, "MEMORY = 13000")
        ad = f'Owner = "ann"\nArgs = "{"x" * 50_000}"\nRequestCpus = 1\nRequestMemory = 1000\nJobStatus = 4\n'
        ad += "QDate = 1700000000\nRemoteWallClockTime = 60\n"
        paste(
            row(page, "jobs").locator("textarea"),
            "".join(f"{ad}ClusterId = {n + 1}\nProcId = 0\n\n" for n in range(230)),
        )
        expect(page.locator(".slotwise")).to_contain_text("230 jobs")
        expect(page.get_by_text("Your change is kept")).to_be_visible()
        for box in (
            config(page),
            row(page, "release").locator("input"),
            control(page, "MEMORY").get_by_role("textbox"),
        ):
            before = box.input_value()
            paste(box, "# a comment\n", 1_000_000)
            expect(page.get_by_role("alert")).to_contain_text("would hold 12,000,000")
            expect(box).to_have_value(before)
        paste(row(page, "policy").locator("textarea"), "# a comment\n", 1_000_000)
        expect(page.locator(".slotwise-page-error")).to_contain_text("Config not loaded")
        row(page, "policy").get_by_role("button", name="Dismiss").click()
        expect(page.locator(".slotwise-page-error")).to_be_hidden()
        expect(config(page)).to_have_value("MEMORY = 13000")

    def test_a_study_opens_by_path_and_by_upload(self, page, folder):
        for name, memory_mib in (("march", 20000), ("april", 24000)):
            sw.Study(TODAY, replace(TODAY, policy=policy(MEMORY=memory_mib))).save(folder / name)
        enter(row(page, "study").locator("input[type=text]"), "march")
        expect(config(page)).to_have_value("MEMORY = 20000")
        row(page, "study").locator("input[type=file]").set_input_files(folder / "april")
        expect(config(page)).to_have_value("MEMORY = 24000")
        expect(title(page)).to_contain_text("april")

    @pytest.mark.parametrize("width", [1280, 1120])
    def test_the_boxes_line_up_and_nothing_is_cut_off(self, page, width):
        page.set_viewport_size({"width": width, "height": 800})
        boxes = page.locator(".slotwise-loader :is(input[type=text], select)").all()
        assert len(boxes) == 7
        assert len({(round(each["x"]), round(each["width"])) for each in (box.bounding_box() for box in boxes)}) == 1
        cut = "all => all.filter((each) => each.scrollWidth > each.clientWidth + 1).map((each) => each.textContent)"
        assert page.locator(".slotwise-loader :is(.widget-label, .widget-html, button)").evaluate_all(cut) == []
        too_long = """all => all.filter((box) => {
          const pen = document.createElement("canvas").getContext("2d");
          pen.font = getComputedStyle(box).font;
          return pen.measureText(box.placeholder).width > box.clientWidth - 16;
        }).map((box) => box.placeholder)"""
        assert page.locator(".slotwise-loader input[type=text]").evaluate_all(too_long) == []


def test_a_reload_brings_the_work_back_and_ends_the_old_kernel(tmp_path):
    with small_page("app", tmp_path) as page:
        asked = []
        page.on(
            "dialog", lambda dialog: (asked.append(dialog.type), dialog.dismiss() if is_staying else dialog.accept())
        )
        is_staying, [first] = False, kernels(tmp_path)
        enter(row(page, "site").locator("input[type=text]"), str(SITE))
        expect(title(page)).to_contain_text("site; HTCondor 25.7.2")
        apply(page, "# why\nMEMORY = 24000")
        config(page).press("Control+End")
        config(page).press_sequentially("0")
        reload(page)
        expect(title(page)).to_contain_text("site; HTCondor 25.7.2")
        expect(config(page)).to_have_value("# why\nMEMORY = 240000")
        wait_until(lambda: first not in kernels(tmp_path))
        assert (asked, re.findall("403|Culling '", (tmp_path / ".log").read_text())) == ([], [])

        with page.expect_popup() as popup:  # It starts with a copy of this tab's storage.
            page.evaluate("void open(location.href)")
        expect(title(popup.value)).to_contain_text("start")
        expect(banner(popup.value)).to_have_count(0)
        expect(config(popup.value)).to_have_value("")
        popup.value.close()
        wait_until(lambda: len(kernels(tmp_path)) == 1)

        archive = shutil.make_archive(tmp_path / "march", "gztar", SITE)
        row(page, "site").locator("input[type=file]").set_input_files(archive)
        expect(title(page)).to_contain_text("march.tar.gz")
        is_staying = True
        page.evaluate("location.reload()")
        apply(page, "MEMORY = 30000")
        is_staying = False
        reload(page)
        assert asked == ["beforeunload"] * 2
        expect(page.locator(".slotwise-page-error")).to_contain_text("march.tar.gz was uploaded")
        expect(config(page)).to_have_value("")
        row(page, "site").locator("input[type=file]").set_input_files(archive)
        expect(config(page)).to_have_value("MEMORY = 30000")


def test_a_kernel_ends_when_its_browser_dies_and_not_while_its_page_is_idle(tmp_path):
    with small_page("app", tmp_path) as page:
        [idle] = kernels(tmp_path)
        browser = page.context.browser.browser_type.launch(executable_path=find_chromium())
        doomed = browser.new_page()
        doomed.goto(page.url)
        expect(title(doomed)).to_be_visible()
        processes = browser.new_browser_cdp_session().send("SystemInfo.getProcessInfo")["processInfo"]
        assert len(kernels(tmp_path)) == 2
        for each in sorted(processes, key=lambda each: each["type"] != "renderer"):
            with suppress(ProcessLookupError):
                os.kill(each["id"], signal.SIGKILL)
        wait_until(lambda: len(kernels(tmp_path)) < 2)
        assert kernels(tmp_path) == [idle]
        apply(page, "MEMORY = 20000")


def expect_stopped(page, words, change):
    expect(banner(page)).to_contain_text(words)
    expect(banner(page)).to_be_in_viewport()
    banner(page).get_by_role("button", name="Copy your change").click()
    expect(banner(page).get_by_role("button")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()").startswith(change)
    assert config(page).evaluate("box => box.closest('[inert]') !== null")


@pytest.mark.parametrize("host", ["app", "lab"])
def test_the_page_says_when_its_kernel_or_its_server_has_stopped(host, tmp_path):
    with small_page(host, tmp_path) as page:
        if host == "lab":
            page.set_viewport_size({"width": 1280, "height": 800})
            page.wait_for_function("document.querySelector('.slotwise').offsetWidth > 1050")
        apply(page, "MEMORY = 18000")
        press(page, "Pin as an option")
        apply(page, "MEMORY = 20000")
        [kernel] = kernels(tmp_path)
        server = parent_of(kernel)
        os.kill(kernel, signal.SIGKILL)
        if host == "lab":
            page.locator(".jp-Dialog button.jp-mod-accept").click()
        expect_stopped(page, "kernel behind this page has stopped", "MEMORY = 20000")
        if host == "lab":
            page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")
        else:
            page.reload()
        expect(banner(page)).to_have_count(0)
        expect(config(page)).to_have_value("MEMORY = 20000")
        if host == "app":
            os.kill(server, signal.SIGSTOP)
            try:
                expect(banner(page)).to_contain_text("cannot be reached")
            finally:
                os.kill(server, signal.SIGCONT)
            expect(banner(page)).to_have_count(0)
        apply(page, "MEMORY = 24000")
        os.kill(server, signal.SIGKILL)
        expect(banner(page)).to_contain_text("server has stopped")
        expect(banner(page).locator("textarea")).to_have_value("MEMORY = 24000\n# Pinned option 1:\n#   MEMORY = 18000")
