"""Checks that apply to every HTML report."""

import html
import re
import shutil

import pytest

MARKUP = '</title><script>alert("x")</script>'


def extract_text(page):
    return " ".join(html.unescape(re.sub(r"(?s)<style>.*?</style>|<.*?>", " ", page)).split())


def check_markup_is_escaped(page):
    assert b"<script" not in page.encode()
    assert "<i>" not in page
    assert MARKUP in extract_text(page)


def check_in_browser(page):
    """The page makes no request, fits a phone's width and follows the colour scheme."""
    playwright = pytest.importorskip("playwright.sync_api")
    if not shutil.which("chromium"):
        pytest.skip("needs Chromium")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        tab, events = browser.new_page(viewport={"width": 360, "height": 700}), []
        for name in ("request", "console", "dialog"):
            tab.on(name, lambda event: events.append(event))
        tab.set_content(page)
        backgrounds = set()
        for scheme in ("light", "dark"):
            tab.emulate_media(color_scheme=scheme)
            backgrounds.add(tab.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert len(backgrounds) == 2
        assert tab.evaluate("document.documentElement.scrollWidth") == 360
        assert tab.evaluate("[...document.images].every(image => image.naturalWidth)")
        assert events == []
