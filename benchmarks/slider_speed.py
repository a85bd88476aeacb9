"""Times a slider's step in Chromium, from the key to the painted ledger, and prints JSON. It needs the dev extra.

Usage: slider_speed.py [SITE]. Without a site's folder it is the campus sample, in JupyterLab.
"""

import json
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from browser import explorer_page

STEP = """async (handle) => {
  const board = document.querySelector(".slotwise-board");
  const figures = () => board.querySelector(".slotwise-memory").textContent;
  const [before, start] = [figures(), performance.now()];
  handle.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowRight", bubbles: true }));
  while (figures() === before || board.ariaBusy === "true") await new Promise(requestAnimationFrame);
  await new Promise(requestAnimationFrame);
  return performance.now() - start;
}"""

if __name__ == "__main__":
    host, arguments = ("app", ["--site", str(Path(sys.argv[1]).resolve())]) if sys.argv[1:] else ("lab", [])
    with tempfile.TemporaryDirectory() as folder, explorer_page(host, Path(folder), arguments=arguments) as (page, _):
        handle = page.locator(".slotwise-control.slotwise-memory .noUi-handle")
        print(json.dumps({"slider": statistics.median(handle.evaluate(STEP) for _ in range(15)) / 1000}))
