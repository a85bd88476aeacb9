"""The app as it opens and takes its first files, and on a slow line to its kernel."""

import re
from dataclasses import replace

import pytest
from playwright.sync_api import expect

import slotwise as sw
from browser import PATIENCE_S, config, control, enter, explorer_page, press, require_chromium
from tables import jobs, machine, policy

PATIENCE_MS = PATIENCE_S * 1000 / 4
pytestmark = pytest.mark.xdist_group("browser")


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
    """Between the page and its kernel. It holds the kernel's messages back on request.

    The first verdict never reaches the page, which is not heard to be up until then.
    """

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
            words = ("99% band", "was lost")  # Of one length, since a binary message has offsets.
            message = message.replace(*(words if isinstance(message, str) else map(str.encode, words)))
            if self.greeting:
                self.kernel.send(self.greeting)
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
        assert lines[-1].has_lost_verdict
        lines[-1].is_holding = True
        for _ in range(3):
            control(page, "MEMORY").locator(".noUi-handle").press("ArrowRight")
        press(page, "Reset")
        lines[-1].release()
        expect(page.locator(".slotwise-headline")).to_contain_text("Today, ", timeout=PATIENCE_MS)
        enter(control(page, "JOB_DEFAULT_REQUESTMEMORY").get_by_role("textbox"), "777")
        expect(config(page)).to_have_value("JOB_DEFAULT_REQUESTMEMORY = 777", timeout=PATIENCE_MS)
        expect(control(page, "MEMORY").locator(".widget-readout")).to_have_text("1.00", timeout=PATIENCE_MS)
