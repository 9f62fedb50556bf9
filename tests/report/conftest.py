import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)

UNTIL_DRAWN = """(to) => new Promise((done, fail) => {
    const look = () => document.querySelector("main:not([aria-busy]) > *, iframe") ? done() : setTimeout(look);
    setTimeout(() => fail(new Error("the view was not drawn")), 30000);
    if (to === null) return look();
    addEventListener("hashchange", look, {once: true});
    location.hash = location.hash.slice(1) === to ? `${to}${to.includes("?") ? "&" : "?"}` : to;
})"""
"""Goes to a fragment, if one is given. It is one call because each call into the browser costs more than a view."""


@pytest.fixture(scope="package")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        # Emulating a GPU costs more than drawing without one.
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture(scope="package")
def tab(browser):
    """One for all the tests, since starting another costs more than most tests do."""
    # An emulated colour scheme would override the one that a frame takes from the page around it.
    return browser.new_page(viewport={"width": 1280, "height": 800}, color_scheme="null")


@pytest.fixture
def visit(tab):
    """Opens a file. The test fails if the page logs anything, raises, or asks for anything else."""
    complaints, opened = [], set()
    listeners = {
        "console": lambda message: complaints.append(message.text),
        "pageerror": lambda error: complaints.append(error.stack),
        "dialog": lambda dialog: complaints.append(dialog.message) or dialog.dismiss(),
        "request": lambda request: request.url.partition("#")[0] in opened or complaints.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def visit(file, fragment=""):
        opened.add(file.as_uri())
        is_open = tab.url.startswith(file.as_uri())
        if not is_open:
            tab.goto(f"{file.as_uri()}#{fragment}")
        tab.evaluate(UNTIL_DRAWN, fragment if is_open else None)
        return tab

    yield visit
    tab.emulate_media(color_scheme="null")
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert complaints == []
