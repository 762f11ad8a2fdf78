"""Real Chromium, for the stories of the page."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from serving import serving

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
# A stand-in for the model, so that a story does not hang on its scores. A post scores as the number that ends it.
WORD_LIST = r"""
import re, sinai_spans
from sinai_spans import Detection, Span

LABELS = {"idiot": "insult", "moron": "insult", "kill": "threat", "\u063a\u0628\u064a": "insult"}

def detect(text, threshold):
    found = re.finditer("|".join(LABELS), text)
    spans = tuple(Span(word.start(), word.end(), word[0], 0.75, LABELS[word[0]]) for word in found)
    score = float(stated[0]) if (stated := re.search(r"0\.\d+$", text)) else 0.9 if spans else 0.01
    scores = dict.fromkeys(["insult", "threat"], 0.0) | {span.label: score for span in spans}
    scores["self_harm"] = 0.8 if "myself" in text else 0.0
    return Detection(text, score >= threshold, score, spans if score >= threshold else (), scores)

def detect_many(self, texts, **options):
    return (detect(text, self.policy.threshold or 0.5) for text in texts)

sinai_spans.Detector.detect_many, sinai_spans.Detector.threshold = detect_many, 0.5
"""
expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
def site():
    with serving(before=WORD_LIST) as running:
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
