"""Reading raters, the gold rule, and what is held out."""

import hashlib
from collections import defaultdict

import pytest

from sinai_spans import InputError
from sinai_spans.corpus import task as fetch
from sinai_spans.corpus import task as held_out
from sinai_spans.corpus.reading import read_posts
from sinai_spans.corpus.spans import read_rater_folder
from sinai_spans.spans import LabelledSpan, Post, rated_post
from sinai_spans.text.words import fold

FILES = {
    "comments.csv": 'comment_id,comment_text\n1,"You\nidiot, you fool"\n2,NA\n3,Good day\n',
    "annotations.csv": "annotation,comment_id,worker\n10,1,a\n11,1,b\n12,1,c\n13,1,d\n14,2,a\n15,3,a\n",
    "spans.csv": "annotation,type,start,end\n10,Insult,4,9\n10,,15,19\n11,Insu,4,9\n12,Insult,0,9\n14,Threat,0,80\n",
}


def write_raters(folder, **changed):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in FILES.items():
        (folder / name).write_text(content + changed.get(name.removesuffix(".csv"), ""))
    return folder


def test_only_marking_raters_count_unless_posts_may_be_clean(tmp_path):
    assert read_rater_folder(write_raters(tmp_path)) == {
        "1": Post(
            "You\nidiot, you fool",
            frozenset(range(4, 9)),
            (((4, 9, "insult"), (15, 19, "toxic")), ((4, 9, "insult"),), ((0, 9, "insult"),)),
        ),
        "2": Post("NA", frozenset({0, 1}), (((0, 2, "threat"),),)),
    }
    posts = read_rater_folder(tmp_path, clean_posts=True)
    assert (len(posts["1"].raters), posts["3"].raters) == (4, ((),))


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"comments": "1,Again\n"}, r"comments.csv, row 5.*'1' appears twice"),
        ({"annotations": "16,9,a\n"}, r"annotations.csv, row 8.*no comment '9'"),
        ({"spans": "99,Insult,0,1\n"}, r"spans.csv, row 7.*no annotation '99'"),
        ({"spans": "10,Insult,zero,1\n"}, "whole numbers, not 'zero'"),
    ],
)
def test_bad_rater_files(tmp_path, changed, message):
    with pytest.raises(InputError, match=message):
        read_rater_folder(write_raters(tmp_path, **changed))


def test_the_gold_rule_needs_half_of_the_raters_to_match_exactly():
    def gold(*raters):
        return rated_post("abcdef", [tuple(LabelledSpan(*span) for span in spans) for spans in raters]).offsets

    assert gold([(0, 2)], [(1, 4)]) == {0, 1, 2, 3}
    assert gold([(0, 2)], [(0, 3)], [(0, 4)]) == set()
    assert gold([(0, 2), (0, 2)], [], []) == set()


def test_a_csv_with_a_rater_column(tmp_path):
    rows = "Rater;text;spans\nann;an ox;[3, 4]\nann;hello;[]\nbo;an ox;[3, 4]\ncy;an ox;[0, 1]\n"
    (path := tmp_path / "own.csv").write_text(rows)
    assert read_posts(path) == [
        Post("an ox", frozenset({3, 4}), ((LabelledSpan(3, 5),), (LabelledSpan(3, 5),), (LabelledSpan(0, 2),))),
        Post("hello", frozenset(), ((),)),
    ]
    path.write_text(rows + "bo;an ox;[]\n")
    with pytest.raises(InputError, match=r"row 6.*rater 'bo' has other spans"):
        read_posts(path)


def test_fetch_gets_the_rater_files_and_makes_the_dev_set(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(fetch, "TASK_FILES", {})
    monkeypatch.setattr(fetch, "RATER_HASHES", {n: hashlib.sha256(c.encode()).hexdigest() for n, c in FILES.items()})
    monkeypatch.setattr(held_out, "listed", lambda _: ("1",))
    arguments = "corpus", "fetch", "--source", tmp_path / "upstream", "--output", tmp_path / "corpus"
    lacking = cli(*arguments)
    assert (lacking.code, "lacks the rater file comments.csv" in lacking.err) == (0, True)
    write_raters(tmp_path / "upstream/data")
    assert cli(*arguments).code == cli(*arguments).code == 0
    assert read_posts(tmp_path / "corpus/raters_dev.csv") == [Post("You\nidiot, you fool", frozenset(range(4, 9)))]
    (tmp_path / "corpus/raters_dev.csv").write_text("mine")
    assert "Move it away" in cli(*arguments).err


def test_the_rule_gives_the_tasks_gold(shared, task):
    golds = defaultdict(set)
    for post in read_rater_folder(shared / "data/raters").values():
        golds[post.text].add(post.offsets)
    trial = read_posts(task / "tsd_trial.csv")
    assert sum(post.offsets in golds[post.text] for post in trial) >= 0.98 * len(trial)


def test_the_dev_set_is_fixed_and_the_test_set_is_known(shared, task, tmp_path):
    held_out.write_dev(shared / "data/raters", tmp_path / "dev.csv")
    dev, test = read_posts(tmp_path / "dev.csv"), read_posts(task / "tsd_test.csv")
    assert hashlib.sha256((tmp_path / "dev.csv").read_bytes()).hexdigest()[:16] == "024b02b1e48603c0"
    trial, train = (read_posts(task / f"tsd_{name}.csv") for name in ("trial", "train"))
    contest = {fold(post.text) for post in trial + train}
    assert (len(dev), sum(fold(post.text) not in contest for post in dev)) == (932, 659)
    disguised = [Post(f" {post.text.lower().replace(' ', '  ')}\n") for post in test + dev]
    assert held_out.without_held_out([*disguised, Post("A new post")], dev, "posts") == [Post("A new post")]
