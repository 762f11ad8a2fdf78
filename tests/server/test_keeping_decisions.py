"""A moderator's decisions stand, whatever they press and whatever happens to the server. In real Chromium."""

from browsing import FORUM, card, check_accessibility, download, drop, expect_rows, lines, press, review, word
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


def test_keys_in_a_list_judge_nothing_and_then_return_to_the_posts(visit):
    page = visit()
    review(page, "forum.csv", FORUM)
    page.focus("#filter-status")
    press(page, *"toxic")
    expect(page.locator("#filter-status")).to_have_value("toxic")
    press(page, "ArrowUp", "ArrowUp")
    expect(page.locator("#filter-status")).to_have_value("to do")
    expect(page.locator("#count")).to_have_text("0 of 5 done")
    expect(page.get_by_text("to go back to the posts")).to_be_visible()
    press(page, "Enter", "t")
    expect_decisions(page, row4="toxic", row5="")
    page.focus("#filter-order")
    press(page, "Alt+ArrowDown", "End", "Enter")  # a choice from the open menu is final
    expect(card(page, 2)).to_be_focused()
    press(page, "ArrowDown", "c")
    expect_decisions(page, row2="", row5="clean")


def test_a_post_off_the_screen_is_shown_before_it_is_changed(visit):
    page = visit()
    review(page, "a.txt", "You idiot\n" * 25)
    for key in ("c", "t", "Enter", "2"):
        card(page, 25).scroll_into_view_if_needed()
        press(page, key)
        expect(card(page, 1)).to_be_in_viewport()
    expect(page.get_by_role("button", name="Undo")).to_be_disabled()
    press(page, "c")
    expect_decisions(page, row1="clean")


def test_a_double_click_undoes_one_step_which_can_be_redone(visit):
    page = visit()
    review(page, "forum.csv", FORUM)
    press(page, "t", "c", "c")
    page.get_by_role("button", name="Undo").dblclick()
    expect_decisions(page, row5="clean", row7="")
    press(page, "u", "Shift+U", "Control+Shift+Z")
    expect_decisions(page, row5="clean", row7="clean")
    press(page, "u", "t")  # a new step takes the place of the one that was undone
    expect(page.get_by_role("button", name="Redo")).to_be_disabled()


def test_a_label_inside_a_mark_keeps_the_rest_and_needs_a_decision(visit, tmp_path):
    page = visit()
    review(page, "a.txt", "go back where you came from\nHello")
    post = card(page, 1)
    press(page, "Home", "Shift+End", "1")
    for label_key, marks in [("1", ["go back where you came from"]), ("3", ["go", "back where", "you came from"])]:
        press(page, "Home", "ArrowRight", "Shift+ArrowRight", label_key)
        expect(post.locator("mark")).to_have_text(marks)
    press(page, "Home", "ArrowRight", "ArrowRight", "Shift+ArrowRight", "3")  # which lengthens the threat
    expect(post).to_contain_text("they teach nothing until you judge the post")
    press(page, "ArrowDown")
    download(page, "d", tmp_path)
    expect(page.locator("#problem")).to_contain_text("without a decision, which is missing on 1 post.")
    page.get_by_role("button", name="Go to the first").click()
    press(page, "Enter")
    expect(post.locator(".chip").last).to_have_text("spans edited")
    expect(page.locator("#drafts")).to_be_hidden()
    spans = lines(download(page, "d", tmp_path))[0]["spans"]
    assert spans == [[0, 2, "insult"], [3, 17, "threat"], [18, 27, "insult"]]


def test_a_review_outlasts_another_encoding_and_another_tabs_file(visit):
    page = visit()
    content = "id,réponse\n1,Le café est fermé à côté de l'école\n2,You idiot\n3,Hello\n".encode("cp1252")
    drop(page, "a.csv", content)
    page.select_option("#encoding", "cp1252")
    page.select_option("#layout", "header")
    page.select_option("#column", "réponse")
    expect(card(page, 3)).to_be_focused()
    press(page, "Home", "2", "t", "c")
    page.select_option("#encoding", "utf-8")  # which cannot read the file
    expect(page.locator("#problem")).to_be_visible()
    expect(page.locator("#count")).to_have_text("2 of 3 done")
    page.select_option("#encoding", "cp1251")
    expect(page.locator("#other-reading")).to_contain_text("Your decisions are kept.")
    expect(page.locator("#column")).to_have_value("réponse".encode("cp1252").decode("cp1251"))
    expect_decisions(page, row3="toxic", row2="clean")
    expect(card(page, 3).locator("mark")).to_have_text(["You", "idiot"])
    card(page, 4).get_by_role("button", name="Clean").click()
    expect(page.locator("#save-state")).to_have_text("Saved in this browser")

    other = page.context.new_page()
    other.goto(page.url)
    review(other, "b.txt", "Good morning")
    expect(page.locator("#saved")).to_contain_text("b.txt")
    page.reload()
    expect(page.locator("#count")).to_have_text("3 of 3 done")
    review(other, "a.csv", content)
    expect(other.locator("#count")).to_have_text("3 of 3 done")


def test_a_tap_neither_moves_a_word_nor_covers_it(visit):
    page = visit(viewport={"width": 360, "height": 740}, has_touch=True, is_mobile=True)
    review(page, "a.txt", "so " * 300 + "dolt " + "so " * 100)
    dolt = word(card(page, 1), "dolt")
    dolt.evaluate("(node) => node.scrollIntoView({ block: 'end' })")
    place = centre(dolt)
    page.touchscreen.tap(*place)
    expect(page.locator("#chosen")).to_have_text("dolt")
    assert centre(dolt) == place
    assert page.evaluate("([x, y]) => document.elementFromPoint(x, y).textContent", list(place)) == "dolt"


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
        expect(card(page, 7).locator(".chip")).to_have_text(["Not flagged 0.60", "insult", "spans as you judged them"])
        card(page, 7).focus()
        press(page, "n")
        expect(card(page, 7).locator(".chip")).to_have_text(["Not flagged 0.60", "insult"])
        expect(page.locator("#drafts")).to_be_hidden()


def test_a_review_can_be_moved_to_another_communitys_policy(visit):
    page = visit("/")
    page.get_by_role("slider").fill("0.3")
    review(page, "a.txt", "You scrub\nYou idiot\nA moron 0.299")
    expect(page.locator("#review-override")).to_contain_text("slider's 0.30 replaces the policy's threshold of 0.50.")
    expect(card(page, 3).locator(".chip")).to_have_text("Not flagged 0.299")
    press(page, "t")
    page.select_option("#review-policy", "games")
    expect(card(page, 1).locator("mark")).to_have_text(["scrub"])
    expect(page.locator("#flagged-count")).to_contain_text("at a score of 0.60.")
    expect(page.locator("#review-override")).to_be_hidden()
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
