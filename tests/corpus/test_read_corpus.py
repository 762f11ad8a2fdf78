"""`read_corpus`: every source gives a corpus, which can be split, relabelled, written and handed to Flair."""

import json

import pytest

import sinai_spans
from sinai_spans import InputError, read_corpus
from sinai_spans.families.loading import read_config
from sinai_spans.quiet_flair import Sentence, flair

PAIRS = [(["Ada", "Byron", "wrote"], ["B-PER", "I-PER", "O"]), (["Rome", "fell"], ["B-LOC", "O"])]
SPANS = [((0, 9, "PER"),), ((0, 4, "LOC"),)]
COLUMNS = (
    "-DOCSTART- X O\n\nAda PROPN B-PER\nByron PROPN I-PER\nwrote VERB O\n\nShe PRON O\nleft VERB O\n\n"
    "-DOCSTART- X O\n\nRome PROPN B-LOC\nfell VERB O\n"
)


def spans(corpus):
    return [post.spans for post in corpus]


def documents(count):
    return read_corpus(
        {"text": f"Gout {number} {part}", "spans": [[0, 4, "Disease"]], "document": f"PMID{number}"}
        for number in range(count)
        for part in "ab"
    )


def flair_dataset(path, columns, **options):
    return flair.datasets.ColumnDataset(path, columns, **options)


def test_lists_frames_and_datasets_give_the_same_posts():
    pandas, datasets = pytest.importorskip("pandas"), pytest.importorskip("datasets")
    columns = {"tokens": [tokens for tokens, _ in PAIRS], "ner_tags": [tags for _, tags in PAIRS]}
    names = datasets.Sequence(datasets.ClassLabel(names=["O", "B-PER", "I-PER", "B-LOC"]))
    numbered = datasets.Dataset.from_dict(columns | {"ner_tags": [[1, 2, 0], [3, 0]]}).cast_column("ner_tags", names)
    corpus = read_corpus(PAIRS)
    assert (spans(corpus), corpus[0].text, corpus.labels) == (SPANS, "Ada Byron wrote", ("LOC", "PER"))
    for source in (columns, pandas.DataFrame(columns), numbered, corpus, list(corpus)):
        assert read_corpus(source) == corpus
    assert repr(corpus[1:]) == "<Corpus of 1 posts with 1 spans: LOC>"
    with pytest.raises(InputError, match="holds the splits 'train'"):
        read_corpus(datasets.DatasetDict(train=numbered))


@pytest.mark.parametrize("options", [{}, {"in_memory": False}, {"document_separator_token": "-DOCSTART-"}])
def test_flairs_dataset_is_the_file_that_it_read(tmp_path, options):
    (path := tmp_path / "a.conll").write_text(COLUMNS)
    dataset = flair_dataset(path, {0: "text", 1: "pos", 2: "ner"}, **options)
    ours = read_corpus(path)
    assert read_corpus(dataset) == ours
    assert [post.neighbours for post in read_corpus(dataset)] == [post.neighbours for post in ours]
    assert read_corpus(dataset, label_column="pos") == read_corpus(path, tag_column=2)


def test_a_label_type_is_asked_for_and_flairs_own_predictions_are_not_gold():
    sentence = Sentence("Ada  left Rome.")
    sentence[0:1].add_label("ner", "PER")
    sentence[2:3].add_label("predicted", "LOC")
    assert spans(read_corpus(sentence)) == [((0, 3, "PER"),)]
    sentence[0:2].add_label("np", "NP")
    with pytest.raises(InputError, match="label types 'ner', 'np'"):
        read_corpus([sentence])
    with pytest.raises(InputError, match="label type 'chunk'"):
        read_corpus([sentence], label_column="chunk")
    with pytest.raises(InputError, match="several splits"):
        read_corpus(flair.data.Corpus([sentence], sample_missing_splits=False))


def test_flairs_sentences_have_our_offsets_and_documents():
    text = "\u2764\ufe0f Ada's\n Bank of Rome."
    corpus = read_corpus([(text, [[3, 6, "PER"], [10, 22, "ORG"], [18, 22, "LOC"]])])
    (sentence,) = corpus.to_flair()
    assert {(span.start_position, span.end_position, span.tag) for span in sentence.get_spans("ner")} == {
        *corpus[0].spans
    }
    assert sentence.text == text.replace("\n", " ")
    sentences = documents(2).to_flair()
    assert [sentence.next_sentence() for sentence in sentences] == [sentences[1], None, sentences[3], None]
    assert [post.document for post in read_corpus(sentences)] == ["PMID0", "PMID0", "PMID1", "PMID1"]


