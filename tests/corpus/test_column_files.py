"""Column files and token records from other tools."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sinai_spans import InputError
from sinai_spans.corpus import conll
from sinai_spans.corpus.reading import read_posts
from sinai_spans.tables.column_file import looks_like_column_file
from sinai_spans.tables.reading import read_texts

TOKENS = ["Ann", "Bo", "Li", "can't", "#", "New\xa0York"]
SPANS = [("Ann", "PER"), ("Bo Li", "PER"), ("New\xa0York", "creative-work")]
SCHEMES = {
    "IOB1": "I-PER B-PER I-PER O O I-creative-work",
    "BIO": "B-PER B-PER I-PER O O B-creative-work",
    "BIOES": "S-PER B-PER E-PER O O S-creative-work",
    "BILOU": "U-PER B-PER L-PER O O U-creative-work",
}
BIO = SCHEMES["BIO"].split()


def read(tmp_path, content, name="train.txt"):
    (tmp_path / name).write_bytes(content.encode())
    return read_posts(tmp_path / name)


def seen(post):
    return [post.text[a:b] for a, b in post.tokens], [(post.text[a:b], label) for a, b, label in post.spans]


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize(
    ("name", "head", "row", "gap"),
    [
        ("a.conll", "", "{1}\t{2}\n", "\t\n"),
        ("a.txt", "\ufeff", "{1} {2}\r\n", "\r\n\r\n"),
        ("a.tsv", "# sent_id = 1\n", "{0}\t{1}\t{2}\t_\n", "\n# a comment\n"),
        ("eng.train", "-DOCSTART- -X- -X- O\n\n", "{1}  NNP _ {2} \n", "\n-DOCSTART- -X- -X- O\n\n"),
    ],
)
def test_every_scheme_and_layout_gives_the_same_posts(tmp_path, scheme, name, head, row, gap):
    cells = zip(range(1, 7), TOKENS, SCHEMES[scheme].split(), strict=True)
    block = "".join(row.format(*each) for each in cells)
    assert list(map(seen, read(tmp_path, head + block + gap + block, name))) == [(TOKENS, SPANS)] * 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a O\nb O\nc\n", "line 3: 'c' is not a token and its tag"),
        ("a O\nb O\nNew York B-LOC\n", "line 3: .* has 3 columns"),
        ("a O\nb B-PER\nc PERSON\n", "line 3: unknown tag 'PERSON'"),
    ],
)
def test_a_bad_row_is_named(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def test_ordinary_lines_and_tables_are_not_taken_for_column_files(tmp_path):
    assert not looks_like_column_file("So do I\nplan for B\n")
    (tmp_path / "a.tsv").write_text("text\tgroup\nhello\tO\nbye\tO\n")
    assert read_texts(tmp_path / "a.tsv", None) == ["hello", "bye"]


def test_an_export_with_labels_reads_back(tmp_path):
    posts = read(tmp_path, "New York\tB-a place\n-\tB-toxic\nAnn\tB-PER\n\nfine\tO\n")
    back = read(tmp_path, conll.render(posts, labels=True))
    assert [(post.text, post.spans) for post in back] == [(post.text, post.spans) for post in posts]


def test_token_records_with_named_tags(tmp_path):
    record = json.dumps({"id": "0", "tokens": TOKENS, "ner_tags": BIO})
    for name, content in {"a.jsonl": f"{record}\n", "a.json": f"[{record}]"}.items():
        assert list(map(seen, read(tmp_path, content, name))) == [(TOKENS, SPANS)]


def test_numbered_tags_take_their_names_from_the_parquet_schema(tmp_path):
    names = sorted(set(BIO))
    features = {"ner_tags": {"feature": {"names": names, "_type": "ClassLabel"}, "_type": "Sequence"}}
    table = pa.table({"tokens": [TOKENS], "ner_tags": [list(map(names.index, BIO))]})
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(table.replace_schema_metadata(metadata), tmp_path / "a.parquet")
    assert list(map(seen, read_posts(tmp_path / "a.parquet"))) == [(TOKENS, SPANS)]


@pytest.mark.parametrize(("tags", "message"), [([0, 1], "tags are numbers"), (["O"], "2 token.* and 1 tag")])
def test_bad_records(tmp_path, tags, message):
    with pytest.raises(InputError, match=f"row 1 .*{message}"):
        read(tmp_path, json.dumps({"tokens": ["a", "b"], "ner_tags": tags}), "a.jsonl")


def test_check_counts_the_labels_and_export_keeps_them(cli, tmp_path):
    (path := tmp_path / "a.conll").write_text("Ann B-PER\nBo B-PER\nRome B-LOC\n")
    assert "labels: PER 2, LOC 1" in cli("corpus", "check", path).out
    plain, labelled = cli("corpus", "export", path), cli("corpus", "export", path, "--labels")
    assert plain == labelled
    assert (labelled.out.split()[3::4], labelled.err) == (["B-PER", "B-PER", "B-LOC"], "")
