"""The moderator's page, in real Chromium."""

import json
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from serving import serving

from sinai_spans.formats.posts import read_posts

RUDE = "\U0001f600\U0001f468\u200d\U0001f467 <img src=x onerror=alert(1)> You are an idiot."
CLEAN = "\U0001f600 The <b>pool</b> opens on Monday."
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def page(browser, server):
    page, faults = browser.new_page(viewport={"width": 360, "height": 740}, color_scheme="dark"), []
    page.on("request", lambda sent: sent.url.startswith(("http://127.0.0.1:", "blob:")) or faults.append(sent.url))
    page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.goto(server.url)
    yield page
    assert page.locator("main img, main b").count() == 0
    page.close()
    assert not faults


def drop(page, name, content):
    script = """([name, content]) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([content], name));
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }"""
    page.evaluate(script, [name, content])


def downloaded(page, tmp_path):
    with page.expect_download() as download:
        page.get_by_role("button", name="Download for training").click()
    download.value.save_as(path := tmp_path / download.value.suggested_filename)
    return [(post.text, [(post.text[a:b], label) for a, b, label in post.raters[0]]) for post in read_posts(path)]


def test_spans_light_up_as_one_types(page):
    page.fill("#text", RUDE)
    expect(page.locator("#marked mark")).to_have_text(["idiot"])
    expect(page.locator("#marked")).to_have_text(RUDE)
    expect(page.locator("#masked")).to_have_text(RUDE.replace("idiot", "*****"))
    assert page.get_attribute("#marked mark", "data-note").startswith("insult ")
    assert "underline" in page.eval_on_selector("mark", "mark => getComputedStyle(mark).textDecorationLine")
    page.fill("#text", "That is a rather silly plan.")
    page.fill("#threshold", "0.99")
    expect(page.locator("#verdict")).to_contain_text("Not flagged")
    page.fill("#threshold", "0.01")
    expect(page.locator("#verdict")).to_contain_text("Flagged")


def test_reviewing_by_keyboard(page, tmp_path):
    drop(page, "posts.json", json.dumps([CLEAN, RUDE, "x" * 300]))
    expect(page.locator("#queue .post").first).to_have_text(RUDE)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    for key in ("Space", "ArrowLeft", "Shift+ArrowRight", "Space", "Enter"):
        page.keyboard.press(key)
    assert downloaded(page, tmp_path) == [(RUDE, [("an idiot", "insult")])]


def test_reviewing_by_mouse(page, tmp_path):
    page.set_input_files("#file", {"name": "a.csv", "mimeType": "", "buffer": f"id;body\n1;{CLEAN}\n2;{RUDE}".encode()})
    rude, clean = page.locator("#queue > li").nth(0), page.locator("#queue > li").nth(1)
    rude.get_by_role("button", name="Remove idiot").click()
    rude.get_by_role("checkbox", name="You").click()
    clean.get_by_role("checkbox", name="opens").drag_to(clean.get_by_role("checkbox", name="on", exact=True))
    clean.get_by_role("combobox").select_option("threat")
    for post in (rude, clean):
        post.get_by_role("button", name="Accept").click()
    assert downloaded(page, tmp_path) == [(CLEAN, [("opens on", "threat")]), (RUDE, [("You", "insult")])]


def test_a_file_with_no_usual_column_says_so(page):
    drop(page, "a.csv", "id,tweet\n1,Hello")
    expect(page.get_by_role("alert")).to_contain_text("'id', 'tweet'")
    page.fill("#column", "tweet")
    page.keyboard.press("Enter")
    expect(page.locator("#queue .post")).to_have_text(["Hello"])


def test_the_page_asks_for_a_key(page):
    with serving(SINAI_SPANS_API_KEY="open") as locked:
        page.goto(locked.url)
        page.fill("#text", RUDE)
        page.fill("#key", "open")
        page.keyboard.press("Enter")
        expect(page.locator("#marked mark")).to_have_text(["idiot"])


def test_the_api_docs_need_no_internet(page, server):
    page.goto(f"{server.url}/docs")
    expect(page.get_by_text("/v1/detect")).to_be_visible()
