"""Takes docs/page.png: the review page with the bundled model, on a few made-up comments.

Run `python scripts/page_picture.py`. It needs the `test` extra, and Chromium on the PATH.
"""

import shutil
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

PICTURE = Path(__file__).parents[1] / "docs/page.png"
COMMENTS = """id,author,date,comment
4107,maple_street,2026-03-02,Thanks for the photos. The new bridge looks great.
4108,roadhog77,2026-03-02,"Nice photo, but only a stuuupid 1d10t would park there."
4109,quiet_reader,2026-03-02,Does anyone know when the pool opens again?
4110,zed_99,2026-03-03,"Shut the f*ck up, nobody asked you."
4111,el_vecino,2026-03-03,Eres un imbécil y todos lo saben.
4112,nightowl,2026-03-03,Post that again and I will break your legs.
4113,gardener,2026-03-04,This heat is killing my tomatoes.
"""


def take_picture(address: str) -> None:
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1200, "height": 800}, device_scale_factor=1.5)
        page.goto(f"{address}/#review")
        page.set_input_files("#file", {"name": "comments.csv", "mimeType": "text/csv", "buffer": COMMENTS.encode()})
        page.wait_for_selector(".card.current")
        page.keyboard.press("t")
        page.keyboard.press("ArrowRight")
        page.wait_for_selector("#save-state.saved")
        page.screenshot(path=PICTURE)


if __name__ == "__main__":
    command = [sys.executable, "-m", "sinai_spans", "serve", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            take_picture(server.stderr.readline().split()[-1])
        finally:
            server.terminate()
