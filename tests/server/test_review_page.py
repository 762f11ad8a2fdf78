"""Reviewing a file, in real Chromium."""

import csv
import io
import json
import re

import openpyxl
from browsing import (
    FORUM,
    RUDE,
    card,
    check_accessibility,
    download,
    drop,
    expect_rows,
    lines,
    press,
    review,
    warns_on_leaving,
    word,
)
from corpora import read_judged
from playwright.sync_api import expect
from serving import serving
from stand_in import TAGGER

import sinai_spans
from sinai_spans.corpus.reading import read_posts


def marked(posts):
    return [(post.text, [(post.text[start:end], label) for start, end, label in post.spans]) for post in posts]


def test_a_review_survives_a_reload_and_goes_on_from_its_download(visit, tmp_path):
    page = visit()
    check_accessibility(page)
    review(page, "forum.csv", FORUM)
    expect_rows(page, 4, 5, 7, 6, 2)
    expect(card(page, 4).locator(".cells dd")).to_have_text(["72", "bob"])
    press(page, "ArrowRight", "ArrowLeft", "Shift+ArrowRight", "3", "Enter")  # widens the span, as a threat
    press(page, "c", "Home", "Space", "ArrowDown", "t")  # the third post is edited, but not judged
    expect(page.locator("#count")).to_have_text("3 of 5 done")
    check_accessibility(page)
    expect(page.locator("#save-state")).to_have_text("Saved in this browser")
    assert not warns_on_leaving(page)

    page.reload()
    expect(page.locator("#count")).to_have_text("3 of 5 done")
    expect(card(page, 2)).to_be_focused()
    path = download(page, "d", tmp_path)
    assert [(line["id"], line["author"], line["label"]) for line in lines(path)] == [
        ("71", "ann", None),
        ("72", "bob", "toxic"),
        ("73", "cy", "clean"),
        ("74", "dee", "toxic"),
        ("75", "eve", None),
    ]
    assert [post.toxic for post in read_judged(path)] == [True, False, True]
    assert marked(read_posts(path)) == [(RUDE, [("an idiot", "threat")]), ("I will kill the weeds. 0.8", [])]
    whole = download(page, "w", tmp_path).read_text("utf-8-sig")
    rows = list(csv.DictReader(io.StringIO(whole)))
    assert list(rows[0]) == ["id", "author", "comment", "decision", "flagged", "score", "masked"]
    assert [(row["decision"], row["masked"]) for row in rows[1:]] == [
        ("toxic", RUDE.replace("an idiot", "** *****")),
        ("clean", "I will kill the weeds. 0.8"),
        ("toxic", "** **** ***** *** **** ***** ****"),
        ("", "**** a *****. 0.6"),
    ]

    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Clear this review").click()
    expect(page.locator("#welcome")).to_be_visible()
    page.reload()
    review(page, path.name, first := path.read_bytes())
    expect(page.locator("#saved option")).to_have_count(1)
    expect_rows(page, 4, 5, 7, 6, 2)
    expect(card(page, 7).locator("mark")).to_have_text(["What", "moron"])
    assert download(page, "d", tmp_path).read_bytes() == first
    assert download(page, "w", tmp_path).read_text("utf-8-sig") == whole


def test_undo_the_models_spans_filters_and_order(visit):
    page = visit(color_scheme="dark")
    review(page, "forum.csv", FORUM)
    press(page, "ArrowRight", "x")
    expect(card(page, 4).locator("mark")).to_have_count(0)
    press(page, "r")
    expect(card(page, 4).locator("mark")).to_have_text(["idiot"])
    press(page, "t", "c", "c", "u", "Control+z")
    expect(page.locator("#count")).to_have_text("1 of 5 done")
    expect(card(page, 5)).to_be_focused()
    expect(card(page, 5).locator("mark")).to_have_text(["kill"])
    card(page, 6).get_by_role("button", name="Clean").click()
    check_accessibility(page)
    for name, choice, rows in [
        ("order", "Least sure first", [6, 7, 5, 2, 4]),
        ("status", "Done", [6, 4]),
        ("status", "To do", [7, 5, 2]),
        ("flagged", "Flagged", [7, 5]),
        ("label", "threat", [5]),
        ("flagged", "Not flagged", []),
    ]:
        page.select_option(f"#filter-{name}", label=choice)
        expect_rows(page, *rows)
    page.get_by_role("button", name="Undo").click()  # which shows its post, whatever the filters
    expect_rows(page, 6)


