"""Seeded runs of 30 moves, on the widgets in the kernel and in Chromium. SLOTWISE_MOVE_SEEDS makes more of both."""

import os
import re
import time

import pytest

import slotwise as sw
from browser import PATIENCE_S, config, control, enter, explorer_page, press, require_chromium
from random_moves import KNOBS, VM, User, as_text

SEEDS = int(os.environ.get("SLOTWISE_MOVE_SEEDS", 2))


def seen(config_text, texts, numbers, errors, pin, can_undo, details, headline):
    return {
        "config": sorted(filter(None, config_text.split("\n"))),
        "texts": texts,
        "numbers": numbers,
        "errors": sorted(errors),
        "pin": pin and sorted(pin.split("\n")),
        "can_undo": can_undo,
        "has_plan": details.startswith("Rollout plan"),
        "jobs": int(re.findall(r"(\d+) jobs on \d+ machines", headline)[-1]),
    }


class InKernel:
    reports = ()

    def __init__(self, study_file):
        self.study_file = study_file
        self.reopen()

    def reopen(self):
        self.explorer = sw.explore(self.study_file)
        self.controls, self.downloads = self.explorer.knobs.controls, []
        self.explorer.actions.transfer.offer = lambda _, content: self.downloads.append(content)

    def until(self, is_so, trouble):
        if not is_so():
            self.explorer.wait()
        assert is_so(), trouble()

    def read(self):
        explorer, boxes = self.explorer, {**self.controls, "config": self.explorer.knobs.config}
        sliders = {knob: self.controls[knob].slider for knob in KNOBS}
        pin = re.search(r"<pre>(.*?)</pre>", explorer.results.pinned.value, re.DOTALL)
        return seen(
            explorer.knobs.config.text.value,
            {knob: self.controls[knob].text.value for knob in KNOBS},
            {knob: round(slider.value, 2) if slider.readout else None for knob, slider in sliders.items()},
            [name for name, box in boxes.items() if box.error.value],
            pin and as_text(pin[1]),
            not explorer.buttons["Undo"].disabled,
            self.details(),
            as_text(explorer.results.headline.value),
        )

    def verdict(self):
        return as_text(re.search(r'<p class="lead">(.*?)</p>', self.explorer.results.headline.value)[1])

    def details(self):
        return as_text(self.explorer.actions.details.value)

    def error(self):
        return as_text(self.explorer.error.value)

    def drag(self, knob, share):
        slider, gestures = self.controls[knob].slider, self.explorer.children[-1]
        start, span = slider.value, slider.max - slider.min
        distance = share * span if start < slider.min + span / 2 else -share * span
        gestures._handle_custom_msg({"isHeld": True}, [])
        for part in (0.5, 1):
            slider.value = slider.min + round((start + part * distance - slider.min) / slider.step) * slider.step
        gestures._handle_custom_msg({"isHeld": False}, [])
        return slider.value

    def type(self, knob, text):
        self.controls[knob].text.value = text

    def type_number(self, knob, text):
        self.controls[knob].slider._handle_custom_msg({"typed": text}, [])

    def type_config(self, edited):
        self.explorer.knobs.config.text.value = edited(self.explorer.knobs.config.text.value)

    def press(self, label):
        actions = self.explorer.actions
        buttons = self.explorer.buttons | actions.buttons | self.explorer.results.pin_buttons
        (buttons | {each.description: each for each in (actions.take, actions.plan_files)})[label].click()

    def download(self, label):
        self.press(label)
        self.explorer.actions.wait()
        assert self.downloads, self.error()
        return self.downloads.pop()

    def choose_class(self, name):
        self.explorer.results.machine_class.value = name

    def load(self, part, path):
        box = self.explorer.loader.paths[part]
        if box.value == str(path):
            box._handle_custom_msg({"event": "submit"}, [])
        box.value = str(path)


_READ = """(knobs) => {
  const find = (selector) => document.querySelector(`.slotwise ${selector}`);
  const each = (read) =>
    Object.fromEntries(knobs.map((knob) => [knob, read(find(`.slotwise-control.slotwise-${knob.toLowerCase()}`))]));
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
    find(".slotwise-pin:not(.slotwise-hidden) pre")?.textContent ?? null,
    !find(".slotwise-bar button").disabled,
    find(".slotwise-details .widget-html-content").textContent,
    find(".slotwise-headline").textContent,
  ];
}"""


class InChromium:
    reports = ("Report",)

    def __init__(self, page):
        self.page = page
        self._unfold()

    def _unfold(self):
        for title in ("Inputs:", "Virtual machines"):
            self.page.locator(".jupyter-widget-Collapse-header", has_text=title).click()
        control(self.page, VM).wait_for()

    def reopen(self):
        self.page.reload()
        self.page.wait_for_selector(".slotwise-memory .mark-text text")
        self._unfold()

    def until(self, is_so, trouble):
        deadline = time.monotonic() + PATIENCE_S / 2
        while not is_so():
            assert time.monotonic() < deadline, trouble()
            self.page.wait_for_timeout(100)

    def read(self):
        return seen(*self.page.evaluate(_READ, list(KNOBS)))

    def verdict(self):
        return self.page.locator(".slotwise-headline .lead").text_content()

    def details(self):
        return self.page.locator(".slotwise-details").text_content()

    def error(self):
        return self.page.locator(".slotwise-page-error").text_content()

    def drag(self, knob, share):
        """Gives the position at which the hand left the handle."""
        track, handle = (control(self.page, knob).locator(name) for name in (".noUi-target", ".noUi-handle"))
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
        return self.page.evaluate("window.slidTo")

    def type(self, knob, text):
        enter(control(self.page, knob).get_by_role("textbox"), text)

    def type_number(self, knob, text):
        enter(control(self.page, knob).locator(".widget-readout"), text)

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
        self.press("Overview")
        self.page.get_by_label("Class shown").select_option(label=name)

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
    with explorer_page("app", tmp_path, (1280, 1800), [str(user.study_file)], variables) as (page, strays):
        user.run(InChromium(page))
    assert strays == []
