"""Real Chromium, on a real nunn-lab process for each file of tests."""

import os
import shutil

import pytest

from tests.lab.support import launch_lab

TIMEOUT_MILLISECONDS = int(os.environ.get("NUNN_BROWSER_TIMEOUT", 120_000))  # A first run compiles.


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("install chromium to test the lab's page")
    playwright.expect.set_options(timeout=TIMEOUT_MILLISECONDS)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def expect(browser):
    from playwright.sync_api import expect

    return expect


@pytest.fixture(scope="module")
def lab_url(browser, tmp_path_factory):
    with launch_lab(tmp_path_factory.mktemp("home"), "--no_browser") as lab:
        yield lab.url


@pytest.fixture
def open_tab(browser, lab_url):
    """Opens a tab of the lab. A script error, or a request to another origin, fails the test."""
    pages, errors = [], []

    def open_tab(tab, url=lab_url, **options):
        page = browser.new_page(**{"viewport": {"width": 1366, "height": 768}} | options)
        page.set_default_timeout(TIMEOUT_MILLISECONDS)
        page.on("pageerror", lambda error: errors.append(error))
        page.on(
            "console",
            lambda message: "Security Policy" in message.text and errors.append(message.text),
        )
        page.on(
            "request", lambda request: request.url.startswith(url) or errors.append(request.url)
        )
        page.goto(f"{url}#/{tab}")
        page.wait_for_selector(f"#{tab}")
        pages.append(page)
        return page

    yield open_tab
    for page in pages:
        page.close()
    assert errors == []
