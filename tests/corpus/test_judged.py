import json

import pytest
from corpora import read_judged

from sinai_spans import InputError
from sinai_spans.corpus.reading import read_posts

SPELLINGS = [("1", "0"), ("1.0", "0.0"), ("TRUE", "false"), (" Yes", "no "), ("toxic", "Clean"), ("Toxic", "non-toxic")]


def write(tmp_path, content, name="a.csv"):
    (tmp_path / name).write_text(content if isinstance(content, str) else "\n".join(map(json.dumps, content)))
    return tmp_path / name


@pytest.mark.parametrize(("toxic", "clean"), SPELLINGS)
def test_labels_as_people_write_them(tmp_path, toxic, clean):
    posts = read_judged(write(tmp_path, f"id;Comment;Label\n7;idiot;{toxic}\n8;hello;{clean}\n"))
    assert [(post.text, post.toxic) for post in posts] == [("idiot", True), ("hello", False)]


def test_json_labels_and_a_first_row_without_one(tmp_path, caplog):
    labels = [True, 0, ["threat"], ["clean"], None, []]
    posts = read_judged(write(tmp_path, [{"text": "a"}, *({"text": "a", "label": each} for each in labels)], "a.jsonl"))
    assert [(post.toxic, post.kinds) for post in posts] == [(True, {}), (False, {}), (True, {"threat": 1}), (False, {})]
    assert "left out 3 post(s) with no label" in caplog.text


def test_spans_language_and_kinds(tmp_path):
    content = 'text,label,lang,obscene,threat,spans\nyou ass,1,en,"0,75",,"[4, 5, 6]"\nhallo,0,de,0,0,\n'
    rude, clean = read_judged(write(tmp_path, content))
    assert (rude.language, rude.kinds, rude.raters) == ("en", {"profanity": 0.75}, (((4, 7, "toxic"),),))
    assert (clean.language, clean.kinds, clean.raters) == ("de", {"profanity": 0, "threat": 0}, ())


@pytest.mark.parametrize("share", ["2.5E-01", ".25", '"2,5e-1"'])
def test_a_share_as_a_spreadsheet_writes_it(tmp_path, share):
    assert read_judged(write(tmp_path, f"text,label,threat\na,1,{share}\n"))[0].kinds == {"threat": 0.25}


def test_a_models_spans_are_not_gold_beside_a_persons_labels(tmp_path):
    (post,) = read_judged(write(tmp_path, 'text,toxic,score,spans,label\nass,true,0.9,"[[0, 3]]",1\n'))
    assert post.toxic and not post.raters


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("text,label\na,1\nb,maybe\n", "line 3.*'maybe' is neither toxic nor clean"),
        ("text,label\na,0.7\n", "Round a share"),
        ("text,label\na,-1\n", "'-1' is neither"),
        ("text,label\na,\n", "no posts with a label"),
        ("text,verdict\na,1\n", "--label-column"),
        ("text,label,threat\na,1,2\n", "line 2.*column 'threat': '2' is not"),
    ],
)
def test_bad_labels(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_judged(write(tmp_path, content))


def test_columns_by_name(tmp_path):
    (post,) = read_judged(write(tmp_path, "said,removed\nidiot,yes\n"), "said", "removed")
    assert (post.text, post.toxic) == ("idiot", True)


def test_the_review_pages_first_download(tmp_path):
    lines = [{"id": 2, "text": "fine", "label": []}, {"id": 5, "text": "idiot", "label": [[0, 5, "insult"]]}]
    posts = read_judged(write(tmp_path, lines, "a.jsonl"))
    assert [(post.toxic, post.spans) for post in posts] == [(False, ()), (True, ((0, 5, "insult"),))]


def test_the_review_pages_download(tmp_path):
    decisions = [(None, None), ("toxic", None), ("toxic", [[0, 5, "insult"]]), ("clean", [])]
    lines = [
        {"id": 1, "rater": "x", "text": "idiot", "label": label, "spans": spans, "sinai_review": {"version": 2}}
        for label, spans in decisions
    ]
    path, insult = write(tmp_path, lines, "a.jsonl"), ((0, 5, "insult"),)
    assert [(post.toxic, post.spans) for post in read_judged(path)] == [(True, ()), (True, insult), (False, ())]
    assert [post.spans for post in read_posts(path)] == [insult, ()]
    with pytest.raises(InputError, match="Upgrade"):
        read_judged(write(tmp_path, [lines[0] | {"sinai_review": {"version": 3}}], "a.jsonl"))


def test_training_on_judged_posts_names_what_is_missing(tmp_path):
    with pytest.raises(InputError, match=r"no column of spans.*`adapt`"):
        read_posts(write(tmp_path, "text,label\na,1\n"))
