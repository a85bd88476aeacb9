"""Times a slider's step in Chromium, from the key to the painted ledger, and prints JSON. It needs the dev extra.

Usage: slider_speed.py [SITE]. Without a site's folder it is the campus sample, in JupyterLab.
"""

import json
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from browser import control, explorer_page, press, show

# The kernel sends the config box after the charts, so the board has its new rows by the time that the box changes.
STEP = """async (handle) => {
  const [board, box] = [".slotwise-board", ".slotwise-config textarea"].map((each) => document.querySelector(each));
  const [before, start] = [box.value, performance.now()];
  handle.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowRight", bubbles: true }));
  while (box.value === before || board.ariaBusy === "true") await new Promise(requestAnimationFrame);
  await new Promise(requestAnimationFrame);
  return performance.now() - start;
}"""
KNOBS = {"slider": "MEMORY", "default_slider": "JOB_DEFAULT_REQUESTMEMORY"}

if __name__ == "__main__":
    host, arguments = ("app", ["--site", str(Path(sys.argv[1]).resolve())]) if sys.argv[1:] else ("lab", [])
    seconds = {}
    with tempfile.TemporaryDirectory() as folder, explorer_page(host, Path(folder), arguments=arguments) as (page, _):
        show(page, "Waste")
        for name, knob in KNOBS.items():
            page.locator(".slotwise-headline:not(.slotwise-provisional)", has_text="Today, ").wait_for()
            handle = control(page, knob).locator(".noUi-handle")
            seconds[name] = statistics.median(handle.evaluate(STEP) for _ in range(15)) / 1000
            press(page, "Reset")
    print(json.dumps(seconds))
