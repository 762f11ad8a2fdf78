"""Corpora that could be read in two ways are read in the right one, or refused with the cause."""

import csv
import json
from pathlib import Path

import pytest
from corpora import parse_conll
from hypothesis import given, settings
from hypothesis import strategies as st

import sinai_spans
from sinai_spans import InputError
from sinai_spans.corpus import annotation_tools, conll
from sinai_spans.corpus.reading import read_posts
from sinai_spans.spans import LabelledSpan, Post
from sinai_spans.tables.column_file import sentences
from sinai_spans.text.words import spaced_words

CASES = Path(__file__).parent / "cases"


def marked(path):
    return [[post.text[start:end] for start, end, _ in post.spans] for post in read_posts(path)]


def write(path, content):
    path.write_text(content if isinstance(content, str) else "".join(json.dumps(row) + "\n" for row in content))
    return path


@pytest.mark.parametrize(
    ("name", "texts", "spans"),
    [
        ("apostrophe.csv", ["'@bob is an idiot' she wrote"], [["idiot"]]),
        ("excelq.tsv", ['He said " Mira " 1,000'], [["Mira"]]),
        ("hash_pos.conll", ["Mira left", "#Oslo rocks", "# x"], [["Mira", "left"], ["#Oslo", "rocks"], ["#", "x"]]),
        ("numfirst.conll", ["1 2 3 go", "4 Rome"], [[], ["4", "Rome"]]),
        ("blank_token.conll", ["Mira Holt left Oslo today"], [["Mira Holt", "Oslo"]]),
        ("prodigy_sessions.jsonl", ["Mira left Oslo on Friday."], [["Mira", "Oslo", "Friday"]]),
        ("brat_line_break", None, [["Harbour Light\nTrust"]]),
        ("respelt_mentions.pubtator", None, [["TNF-\u03b1", "colitis", "IL-1\u03b2"]]),
    ],
)
def test_the_right_reading(name, texts, spans):
    assert marked(CASES / name) == spans
    assert texts in (None, [post.text for post in read_posts(CASES / name)])


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("hf_numstr.jsonl", "its tags are numbers"),
        ("hf_two.jsonl", "under 'tags' and under 'labels'"),
        ("webanno.conll", "is WebAnno TSV"),
    ],
)
def test_a_refusal_names_the_cause(name, cause):
    with pytest.raises(InputError, match=cause):
        read_posts(CASES / name)


def test_a_hash_among_tags_in_lower_case_could_be_a_comment(tmp_path):
    with pytest.raises(InputError, match="line 4: it could be a comment"):
        read_posts(write(tmp_path / "a.conll", "Ann noun\nleft verb\n\n# sym\nx noun\n"))


@pytest.mark.parametrize("row", ["\tO", " \tO", " O", "  O"])
def test_a_blank_token_is_left_out(tmp_path, row):
    gap = "\t" if "\t" in row else " "
    (post,) = read_posts(write(tmp_path / "a.conll", f"Ann{gap}B-PER\n{row}\nleft{gap}O\nus{gap}O\n"))
    assert post.text == "Ann left us"


def test_our_own_guard_against_formulas_is_still_not_counted(tmp_path):
    assert marked(write(tmp_path / "a.csv", 'spans,text\n"[5, 6, 7, 8, 9]",\'@bob idiot\n')) == [["idiot"]]
    assert marked(write(tmp_path / "a.csv", "spans,text\n[2],'@你好吗\n[],@bob\n")) == [["你"], []]


def test_a_respelt_mention_gets_a_warning(caplog):
    read_posts(CASES / "respelt_mentions.pubtator")
    assert "line 3: this and 1 more mention(s)" in caplog.text


def test_one_person_is_one_rater_in_all_of_prodigys_datasets(tmp_path):
    def example(session, start):
        spans = [{"start": start, "end": start + 1, "label": "X"}]
        return {"text": "a b c", "answer": "accept", "_input_hash": 1, "_annotator_id": session, "spans": spans}

    path = write(tmp_path / "a.jsonl", [example("per-ann", 0), example("loc-ann", 2), example("org-ann", 4)])
    assert marked(path) == [["a", "b", "c"]]
    path = write(tmp_path / "a.jsonl", [example("ner-ann", 0), example("ner-bo", 0), example("ner-cy", 4)])
    assert marked(path) == [["a"]]


TOKENS = st.lists(st.text("aU.,/#'\"-1", min_size=1, max_size=4), min_size=1, max_size=4)


@settings(max_examples=60)
@given(st.lists(TOKENS, min_size=1, max_size=3))
def test_tokens_come_back_from_conll(corpus):
    posts = [Post(" ".join(each), tokens=tuple(word[1:] for word in spaced_words(each))) for each in corpus]
    back = parse_conll(conll.render(posts))
    assert [[word.text for word in conll.tokens_of(post)] for post in back] == corpus


@settings(max_examples=60)
@given(TOKENS)
def test_tokens_come_back_from_a_spreadsheet(tokens):
    lines = []
    writer = csv.writer(type("File", (), {"write": lines.append}), delimiter="\t")
    writer.writerows([token, "O"] for token in ["a", *tokens])
    (row,) = sentences(lines, "a.tsv")
    assert row.cells["text"].split() == ["a", *tokens]


@given(st.text("a \U0001f600", max_size=12), st.data())
def test_utf16_offsets_are_those_of_the_encoded_text(text, data):
    start, end = sorted(data.draw(st.integers(0, len(text))) for _ in range(2))
    (span,) = annotation_tools.to_utf16((LabelledSpan(start, end),), text)
    assert span[:2] == tuple(len(text[:offset].encode("utf-16-le")) // 2 for offset in (start, end))
    assert annotation_tools.from_utf16((span,), text) == (LabelledSpan(start, end),)


@pytest.mark.parametrize("kept", [slice(None), slice(0, 3), slice(0, 4)])
@pytest.mark.parametrize("options", [{}, {"level": "posts"}, {"label_column": "toxic"}])
def test_a_models_own_output_is_no_gold(tmp_path, lexicon, kept, options):
    with (CASES / "detected.csv").open(newline="") as source, (tmp_path / "a.csv").open("w", newline="") as copy:
        csv.writer(copy).writerows(row[kept] for row in csv.reader(source))
    with pytest.raises(InputError, match="output of `detect`"):
        sinai_spans.evaluate(tmp_path / "a.csv", lexicon, **options)


def test_peoples_own_toxic_and_score_are_gold(tmp_path, lexicon):
    for scores in (("12", "-3"), ("0.9", "0.1")):
        path = write(tmp_path / "a.csv", "text,toxic,score\nYou idiot,true,{}\nHello,false,{}\n".format(*scores))
        assert sinai_spans.evaluate(path, lexicon)["toxic_posts"] == 1


def test_the_output_of_detect_can_still_be_converted_for_people_to_correct(cli):
    assert '"insult"' in cli("corpus", "convert", CASES / "detected.csv", "--format", "doccano").out


def test_no_label_commands_the_terminal(cli):
    path = CASES / "esc.jsonl"
    for command in (["analyze"], ["evaluate", "--by", "g"]):
        reply = cli(*command, path, "--predictions", path)
        assert reply.code == 0 and not set(reply.out + reply.err) & set("\x1b\x07\x9b")
