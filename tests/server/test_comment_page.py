"""Typing a comment, in real Chromium."""

from browsing import MARKUP, check_accessibility
from playwright.sync_api import expect
from serving import serving


def test_spans_and_scores_appear_as_one_types(visit):
    page, text = visit("/"), f"{MARKUP} You are an idiot. 0.7"
    page.get_by_label("Comment", exact=True).fill(text)
    expect(page.locator("#marked mark")).to_have_text(["idiot"])
    expect(page.locator("#marked")).to_have_text(text)
    expect(page.locator("#masked")).to_have_text(text.replace("idiot", "*****"))
    expect(page.locator("#label-scores li")).to_have_text(["insult0.70", "threat0.00", "self harm0.00"])
    expect(page.get_by_text("whole comment's score, not with a word's")).to_be_visible()
    check_accessibility(page)
    page.get_by_role("slider", name="Flag a comment at a score of").fill("0.72")  # which the word's 0.75 would pass
    expect(page.locator("#verdict")).to_have_text(
        "Not flagged. The comment's score is 0.70, and the threshold is 0.72."
    )
    expect(page.locator("#override")).to_have_text("The slider's 0.72 replaces the policy's threshold of 0.50.")
    page.fill("#text", "You idiot. 0.7196")
    expect(page.locator("#verdict")).to_contain_text("score is 0.7196, and the threshold is 0.72.")
    page.get_by_role("button", name="Use the default").click()
    expect(page.locator("#verdict")).to_contain_text("Flagged: insult.")
    page.fill("#text", "I want to hurt myself")
    expect(page.locator("#verdict")).to_contain_text("may be telling of self-harm")


def test_a_verdict_is_never_shown_under_another_text(visit):
    page = visit("/", viewport={"width": 360, "height": 740}, color_scheme="dark")
    verdict, refusal = page.locator("#verdict"), {"error": {"message": "The server failed."}}
    failures = {
        "cannot be reached": lambda route: route.abort(),
        "is busy": lambda route: route.fulfill(status=429),
        "The server failed": lambda route: route.fulfill(status=500, json=refusal),
    }
    for message, fail in failures.items():
        page.fill("#text", "Good morning.")
        expect(verdict).to_contain_text("Not flagged")
        page.route("**/v1/mask", fail)
        page.fill("#text", "I will kill you.")
        assert "Not flagged" not in verdict.inner_text() and page.locator("#result").is_hidden()
        expect(verdict).to_contain_text(message)
        page.unroute("**/v1/mask")
        if "failed" in message:
            page.get_by_role("button", name="Try again").click()
        expect(verdict).to_contain_text("Flagged: threat")
    check_accessibility(page)

    late = []
    page.route("**/v1/mask", lambda route: late.append(route), times=1)
    with page.expect_request("**/v1/mask"):
        page.fill("#text", "Good morning.")
    page.fill("#text", "You idiot.")
    expect(verdict).to_contain_text("Flagged: insult")
    late[0].fulfill(json={"text": "Good morning.", "masked": "", "toxic": False, "score": 0, "spans": []})
    expect(page.locator("#marked")).to_have_text("You idiot.")


def test_a_server_that_hangs_is_named_and_asked_again(visit):
    page = visit("/")
    page.clock.install()
    page.route("**/v1/mask", lambda route: None, times=4)
    for text in ("Y", "You", "You id", "You idiot."):  # no pause in the typing is long enough by itself
        with page.expect_request("**/v1/mask"):
            page.fill("#text", text)
        page.clock.fast_forward(2000)
    assert page.inner_text("#verdict") == "Not checked yet. The server is slow to answer. Still trying."
    page.clock.fast_forward(15_000)
    expect(page.locator("#verdict")).to_contain_text("Flagged: insult")


def test_a_comment_is_tried_under_a_communitys_policy(visit):
    page = visit("/")
    page.fill("#text", "You scrub.")
    expect(page.locator("#verdict")).to_contain_text("Not flagged")
    page.get_by_role("slider").fill("0.3")
    page.select_option("#policy", "games")
    expect(page.locator("#masked")).to_have_text("You *****.")
    expect(page.get_by_role("slider")).to_have_value("0.6")
    page.fill("#text", "You idiot. 0.948")
    expect(page.locator("#verdict")).to_contain_text("policy had a say (thresholds: insult < 0.95)")
    expect(page.locator("#label-scores li").first).to_have_text("insult0.948")


def test_a_label_stays_beside_its_word_in_right_to_left_text(visit):
    page, rude = visit("/"), "\u063a\u0628\u064a"
    you, very = "\u0623\u0646\u062a", "\u062c\u062f\u0627"
    for text, side in (
        (f"{you} {rude} {very}", -1),
        (f"so {you} {rude} {very} ok", -1),
        (f"{you} an idiot ok {very}", 1),
    ):
        page.fill("#text", text)
        expect(page.locator("#marked")).to_have_text(text)
        word, label = (page.locator(f"#marked {part}").bounding_box() for part in (".word", ".tag"))
        left, right = (word, label)[::side]
        assert abs(left["x"] + left["width"] - right["x"]) < 1


def test_the_key_and_threshold_last_and_a_stopped_server_is_waited_for(visit, tmp_path):
    """With the bundled model itself, under a policy."""
    (tmp_path / "policy.toml").write_text('block = ["scrub"]\nmarkup = "markdown"\nskip = ["quotes"]')
    arguments, key = ("--policy", tmp_path / "policy.toml"), {"SINAI_SPANS_API_KEY": "open-sésame"}
    with serving(*arguments, **key) as server:
        page = visit("/", server)
        page.fill("#text", "Please scrub the floor.")
        for typed in ("shut", "open-sésame"):
            expect(page.locator("#key-note")).to_contain_text("needs its API key" if typed == "shut" else "is wrong")
            page.get_by_label("API key").fill(typed)
            page.keyboard.press("Enter")
        expect(page.locator("#verdict")).to_contain_text("policy had a say (block: scrub)")
        assert page.get_attribute("#marked .tag", "data-note").endswith("(block list)")
        page.fill("#text", "> You idiot.")
        expect(page.locator("#verdict")).to_contain_text("(skip: quotes, left unread)")
        page.fill("#text", "Race traitor.")
        expect(page.locator("#verdict")).to_contain_text("(slurs: race traitor")
        assert page.get_attribute("#marked .tag", "data-note").endswith("(slur list)")
        page.get_by_role("slider").fill("0.8")
        page.get_by_role("link", name="API").click()
        expect(page.get_by_text("/v1/detect")).to_be_visible()
        check_accessibility(page)
        page.get_by_role("link", name="Try a comment").click()
        page.fill("#text", "Good morning.")
        expect(page.locator("#verdict")).to_contain_text("Not flagged")
        expect(page.get_by_role("slider")).to_have_value("0.8")
    page.fill("#text", "You scrub.")
    expect(page.locator("#verdict")).to_have_text("Not checked yet. The server cannot be reached. Trying again.")
    with serving(*arguments, "--port", server.port, **key):
        expect(page.locator("#verdict")).to_contain_text("Flagged")
        page.get_by_role("link", name="Review a file").click()
        page.set_input_files("#file", {"name": "a.txt", "mimeType": "", "buffer": b"Please scrub the floor.\n> Hi"})
        expect(page.locator(".card .chip.rule")).to_have_text(["block: scrub", "skip: quotes, left unread"])
