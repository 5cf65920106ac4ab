"""One Chromium, with one tab, for all the tests of the pages."""

import itertools
import json
import shutil

import pytest
from playwright.sync_api import sync_playwright
from report.browser.pages import write_pages

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
FLAGS = ["--disable-gpu", "--disable-quic"]
VISIBLE = "[...document.querySelectorAll(selector)].filter((node) => node.checkVisibility())"
VISITS = itertools.count()


@pytest.fixture(scope="package")
def folder(tmp_path_factory):
    return write_pages(tmp_path_factory.mktemp("pages"))


@pytest.fixture(scope="package")
def tab():
    if BROWSER is None:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=BROWSER, args=FLAGS)
        context = browser.new_context(offline=True, permissions=["clipboard-read", "clipboard-write"])
        yield context.new_page()
        browser.close()


class Reader:
    """What someone at the page can do, and see. Playwright's locators would cost several times as much."""

    def __init__(self, page, folder):
        self.page, self.folder, self.faults = page, folder, []

    def open(self, name, fragment="", width=1000, anew=False):
        """The address is all of a page's state, so one that is open is loaded again only if `anew`."""
        if self.page.viewport_size != (size := {"width": width, "height": 740}):
            self.page.set_viewport_size(size)
        url = (self.folder / name).as_uri()
        if anew or not self.page.url.startswith(url):
            self.page.goto(f"{url}?{next(VISITS)}{fragment}")
        else:
            self.page.evaluate("(fragment) => { location.hash = fragment; }", fragment)

    def on(self, selector, expression, containing=""):
        """The value of `expression` at the first visible `node` that the selector and the text find."""
        return self.page.evaluate(
            f"""([selector, words]) => {{
                const node = {VISIBLE}.find((node) => node.textContent.includes(words));
                return {expression};
            }}""",
            [selector, containing],
        )

    def texts(self, selector):
        found = self.page.evaluate(f"(selector) => {VISIBLE}.map((node) => node.innerText)", selector)
        return [" ".join(words.split()) for words in found]

    def box(self, selector):
        return self.on(selector, "node.getBoundingClientRect().toJSON()")

    def value(self, name):
        return self.on(f"#{name}", "node.value")

    def click(self, selector, containing=""):
        self.on(selector, "node.click()", containing)

    def choose(self, name, value):
        change = (
            f"node.value = {json.dumps(value)}, node.dispatchEvent(new Event('input', {{bubbles: true}}))"
        )
        self.on(f"#{name}", change)
        assert self.value(name) == value

    def search(self, words):
        self.on("#search", "node.focus(), node.select()")
        self.page.keyboard.insert_text(words)
        self.press("Enter")

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    @property
    def fragment(self):
        return self.page.evaluate("location.hash")

    @property
    def focus(self):
        return " ".join(self.page.evaluate("document.activeElement.innerText").split())


@pytest.fixture
def reader(tab, folder):
    """A script error, a complaint of the browser or a request for another file fails the test."""
    reader = Reader(tab, folder)
    listeners = {
        "pageerror": lambda error: reader.faults.append(error),
        "console": lambda message: reader.faults.append(message.text),
        "request": lambda request: request.is_navigation_request() or reader.faults.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    yield reader
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert reader.faults == []
