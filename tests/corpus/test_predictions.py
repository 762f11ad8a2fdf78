import io
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sinai_spans import InputError
from sinai_spans.corpus import predictions
from sinai_spans.corpus.labelled import ParsedPosts, ReadOptions
from sinai_spans.metrics import character_scores
from sinai_spans.spans import LabelledSpan, Post


def submission_lines(found):
    file = io.BytesIO()
    predictions.write_submission(file, found, zipped=False)
    return file.getvalue().decode().splitlines(keepends=True)


def read_submission(path, gold=None):
    return [post.offsets for post in predictions.read_tagged(path, gold and ParsedPosts(gold, []), ReadOptions())]


@given(st.lists(st.frozensets(st.integers(0, 99)), min_size=1, max_size=5))
def test_round_trip_in_any_order(found):
    lines = submission_lines(found)
    assert predictions.parse_lines("".join(lines), "p", len(found)) == found
    assert predictions.parse_lines("".join(reversed(lines)), "p", None) == found


def test_the_submission_zip(tmp_path):
    found = [frozenset({5, 4}), frozenset()]
    predictions.write_predictions(tmp_path / "s.zip", found)
    with zipfile.ZipFile(tmp_path / "s.zip") as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == {"spans-pred.txt": b"0\t[4, 5]\n1\t[]\n"}
    assert read_submission(tmp_path / "s.zip") == found


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("0\t[]\n1\t[np.int64(4)]\n", "line 2: .* not a list"),
        ("0\t[]\n1\t[1, 2\n", "line 2: .* not a list"),
        ("0\t[]\n1\t\n", "line 2: .* not an id"),
        ("id\tspans\n", "line 1: .* not an id"),
        ("0\t[]\n0\t[]\n", "line 2: id 0 appears twice"),
        ("1\t[]\n2\t[]\n", "line 2: id 2 is past the last post"),
        ("0\t[]\n", "no line for id 1"),
        ("", "no line for id 0"),
    ],
)
def test_a_bad_or_missing_line_is_never_an_empty_prediction(content, message):
    with pytest.raises(InputError, match=message):
        predictions.parse_lines(content, "p", 2)


def test_bad_zips(tmp_path):
    with zipfile.ZipFile(tmp_path / "nested.zip", "w") as archive:
        archive.writestr("run/spans-pred.txt", "0\t[]\n")
    (tmp_path / "cut.zip").write_bytes((tmp_path / "nested.zip").read_bytes()[:30])
    with pytest.raises(InputError, match="at its top"):
        read_submission(tmp_path / "nested.zip")
    with pytest.raises(InputError, match="Cannot read the zip"):
        read_submission(tmp_path / "cut.zip")


def test_offsets_past_the_end_warn_and_count_as_wrong(tmp_path, caplog):
    gold = [Post("ox", frozenset({0, 1}))]
    (tmp_path / "p.txt").write_text("0\t[0, 1, 2, 3]\n")
    scores = character_scores(gold, read_submission(tmp_path / "p.txt", gold))
    assert (scores["precision"], scores["recall"]) == (0.5, 1)
    assert "outside their post" in caplog.text


@given(
    st.lists(st.tuples(st.text("ab'=", min_size=1, max_size=3), st.sampled_from([" ", "  ", "\n", ""]), st.booleans()))
)
def test_predictions_follow_their_words_through_other_white_space(words):
    def post(gap):
        text = ""
        spans = []
        for word, own_gap, is_marked in words:
            spans += [LabelledSpan(len(text), len(text) + len(word))] * is_marked
            text += word + (gap or own_gap)
        return Post(text, raters=(tuple(spans),))

    assert predictions.aligned_spans([post(" ")], [post("")], "p") == [post("").spans]
