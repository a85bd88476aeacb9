"""Seeded runs of 36 moves, on the widgets in the kernel and in Chromium. SLOTWISE_MOVE_SEEDS makes more of both."""

import json
import os
import re
import time
from html import unescape

import pytest

import slotwise as sw
from browser import PATIENCE_S, config, control, enter, explorer_page, press, require_chromium, show
from random_moves import KNOBS, QUOTA, User, as_text, lines_in

SEEDS = int(os.environ.get("SLOTWISE_MOVE_SEEDS", 2))
_HEADERS = {"count": "Machines", "ram_mib": "RAM each, GiB"}


def seen(config_text, texts, numbers, errors, pins, hardware, shown_class, can_undo, headline):
    def pin(text):
        lines = lines_in(text)
        config_lines = [line for line in lines if " × " not in line]
        return config_lines, len(lines) - len(config_lines)

    jobs = re.findall(r"(\d+) jobs on \d+ machines", headline)
    return {
        "config": lines_in(config_text),
        "texts": texts,
        "numbers": numbers,
        "errors": sorted(errors),
        "pins": pins and list(map(pin, pins)),
        "hardware": hardware and {name: (count, gib) for name, count, gib in hardware},
        "class": tuple(shown_class),
        "can_undo": can_undo,
        "jobs": int(jobs[-1]) if jobs else 0,
    }


class InKernel:
    reports = ()

    def __init__(self, study_file):
        self.study_file = study_file
        self.reopen()

    def reopen(self):
        self.explorer = sw.explore(self.study_file)
        self.controls = self.explorer.knobs.controls | {QUOTA: self.explorer.knobs.quotas.controls[True]}
        self.downloads = []
        self.explorer.downloads.transfer.offer = lambda _, content: self.downloads.append(content)

    def until(self, is_so, trouble):
        if not is_so():
            self.explorer.wait()
        assert is_so(), trouble()

    def read(self):
        explorer, boxes = self.explorer, {**self.controls, "config": self.explorer.knobs.config}
        sliders = {knob: self.controls[knob].slider for knob in KNOBS}
        view, knobs = explorer.results.view.value, explorer.knobs
        pins = re.findall(r'"slotwise-pinned">.*?<pre>(.*?)</pre>', explorer.results.text.value, re.DOTALL)
        classes = explorer.results.hardware.shown["classes"] if view == "Hardware" else None
        return seen(
            explorer.knobs.config.text.value,
            {knob: self.controls[knob].text.value for knob in KNOBS},
            {knob: round(slider.value, 2) if slider.readout else None for knob, slider in sliders.items()},
            [name for name, box in boxes.items() if box.error.value],
            list(map(as_text, pins)) if view == "Compare" else None,
            classes and [(each["name"], each["count"]["text"], each["ram_mib"]["text"]) for each in classes],
            (knobs.machine_class.value, knobs.is_alone.value),
            not explorer.buttons["Undo"].disabled,
            as_text(explorer.results.headline.value),
        )

    def verdict(self):
        return as_text(re.search(r'<p class="lead">(.*?)</p>', self.explorer.results.headline.value)[1])

    def text(self):
        return as_text(self.explorer.results.text.value)

    def error(self):
        return as_text(self.explorer.error.value)

    def drag(self, knob, share):
        slider, gestures = self.controls[knob].slider, self.explorer.gestures
        start, span = slider.value, slider.max - slider.min
        distance = share * span if start < slider.min + span / 2 else -share * span
        gestures._handle_custom_msg({"isHeld": True}, [])
        for part in (0.5, 1):
            stop = slider.min + round((start + part * distance - slider.min) / slider.step) * slider.step
            slider.set_state({"value": stop})
        gestures._handle_custom_msg({"isHeld": False}, [])
        return stop, slider.step

    def type(self, knob, text):
        self.controls[knob].text.value = text

    def type_number(self, knob, text):
        self.controls[knob].slider._handle_custom_msg({"typed": text}, [])

    def type_config(self, edited):
        self.explorer.knobs.config.text.value = edited(self.explorer.knobs.config.text.value)

    def press(self, label):
        (self.explorer.buttons | self.explorer.downloads.buttons)[label].click()

    def press_in_text(self, label, place=0):
        request = re.findall(f'data-request="([^"]*)">{label}<', self.explorer.results.text.value)[place]
        self.explorer.gestures._handle_custom_msg({"request": json.loads(unescape(request))}, [])

    def show(self, view):
        self.explorer.results.view.value = view

    def set_alone(self, is_alone):
        self.explorer.knobs.is_alone.value = is_alone

    def type_hardware(self, name, column, text):
        self.explorer.results.hardware._handle_custom_msg({"name": name, "field": column, "text": text}, [])

    def download(self, label):
        self.press(label)
        self.explorer.downloads.wait()
        assert self.downloads, self.error()
        return self.downloads.pop()

    def choose_class(self, name):
        self.explorer.knobs.machine_class.value = name

    def load(self, part, path):
        box = self.explorer.loader.paths[part]
        if box.value == str(path):
            box._handle_custom_msg({"event": "submit"}, [])
        box.value = str(path)


