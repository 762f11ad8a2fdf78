"""A moderator's decisions stand, whatever they press and whatever happens to the server. In real Chromium."""

from browsing import FORUM, card, check_accessibility, download, expect_rows, lines, press, review, word
from playwright.sync_api import expect
from serving import serving
from stand_in import WORD_LIST

# Gives the saved review the first form in which the page stored one.
AS_FIRST_STORED = """() => new Promise((resolve) => {
    indexedDB.open("sinai-spans").onsuccess = ({ target }) => {
        const contents = target.result.transaction("contents", "readwrite").objectStore("contents");
        contents.getAll().onsuccess = ({ target: { result: [content] } }) => {
            const { version, layouts, layout, encoding, offers_encoding, ...first } = content;
            first.scoring = { labels: content.scoring.labels, threshold: 0.99 };
            first.posts = content.posts.map(({ reasons, ...post }) => ({ ...post, flagged: false, spans: [] }));
            contents.put(first).transaction.oncomplete = () => resolve();
        };
    };
})"""


def expect_decisions(page, **by_row):
    for name, decision in by_row.items():
        expect(card(page, name.removeprefix("row"))).to_have_attribute("data-decision", decision)


def centre(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_enter_and_a_double_click_keep_a_decision(visit):
    page = visit()
    review(page, "forum.csv", FORUM)
    card(page, 6).get_by_role("button", name="Toxic").dblclick()  # a post in which the model has marked nothing
    press(page, "Enter", "Enter")
    expect_decisions(page, row6="toxic", row2="clean")
    card(page, 4).get_by_role("button", name="Clean").click()
    card(page, 4).get_by_role("button", name="Clean").click()
    press(page, "Enter", "Enter", "ArrowRight", "x", "Enter")
    expect_decisions(page, row4="clean", row5="toxic", row7="clean")
    press(page, "n")
    expect_decisions(page, row6="")


def test_the_second_half_of_a_double_tap_does_not_land_on_another_post(visit):
    page = visit(viewport={"width": 360, "height": 740}, has_touch=True, is_mobile=True)
    review(page, "a.txt", "You dolt\n" * 10)
    word(card(page, 1), "dolt").tap()
    label = page.get_by_role("button", name="threat")
    page.wait_for_timeout(600)
    x, y = centre(label)
    put_clean_under_the_finger = """([x, y]) => addEventListener("click", () => {
        const style = `position: fixed; z-index: 1; left: ${x - 30}px; top: ${y - 20}px`;
        document.querySelectorAll(".card .clean")[1].style = style;
    }, { once: true })"""
    page.evaluate(put_clean_under_the_finger, [x, y])
    session = page.context.new_cdp_session(page)
    now = page.evaluate("Date.now()") / 1000  # the taps carry their own times, so a busy machine changes nothing
    for step, kind in enumerate(["touchStart", "touchEnd"] * 2):
        points = [{"x": x, "y": y}] if kind == "touchStart" else []
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points, "timestamp": now + step / 20})
    expect(card(page, 1).locator("mark")).to_have_text(["dolt"])
    page.wait_for_timeout(600)
    expect_decisions(page, row2="")
    expect(card(page, 1)).to_have_class("card current")
    page.touchscreen.tap(x, y)
    expect_decisions(page, row2="clean")


def test_undo_leaves_another_tabs_decision_alone(visit):
    page = visit()
    review(page, "forum.csv", FORUM)
    press(page, "t", "t")
    expect(page.locator("#save-state")).to_have_text("Saved in this browser")
    other = page.context.new_page()
    other.goto(page.url)
    card(other, 5).get_by_role("button", name="Clean").click()
    expect_decisions(page, row5="clean")
    press(page, "u", "u")
    for tab in (page, other):
        expect_decisions(tab, row4="", row5="clean")


def test_the_keys_work_after_a_filter_is_chosen(visit):
    page = visit()
    review(page, "forum.csv", FORUM)
    page.focus("#filter-order")
    page.select_option("#filter-order", "file")
    press(page, "ArrowDown", "Enter")
    expect_decisions(page, row2="", row4="toxic")
    page.focus("#filter-status")
    press(page, "ArrowDown")  # which chooses "To do", and must leave the list in hand for the next arrow
    expect(page.locator("#filter-status")).to_be_focused()
    press(page, "t", "c")
    expect_rows(page, 2, 5, 6, 7)
    expect_decisions(page, row2="toxic", row5="clean")


def test_a_new_policy_brings_new_scores_and_a_new_default(visit, tmp_path):
    (tmp_path / "policy.toml").write_text('threshold = 0.7\nblock = ["pool"]')
    with serving(before=WORD_LIST) as server:
        page = visit(server=server)
        review(page, "forum.csv", FORUM)
        press(page, "c", "ArrowDown", "t")
    with serving("--port", server.port, "--policy", tmp_path / "policy.toml", before=WORD_LIST):
        expect(page.locator("#rescoring")).to_contain_text("changed the model's answer on 2 of the posts")
        expect(card(page, 6)).to_be_focused()
        check_accessibility(page)
        expect(page.locator("#threshold")).to_have_value("0.7")
        expect(page.locator("#save-state")).to_have_text("Saved in this browser")
        page.reload()
        expect(page.locator("#flagged-count")).to_have_text("3 of 5 posts flagged at a score of 0.70.")
        expect_rows(page, 4, 5, 2, 7, 6)
        expect_decisions(page, row4="clean", row7="toxic", row5="")
        expect(card(page, 7).locator("mark")).to_have_text(["moron"])  # which the moderator saw, and the model dropped


def test_a_review_can_be_moved_to_another_communitys_policy(visit):
    page = visit()
    review(page, "a.txt", "You scrub\nYou idiot")
    press(page, "t")
    page.select_option("#review-policy", "games")
    expect(card(page, 1).locator("mark")).to_have_text(["scrub"])
    expect(page.locator("#save-state")).to_have_text("Saved in this browser")
    page.reload()
    expect(page.locator("#review-policy")).to_have_value("games")
    expect_decisions(page, row2="toxic")


def test_a_review_in_the_first_stored_form_opens_and_is_scored_again(visit, tmp_path):
    page = visit()
    review(page, "forum.csv", FORUM)
    press(page, "t", "c")
    expect(page.locator("#save-state")).to_have_text("Saved in this browser")
    page.evaluate(AS_FIRST_STORED)
    page.reload()
    expect(page.locator("#rescoring")).to_contain_text("changed the model's answer on 3 of the posts")
    assert [line["label"] for line in lines(download(page, "d", tmp_path))] == [None, "toxic", "clean", None, None]
    assert "You are an *****" in download(page, "w", tmp_path).read_text("utf-8-sig")
