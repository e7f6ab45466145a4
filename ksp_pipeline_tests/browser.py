"""Chromium, driven by Playwright. `page` is a fixture: import it, and `browser` with it."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

_NAMES = ("chromium", "chromium-browser", "google-chrome")


# Playwright keeps an event loop running on this thread, so it must not outlive the module.
@pytest.fixture(scope="module")
def browser():
    if not (program := next(filter(None, map(shutil.which, _NAMES)), None)):
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        context.set_default_timeout(60_000)
        yield context.new_page()
