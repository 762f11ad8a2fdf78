"""The page's main stories in Firefox. Playwright cannot drive a stock Firefox, so Mozilla's Marionette does."""

import json
import shutil
import socket

import pytest
from browsing import FORUM, RUDE
from serving import wait_for

marionette = pytest.importorskip("marionette_driver.marionette", reason="needs the package marionette-driver")
ENTER = "\ue007"
RIGHT = "\ue014"
# Marionette turns off updates and telemetry. Without DNS, nothing else can leave the machine either.
OFFLINE = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "dom.push.connection.enabled": False,
    "app.shield.optoutstudies.enabled": False,
}


class Firefox:
    """What a moderator does, and what they see."""

    def __init__(self, driver, downloads):
        self.driver = driver
        self.downloads = downloads

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def expect(self, selector, *texts):
        script = "return [...document.querySelectorAll(arguments[0])].map((node) => node.textContent)"
        wait_for(lambda: self.driver.execute_script(script, [selector]) == list(texts), seconds=60)

    def press(self, *keys):
        self.driver.actions.sequence("key", "keyboard").send_keys("".join(keys)).perform()

    def double_click(self, selector):
        mouse = self.driver.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
        mouse.click(self.find(selector)).click().perform()

    def download(self, key, name):
        path = self.downloads / name
        self.press(key)
        wait_for(lambda: path.exists() and path.stat().st_size, seconds=60)
        return path.read_text("utf-8-sig")


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    if not program:
        pytest.skip("needs Firefox on the PATH")
    folder = tmp_path_factory.mktemp("firefox")
    preferences = OFFLINE | {"browser.download.folderList": 2, "browser.download.dir": str(folder)}
    preferences["browser.download.alwaysOpenPanel"] = False
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    driver = marionette.Marionette(
        port=port, bin=program, headless=True, prefs=preferences, workspace=str(folder), gecko_log=str(folder / "log")
    )
    try:
        driver.start_session({"strictFileInteractability": False})  # the page hides its file input
        driver.set_window_rect(width=1200, height=1100)
        yield Firefox(driver, folder)
    finally:
        driver.cleanup()


def test_trying_a_comment(firefox, site):
    firefox.driver.navigate(site.url)
    firefox.find("#text").send_keys("\U0001f600 <b>You idiot</b>")
    firefox.expect("#masked", "\U0001f600 <b>You *****</b>")
    firefox.expect("#marked mark", "idiot")
    firefox.expect("#threshold-value", "0.50")


def test_reviewing_a_file(firefox, site, tmp_path):
    (tmp_path / "forum.csv").write_text(FORUM)
    firefox.driver.navigate(f"{site.url}/#review")
    firefox.find("#file").send_keys(str(tmp_path / "forum.csv"))
    firefox.expect(".card.current h3", "Row 4")
    firefox.press(RIGHT, "3", ENTER, "c")  # the first post's span becomes a threat
    firefox.double_click("[aria-label='Row 6'] .toxic")
    firefox.press(ENTER)
    firefox.find("#filter-status [value='to do']").click()
    firefox.expect(".card h3", "Row 7", "Row 2")
    firefox.press("c")
    firefox.expect("#count", "4 of 5 done")
    firefox.expect("#save-state", "Saved in this browser")

    firefox.driver.refresh()
    firefox.expect("#count", "4 of 5 done")
    lines = [json.loads(line) for line in firefox.download("d", "forum-reviewed.jsonl").splitlines()]
    assert [line["label"] for line in lines] == [None, "toxic", "clean", "toxic", "clean"]
    assert lines[1]["spans"] == [[RUDE.index("idiot"), RUDE.index("idiot") + 5, "threat"]]
    assert "You are an *****" in firefox.download("w", "forum-moderated.csv")
    firefox.find("#review-policy [value='games']").click()
    firefox.expect("#flagged-count", "2 of 5 posts flagged at a score of 0.60.")
    firefox.expect("#count", "4 of 5 done")