_READ = """(knobs) => {
  const find = (selector) => document.querySelector(`.slotwise ${selector}`);
  const each = (read) =>
    Object.fromEntries(knobs.map(([knob, name]) => [knob, read(find(`.slotwise-control.slotwise-${name}`))]));
  const all = (selector, within = document) => [...within.querySelectorAll(selector)];
  const cells = (row) => [row.firstChild.textContent, ...[0, 2].map((place) => all("input", row)[place].value)];
  const number = (box) => {
    const readout = box.querySelector(".widget-readout"), slider = box.querySelector(".noUi-target").noUiSlider;
    if (readout.style.display === "none") return null;
    const isHandleThere = Math.abs(slider.get() - readout.textContent) <= 0.51 * slider.options.step + 0.005;
    return isHandleThere ? Number(readout.textContent) : `${readout.textContent}, and the handle at ${slider.get()}`;
  };
  const error = (box) => box.querySelector(".slotwise-error .widget-html-content").textContent;
  const errors = { ...each(error), config: error(find(".slotwise-config")) };
  return [
    find(".slotwise-config textarea").value,
    each((box) => box.querySelector("input").value),
    each(number),
    Object.keys(errors).filter((name) => errors[name]),
    find(".slotwise-options") && all(".slotwise-pinned pre").map((lines) => lines.textContent),
    find(".slotwise-hardware tbody tr")?.checkVisibility() ? all(".slotwise-hardware tbody tr").map(cells) : null,
    [find(".slotwise-class select").value, find(".slotwise-class input").checked],
    !find(".slotwise-bar > button").disabled,
    find(".slotwise-headline").textContent,
  ];
}"""


def _name_of(knob):
    """One control serves each group in turn."""
    return "group_quota" if knob == QUOTA else knob.lower()


class InChromium:
    reports = ("Report",)

    def __init__(self, page):
        self.page = page
        self._unfold()

    def _unfold(self):
        for title in ("Inputs:", "Groups' quotas"):
            self.page.locator(".jupyter-widget-Collapse-header", has_text=title).click()
        self._control(QUOTA).wait_for()

    def _control(self, knob):
        return control(self.page, _name_of(knob))

    def reopen(self):
        self.page.add_init_script("sessionStorage.clear()")  # Or the draft would come back.
        self.page.reload()
        self.page.wait_for_selector(".slotwise-headline .lead")
        self._unfold()

    def until(self, is_so, trouble):
        deadline = time.monotonic() + PATIENCE_S / 2
        while not is_so():
            assert time.monotonic() < deadline, trouble()
            self.page.wait_for_timeout(100)

    def read(self):
        return seen(*self.page.evaluate(_READ, [[knob, _name_of(knob)] for knob in KNOBS]))

    def verdict(self):
        return self.page.locator(".slotwise-headline .lead").text_content()

    def text(self):
        return self.page.locator(".slotwise-text").text_content()

    def error(self):
        return self.page.locator(".slotwise-page-error").text_content()

    def drag(self, knob, share):
        """Gives the position at which the hand left the handle, and the step."""
        track, handle = (self._control(knob).locator(name) for name in (".noUi-target", ".noUi-handle"))
        track.evaluate("(el) => el.noUiSlider.on('slide.test', ([value]) => (window.slidTo = value))")
        while not self.page.evaluate("!!document.querySelector('.noUi-active')"):  # A finding may move the handle.
            self.page.mouse.up()
            handle.hover()
            self.page.mouse.down()
        whole, start = track.bounding_box(), handle.bounding_box()
        x = start["x"] + start["width"] / 2
        distance = share * whole["width"] * (1 if x < whole["x"] + whole["width"] / 2 else -1)
        self.page.mouse.move(x + distance, start["y"], steps=3)
        self.page.mouse.up()
        return track.evaluate("(el) => [window.slidTo, el.noUiSlider.options.step]")

    def type(self, knob, text):
        enter(self._control(knob).get_by_role("textbox"), text)

    def type_number(self, knob, text):
        enter(self._control(knob).locator(".widget-readout"), text)

    def type_config(self, edited):
        config(self.page).fill(edited(config(self.page).input_value()))
        config(self.page).press("Control+Enter")

    def press(self, label):
        press(self.page, label)

    def download(self, label):
        with self.page.expect_download() as download:
            self.press(label)
        return download.value.path().read_bytes()

    def choose_class(self, name):
        self.page.locator(".slotwise-class select").select_option(label=name)

    def set_alone(self, is_alone):
        self.page.get_by_label("Change it alone").set_checked(is_alone)

    def show(self, view):
        show(self.page, view)

    def press_in_text(self, label, place=0):
        self.page.locator(".slotwise-text").get_by_role("button", name=label, exact=True).nth(place).click()

    def type_hardware(self, name, column, text):
        enter(self.page.get_by_label(f"{_HEADERS[column]} of {name}"), text)

    def load(self, part, path):
        enter(self.page.locator(f".slotwise-load-{part} input[type=text]"), str(path))


@pytest.mark.parametrize("seed", range(100, 100 + SEEDS))
def test_random_moves_in_the_kernel(seed, tmp_path):
    user = User(seed, tmp_path)
    user.run(InKernel(user.study_file))


@pytest.mark.xdist_group("browser")
@pytest.mark.parametrize("seed", range(1, 1 + SEEDS))
def test_random_moves_in_chromium(seed, tmp_path):
    """The hash seed decides in which order a widget's changes reach the browser."""
    require_chromium()
    user, variables = User(seed, tmp_path), {"PYTHONHASHSEED": str(seed)}
    with explorer_page("app", tmp_path, (1280, 1300), [str(user.study_file)], variables) as (page, strays):
        user.run(InChromium(page))
    assert strays == []