def test_a_split_keeps_documents_whole_and_follows_its_seed():
    corpus = documents(20)
    train, dev = corpus.split(0.1, seed=1)
    assert (len(train), len(dev)) == (36, 4)
    assert not set(train.column("document")) & set(dev.column("document"))
    assert corpus.split(0.1, seed=1)[1] == dev != corpus.split(0.1, seed=2)[1]
    assert [list(map(len, documents(2).split(share))) for share in (0.01, 0.99)] == [[2, 2], [2, 2]]
    for source, share, message in [(corpus, 10, "between 0 and 1"), (documents(1), 0.5, "single post or document")]:
        with pytest.raises(InputError, match=message):
            source.split(share)


def test_labels_are_renamed_or_dropped(caplog):
    corpus = read_corpus(PAIRS, label_map={"PER": "person", "LOC": "O", "ORG": "group"})
    assert (spans(corpus), corpus[1].offsets) == ([((0, 9, "person"),), ()], frozenset())
    assert "names 'ORG'" in caplog.text


@pytest.mark.parametrize(
    ("name", "form"), [("a.conll", None), ("a.jsonl", None), ("a.json", None), ("a.jsonl", "tokens"), ("a.csv", None)]
)
def test_a_written_corpus_keeps_its_documents_and_labels(tmp_path, name, form):
    corpus = documents(2)
    corpus.write(tmp_path / name, form)
    back = read_corpus(tmp_path / name)
    assert [(post.text, post.document) for post in back] == [(post.text, post.document) for post in corpus]
    assert spans(back) == spans(corpus) or name == "a.csv"
    with pytest.raises(InputError, match="also an input"):
        back.write(tmp_path / name)


def test_flair_reads_an_export_with_documents_as_the_docs_say(tmp_path):
    documents(2).write(tmp_path / "a.conll")
    dataset = flair_dataset(tmp_path / "a.conll", {0: "text", 3: "ner"}, column_delimiter="\t", comment_symbol="# ")
    assert [(post.spans, post.document) for post in read_corpus(dataset)] == [
        (post.spans, post.document) for post in documents(2)
    ]


def test_the_commands_keep_and_rename_labels(cli, tmp_path):
    (path := tmp_path / "a.conll").write_text(COLUMNS)
    assert "Ada\t0\t3\tB-PER" in cli("corpus", "export", path).out
    reply = cli("corpus", "convert", path, "--format", "tokens", "--label-map", "PER=person")
    first = {"tokens": ["Ada", "Byron", "wrote"], "ner_tags": ["B-person", "I-person", "O"], "document": "1"}
    assert json.loads(reply.out.splitlines()[0]) == first


def test_training_renames_labels_and_holds_out_a_tenth(cli, sample, tmp_path):
    documents(10).write(tmp_path / "a.jsonl")
    settings = [f"--set={item}" for item in sample.overrides("sinai-glove")]
    command = ["train", "sinai-glove", "--train", tmp_path / "a.jsonl", "--output", tmp_path / "run", *settings]
    assert cli(*command, "--cache", sample.cache, "--label-map", "Disease=Illness").code == 0
    config = read_config(tmp_path / "run")
    assert (config.settings.labels, config.train[0].posts, config.dev.posts) == (("Illness",), 18, 2)
    assert "a different run" in cli(*command, "--resume", "--label-map", "Disease=Ailment").err


def test_a_corpus_trains_the_model_that_its_file_does(sample, lexicon, tmp_path):
    sinai_spans.train("lexicon", train=read_corpus(sample.train_file), dev=read_corpus(sample.trial), output=tmp_path)
    assert read_config(tmp_path).train == read_config(lexicon).train


def test_verdicts_are_read_but_never_made_up():
    both = [{"text": "You idiot", "spans": [], "label": 1}, {"text": "Hello", "spans": [], "label": 0}]
    assert [post.toxic for post in read_corpus(both, level="posts")] == [True, False]
    with pytest.raises(InputError, match="level='posts'"):
        sinai_spans.evaluate(read_corpus(both), level="posts")
    with pytest.raises(InputError, match="have no spans"):
        sinai_spans.evaluate(read_corpus(both, level="posts"), level="spans")


@pytest.mark.parametrize("source", [None, 7, object(), [7], {"text": "One post", "label": 1}, [], b"text"])
def test_anything_else_is_refused(source):
    with pytest.raises(InputError):
        read_corpus(source)
