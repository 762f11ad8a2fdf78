"""What a moderator does on the page."""

import json

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

MARKUP = "\U0001f600\U0001f468\u200d\U0001f467 <img src=x onerror=alert(1)>"
RUDE = f"{MARKUP} You are an idiot. 0.95"
FORUM = f"""id,author,comment
71,ann,"The pool opens
on Monday. 0.1"

72,bob,{RUDE}
73,cy,I will kill the weeds. 0.8
74,dee,Go back where you came from. 0.45
75,eve,What a moron. 0.6
"""


def drop(page, name, content):
    script = """([name, bytes]) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([Uint8Array.from(bytes, (byte) => byte.charCodeAt())], name));
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }"""
    page.evaluate(script, [name, (content.encode() if isinstance(content, str) else content).decode("latin-1")])


def review(page, name, content):
    drop(page, name, content)
    expect(page.locator("#file-name")).to_have_text(name)
    expect(page.locator(".card.current")).to_be_focused()


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def card(page, row):
    return page.get_by_role("article", name=f"Row {row}", exact=True)


def word(post, text):
    return post.locator(".word").get_by_text(text, exact=True)


def expect_rows(page, *rows):
    expect(page.locator(".card h3")).to_have_text([f"Row {row}" for row in rows])


def download(page, key, folder):
    with page.expect_download() as started:
        page.keyboard.press(key)
    started.value.save_as(path := folder / started.value.suggested_filename)
    return path


def lines(path):
    return list(map(json.loads, path.read_text().splitlines()))


def warns_on_leaving(page):
    return page.evaluate("!dispatchEvent(new Event('beforeunload', { cancelable: true }))")


def check_accessibility(page):
    found = Axe().run(page).response["violations"]
    assert not [(rule["id"], [node["html"][:160] for node in rule["nodes"][:4]]) for rule in found]
    assert page.evaluate(
        "[document.documentElement, document.querySelector('main')].every(e => e.scrollWidth <= innerWidth)"
    )