def test_selecting_text_changes_nothing_until_a_label_is_picked(visit):
    page = visit(permissions=["clipboard-read"])
    review(page, "a.txt", "go away you idiot and f*ck off, **dolt**")
    post = card(page, 1)

    def drag(first, last):
        start, end = word(post, first).bounding_box(), word(post, last).bounding_box()
        page.mouse.move(start["x"], start["y"] + 8)
        page.mouse.down()
        page.mouse.move(end["x"] + end["width"], end["y"] + 8, steps=3)
        page.mouse.up()

    drag("away", "and")
    press(page, "Control+c")
    assert page.evaluate("navigator.clipboard.readText()") == "away you idiot and"
    expect(post.locator("mark")).to_have_text(["idiot"])
    expect(page.get_by_role("button", name="Undo")).to_be_disabled()
    word(post, "f*ck").click()
    page.get_by_role("button", name="profanity").click()
    drag("go", "away")
    expect(page.locator("#chosen")).to_have_text("go away")
    press(page, "1")
    word(post, "dolt").click()  # without Markdown's stars
    press(page, "1")
    expect(post.locator("mark")).to_have_text(["go away", "idiot", "f*ck", "dolt"])


def test_reviewing_by_touch_on_a_phone(visit):
    page = visit(viewport={"width": 360, "height": 740}, has_touch=True, is_mobile=True)
    review(page, "a.json", json.dumps(["Go back where you came from.", "x" * 300]))
    for text in ("Go", "from"):
        word(card(page, 1), text).tap()
    check_accessibility(page)
    page.get_by_role("button", name="identity attack").tap()
    card(page, 1).get_by_role("button", name="Toxic").tap()
    expect(card(page, 1).locator("mark")).to_have_text(["Go back where you came from"])
    expect(page.locator("#count")).to_have_text("1 of 2 done")


def test_choosing_the_sheet_and_column(visit, tmp_path):
    book = openpyxl.Workbook()
    book.active.title = "March"
    for row in (["Comments of March"], [], ["id", "body", "reply"], [1, "Hello", "You moron"], [], [2, "idiot", "Bye"]):
        book.active.append(row)
    april = book.create_sheet("April")
    for row in (["id", "said"], [3, "Good day"]):
        april.append(row)
    book.save(content := io.BytesIO())
    page = visit()
    review(page, "book.xlsx", content.getvalue())
    expect_rows(page, 6, 4)
    expect(page.locator("#sheet")).to_have_value("March")
    expect(page.locator("#column")).to_have_value("body")
    expect(page.get_by_text("the text at 'reply' is not read.")).to_be_visible()
    press(page, "t")
    rows = list(openpyxl.load_workbook(download(page, "w", tmp_path)).active.values)
    assert rows[2] == (2, "idiot", "Bye", "toxic", True, 0.9, "*****")
    page.select_option("#column", "reply")
    expect(page.locator(".card .post")).to_have_text(["You moron", "Bye"])
    page.select_option("#sheet", "April")
    expect(page.locator("#problem")).to_contain_text("book.xlsx has no column with a usual name")
    page.select_option("#column", "said")
    expect(page.locator(".card .post")).to_have_text(["Good day"])
    review(page, "next.csv", "said,text\nno,Welcome")  # the choice was for the last file alone
    expect(page.locator(".card .post")).to_have_text(["Welcome"])
    page.select_option(
        "#saved",
        index=page.locator("#saved option")
        .all_inner_texts()
        .index(page.locator("#saved option", has_text="“body”").inner_text()),
    )
    expect(page.locator("#count")).to_have_text("1 of 2 done")


def test_the_page_asks_for_an_encoding_and_whether_there_is_a_header(visit, tmp_path):
    page = visit()
    drop(page, "a.csv", "7,바보 idiot\n8,Hello".encode("cp949"))
    page.select_option("#encoding", label="Korean (EUC-KR)")
    expect(page.locator("#problem")).to_contain_text("a header, or a post? It has '7', '바보 idiot'.")
    check_accessibility(page)
    page.select_option("#layout", label="The first row is a post")
    page.select_option("#column", "Column 2")
    expect(page.locator(".card .post")).to_have_text(["바보 idiot", "Hello"])
    expect_rows(page, 1, 2)
    assert "7,바보 idiot,,true,0.9,바보 *****" in download(page, "w", tmp_path).read_text("utf-8-sig")
    review(page, "b.csv", "You idiot\nGood morning\nSee you soon\n")
    expect_rows(page, 1, 2, 3)
    expect(page.locator("#encoding")).to_be_hidden()


def test_a_tagger_does_not_call_a_post_toxic(visit):
    with serving(before=TAGGER) as server:
        page = visit("/", server)
        page.fill("#text", "Mira left.")
        expect(page.locator("#verdict")).to_have_text("Marked: person.")
        page.fill("#text", "Mira's house fell.")
        expect(page.locator("#marked mark")).to_have_text(["Mira's house", "Mira"])
        expect(page.locator("#marked")).to_have_text("Mira's house fell.")
        shown = page.inner_text("body")
        page.get_by_role("link", name="Review a file").click()
        review(page, "a.txt", "Mira left.\nIt rained.")
        press(page, "Enter")
        expect(page.locator(".card .chips")).to_have_text(["Marked", "Nothing marked"])
        expect(page.locator("[aria-pressed=true]")).to_have_text("Has spans")
        assert not re.search("toxic|flag", shown + page.inner_text("body"), re.IGNORECASE)
        review(page, "b.txt", "Mira's house fell.")
        press(page, "Home", "2")  # a new label for the inner span leaves the outer one
        expect(page.locator(".card mark")).to_have_text(["Mira's house", "Mira"])
        expect(page.locator(".card mark mark .tag")).to_have_attribute("data-note", "place")


