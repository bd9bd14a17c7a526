"""Times nunn-lab in real Chromium: from a move of the pen to the redrawn prediction, and
from a click on the output layer in Inspect to its attribution.

    python -m benchmarks.lab

Needs Playwright, and chromium on the PATH.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from playwright.sync_api import Page, sync_playwright

from nunn.data import load_dataset
from nunn.formats.model_file import save_model
from nunn.training.setup import ModelSpec

LARGE_LAYERS = (2500, 2000, 1500, 1000, 500)  # 12 million weights.
MOVE_COUNT = 100
LAB_COMMAND = [sys.executable, "-c", "from nunn.cli.lab import main; main()", "--no_browser"]

# The bars and the network are redrawn together, so a change of the bars marks the end of both.
START_TIMING_SCRIPT = """() => {
    window.times = [];
    let moveTime;
    addEventListener("pointerrawupdate", (event) => (moveTime = event.timeStamp), true);
    new MutationObserver(() => {
        times.push(performance.now() - moveTime);
        window.onRedraw?.();
    }).observe(document.getElementById("outputs"), { childList: true });
}"""
WAIT_SCRIPT = "count => times.length >= count || new Promise((done) => (window.onRedraw = done))"


def draw_an_eight(page: Page) -> np.ndarray:
    """Return the latency of each move, in milliseconds."""
    pad = page.locator("#pad").bounding_box()
    angles = np.linspace(0, 2 * np.pi, MOVE_COUNT + 1)
    xs = pad["x"] + pad["width"] * (0.5 + 0.2 * np.sin(2 * angles))
    ys = pad["y"] + pad["height"] * (0.5 + 0.35 * np.cos(angles))
    page.evaluate(START_TIMING_SCRIPT)
    page.mouse.move(xs[0], ys[0])
    page.mouse.down()
    page.evaluate(WAIT_SCRIPT, 1)
    for count, (x, y) in enumerate(zip(xs[1:], ys[1:], strict=True), 2):
        page.mouse.move(x, y)
        page.evaluate(WAIT_SCRIPT, count)
    page.mouse.up()
    return np.array(page.evaluate("times")[1:])


def time_inspection(page: Page) -> float:
    """Return the milliseconds that the output layer's request takes."""
    page.click("#tab-inspect")
    page.wait_for_selector("#class-means b")
    with page.expect_request_finished(lambda request: "inspect" in request.url) as finished:
        page.get_by_role("radio", name="Output").check()
    return finished.value.timing["responseEnd"]


def measure_latency(page: Page, home: str, *options: str) -> None:
    start_time = time.perf_counter()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen(
        [*LAB_COMMAND, *options], env=os.environ | {"NUNN_LAB_HOME": home}, **pipes
    ) as lab:
        try:
            url = lab.stdout.readline()
            start = time.perf_counter() - start_time
            page.goto(url)
            page.wait_for_selector("#outputs b")
            median, p95 = np.percentile(draw_an_eight(page), [50, 95])
            inspect = time_inspection(page)
            layers = page.inner_text("#model-topology")
            print(f"{layers:<34}{start:>8.1f} s{median:>9.1f} ms{p95:>9.1f} ms{inspect:>9.0f} ms")
        finally:
            lab.terminate()


def main() -> None:
    with tempfile.TemporaryDirectory() as home, sync_playwright() as driver:
        large_model_path = Path(home, "large.json")
        spec = ModelSpec({"hidden_layers": LARGE_LAYERS, "activation": "relu", "seed": 0})
        save_model(spec.build_model(load_dataset(name="sample").train), large_model_path)
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1366, "height": 768})
        print(f"{'model':<34}{'start':>10}{'median':>12}{'95%':>12}{'inspect':>12}")
        measure_latency(page, home)
        measure_latency(page, home, "--load", str(large_model_path))


if __name__ == "__main__":
    main()
