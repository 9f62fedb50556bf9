import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def tab(browser):
    """One for all of a module's tests, since starting another costs more than most tests do."""
    return browser.new_page(viewport={"width": 1280, "height": 800})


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
        if not tab.url.startswith(file.as_uri()):
            tab.goto(f"{file.as_uri()}#{fragment}")
        else:
            # Going to another fragment returns before the view is drawn.
            tab.evaluate(
                """(to) => new Promise((done) => {
                    addEventListener("hashchange", () => done(), {once: true});
                    location.hash = location.hash.slice(1) === to ? `${to}${to.includes("?") ? "&" : "?"}` : to;
                })""",
                fragment,
            )
        tab.locator("main:not([aria-busy]) > *, iframe").first.wait_for()
        return tab

    yield visit
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert complaints == []