def test_a_file_that_cannot_be_read_is_named_and_costs_no_work(visit):
    page = visit()
    review(page, "forum.csv", FORUM)
    press(page, "t")
    problem = page.locator("#problem")
    for name, content, cause in [
        ("rules.pdf", b"%PDF-1.7\n", "is a PDF"),
        ("<img src=x>.csv", b"\x89PNG\r\n\x1a\n", "is a PNG image"),
        ("new.xlsx", b"", "is empty"),
    ]:
        drop(page, name, content)
        expect(problem).to_contain_text(f"{name} {cause}")
    box = problem.bounding_box()
    assert box["y"] + box["height"] <= page.locator("main").bounding_box()["y"]
    check_accessibility(page)
    page.get_by_role("button", name="Close").click()
    expect(problem).to_be_hidden()
    expect(page.locator("#count")).to_have_text("1 of 5 done")


def test_work_done_while_another_file_is_scored_or_in_another_tab_is_kept(visit):
    page, held = visit(), []
    review(page, "forum.csv", FORUM)
    page.route("**/v1/detect", lambda route: held.append(route))
    with page.expect_request("**/v1/detect"):
        drop(page, "second.txt", "Hello")
    press(page, "t", "c")
    expect(page.locator("#count")).to_have_text("2 of 5 done")
    held[0].continue_()
    expect(page.locator("#progress-text")).to_have_text("second.txt is ready.")
    press(page, "t")
    other = page.context.new_page()
    other.goto(page.url)
    expect(other.locator("#count")).to_have_text("3 of 5 done")
    press(other, "c")
    expect(page.locator("#count")).to_have_text("4 of 5 done")
    page.get_by_role("button", name="Open it").click()
    expect(page.locator("#count")).to_have_text("0 of 1 done")
    page.unroute("**/v1/detect")
    review(page, "forum.csv", FORUM)
    expect(page.locator("#count")).to_have_text("4 of 5 done")


def test_a_browser_that_cannot_save_warns_until_everything_is_downloaded(visit, tmp_path):
    page = visit()
    page.evaluate(
        "() => { IDBObjectStore.prototype.put = () => { throw new DOMException('', 'QuotaExceededError'); }; }"
    )
    review(page, "forum.csv", FORUM)
    press(page, "t")
    expect(page.locator("#problem")).to_contain_text("cannot save the review of forum.csv")
    assert warns_on_leaving(page)
    page.context.set_offline(True)
    assert lines(download(page, "d", tmp_path))[1]["label"] == "toxic"
    assert not warns_on_leaving(page)
    press(page, "ArrowRight", "x")
    assert warns_on_leaving(page)


def test_twenty_thousand_posts_are_drawn_a_page_at_a_time(visit, tmp_path):
    page = visit()
    content = "id,text\n" + "".join(f"{number},Post by an idiot 0.{number:05}\n" for number in range(20_000))
    page.set_input_files("#file", {"name": "many.csv", "mimeType": "", "buffer": content.encode()})
    expect(page.locator("#place")).to_have_text("1–25 of 20,000", timeout=300_000)
    press(page, *"c" * 26)
    expect(page.locator("#save-state")).to_have_text("Saved in this browser")
    page.reload()
    expect(page.locator("#count")).to_have_text("26 of 20,000 done")
    expect(card(page, 20_001 - 26)).to_be_focused()
    expect(page.locator(".card")).to_have_count(25)
    assert [line["label"] for line in lines(download(page, "d", tmp_path))] == [None] * 19_974 + ["clean"] * 26


def test_the_command_lines_page_is_accessible(visit, cli, tmp_path):
    (tmp_path / "forum.csv").write_text(FORUM + "76,fay,I want to kill myself.\n")
    assert cli("detect", "--input", tmp_path / "forum.csv", "--output", tmp_path / "review.html").code == 0
    page = visit()
    page.route("**/review.html", lambda route: route.fulfill(path=tmp_path / "review.html"))
    page.goto(page.url.replace("#review", "review.html"))
    expect(page.locator("article", has_text="author: bob")).to_contain_text("Row 4 ")
    expect(page.locator("article", has_text="not flagged").first).to_contain_text("may be telling of self-harm")
    expect(page.locator("article", has_text="may be telling of self-harm")).to_contain_text(["author: fay"])
    check_accessibility(page)


def test_both_kinds_of_report_are_accessible(visit, sample, tmp_path):
    page = visit()
    page.route("**/report.html", lambda route: route.fulfill(path=tmp_path / "report.html"))
    for gold in (read_posts(sample.test)[:10], [("You idiot", 0), ("Hello there", 1), ("Thanks", 0), ("Moron", 1)]):
        sinai_spans.evaluate(gold, report=tmp_path / "report.html")
        page.goto(page.url.replace("#review", "report.html"))
        expect(page.get_by_text("The model ran in")).to_be_visible()
        check_accessibility(page)
