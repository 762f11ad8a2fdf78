"""A server with a stand-in for the model, and real Chromium for the stories of the page."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from serving import serving
from stand_in import WORD_LIST

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
GAMES = 'threshold = 0.6\nblock = ["scrub"]\n[thresholds]\nthreat = 0.2\ninsult = 0.95'
expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    games = tmp_path_factory.mktemp("policies") / "games.toml"
    games.write_text(GAMES)
    with serving("--policy", f"games={games}", before=WORD_LIST) as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def visit(browser, site):
    """Opens a page in a browser with nothing stored. A script's error, or a request to another host, fails the test."""
    pages, faults = [], []

    def open_page(path="/#review", server=site, **options):
        context = browser.new_context(**{"viewport": {"width": 1200, "height": 900}} | options)
        context.on("request", lambda sent: sent.url.startswith(("http://127.0.0.1:", "blob:")) or faults.append(sent))
        context.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        context.on("weberror", lambda thrown: faults.append(thrown.error))
        pages.append(context.new_page())
        pages[-1].goto(server.url + path)
        return pages[-1]

    yield open_page
    for page in pages:
        assert page.is_closed() or page.locator("#queue img, #answer img, #problem img").count() == 0
        page.context.close()
    assert not faults
