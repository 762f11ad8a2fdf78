"""The field's corpora, from small invented files."""

import json
import shutil
from pathlib import Path

import pytest
from corpora import read_judged

from sinai_spans import InputError, read_corpus
from sinai_spans.corpus.conll import SeveralTagColumns
from sinai_spans.corpus.labelled import ReadOptions
from sinai_spans.corpus.reading import read_posts

CASES = Path(__file__).parent / "cases"


def marked(path, **options):
    posts = read_posts(path, ReadOptions(**options))
    return [(post.text, [f"{post.text[start:end]}/{label}" for start, end, label in post.spans]) for post in posts]


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        text = content if isinstance(content, str) else "".join(json.dumps(record) + "\n" for record in content)
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("name", "expected"),
    {
        "treebank.conllu": [("Ana va al Perú.", ["Ana/PER", "Perú/LOC"])],
        "bare_tags.tsv": [("Mira Holt left Oslo", ["Mira Holt/PERSON", "Oslo/LOCATION"])],
        "parts_of_speech.tsv": [("Big red buses stop", ["Big/ADJ", "red/ADJ", "buses/NOUN", "stop/VERB"])],
        "odd_numbers.conll": [("Mira left", ["Mira/PER"]), ("She flew home", [])],
        "comment.conll": [("Mira left", ["Mira/PER"]), ("Oslo", ["Oslo/LOC"])],
        "abstracts.pubtator": [("Gout in rowers. Two had asthma.", ["Gout/Disease", "asthma/Disease"])],
        "prodigy.jsonl": [("Mira left Oslo.", ["Mira/PER"]), ("Nobody came.", [])],
        "nested.jsonl": [("The mayor of Oslo spoke.", ["The mayor of Oslo/PER", "Oslo/LOC"])],
        "padded_span.jsonl": [("We met Mira there.", ["Mira/PER"])],
    }.items(),
)
def test_a_corpus_is_read_as_it_is_and_as_windows_saves_it(write, name, expected):
    assert marked(CASES / name) == expected
    from_windows = "\ufeff" + (CASES / name).read_text(encoding="utf-8").replace("\n", "\r\n")
    assert marked(write(name, from_windows)) == expected
    assert marked(write("corpus.txt", from_windows)) == expected


def test_several_columns_of_tags_are_named_and_never_guessed_at(cli):
    path = CASES / "two_levels.tsv"
    with pytest.raises(SeveralTagColumns, match=r"--tag-column.*column 3 .*B-ORG.*column 4 .*B-LOC") as error:
        read_posts(path)
    assert error.value.columns == [3, 4]
    assert marked(path, tag_column=3)[0][1] == ["Uni Bremen/ORG", "Jana/PER"]
    assert marked(path, tag_column=4)[0][1] == ["Bremen/LOC"]
    assert "labels: ORG 1, PER 1" in cli("corpus", "check", path, "--tag-column", "3").out
    with pytest.raises(InputError, match="counted from 1"):
        marked(path, tag_column=-1)
    for column in (2, 5):
        with pytest.raises(InputError, match=f"no tags in column {column}"):
            marked(path, tag_column=column)


def test_a_column_whose_first_tag_comes_late_still_counts(write):
    with pytest.raises(SeveralTagColumns):
        read_posts(write("a.conll", "Ann B-PER _\n\n" * 600 + "Rome O B-LOC\n"))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("Ann NNP B-PER 0.9\nleft VBD O 0.8\n", [("Ann left", ["Ann/PER"])]),
        ("Ann NNP PERSON\nleft VBD O\n", [("Ann left", ["Ann/PERSON"])]),
        ("word\ttag\nAnn\tPERSON\nleft\tO\n", [("Ann left", ["Ann/PERSON"])]),
        ("Write O\na@b.no E-MAIL\n", [("Write a@b.no", ["a@b.no/E-MAIL"])]),
        ("1-1 Ann B-PER\n1-2 left O\n\n2-1 Go O\n", [("Ann left", ["Ann/PER"]), ("Go", [])]),
        ("s7 41 Ann B-PER\ns7 42 left O\n", [("Ann left", ["Ann/PER"])]),
        ("#N/A Ann B-PER\n2 Lee I-PER\n3a left O\n4 too O\n", [("Ann Lee left too", ["Ann Lee/PER"])]),
        ("# note\nAnn\tPERSON\nLee PERSON\nleft\tO\n", [("Ann Lee left", ["Ann Lee/PERSON"])]),
        ("1 CARD O\n2 CARD B-N\ngo V O\n", [("1 2 go", ["2/N"])]),
        ("\uff11 Ann B-PER\n2 ha O\n3 ha O\n", [("Ann ha ha", ["Ann/PER"])]),
        ("1990 CD B-DATE\n2000 CD B-DATE\n", [("1990 2000", ["1990/DATE", "2000/DATE"])]),
        ("# note\n# O\n1 O\n\n#tag B-X\n", [("# 1", []), ("#tag", ["#tag/X"])]),
        ("1-2 don't _\n1 do AUX\n2 n't PART\n", [("don't", ["do/AUX", "n't/PART"])]),
    ],
)
def test_layouts_of_column_files(write, content, expected):
    assert marked(write("a.conll", content)) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Ann\nleft\n", "no column of tags"),
        ("1\tAnn\n2\tleft\n", "no column of tags"),
        ("Ann\tPERSON\nNew York\nleft\tO\n", "line 2: 'New York' is not a token and its tag"),
        ("Ann ann PROPN\nleft leave VERB\n", "several columns"),
        ("Ann (PERSON*\nLee *)\nleft *\n", r"line 1: unknown tag '\(PERSON\*'"),
    ],
)
def test_a_column_file_whose_tags_are_in_doubt_is_refused(write, content, message):
    with pytest.raises(InputError, match=message):
        read_posts(write("a.conll", content))


def test_a_corpus_keeps_its_documents_comments_and_other_columns(write):
    content = "-DOCSTART- -X- O\n\n# genre = news\nAnn NNP B-PER\n\nGo VB O\n\n-DOCSTART- -X- O\n\nBo NNP B-PER\n"
    corpus = read_corpus(write("a.conll", content))
    assert [post.document for post in corpus.posts] == corpus.column("document") == ["1", "1", "2"]
    assert corpus.column("genre") == ["news", "", ""]
    assert corpus.unread == ["column 2", "genre", "document"]
    assert corpus.rows[0].token_lines[0].cells == ["Ann", "NNP", "B-PER"]


def treebank(*rows, xpos="_"):
    return "".join(f"{id_}\t{form}\t_\t{upos}\t{xpos}\t_\t_\t_\t_\t{misc}\n" for id_, form, upos, misc in rows)


@pytest.mark.parametrize("key", ["NER", "NE", "name", "Label"])
def test_conllu_without_its_text_and_with_an_empty_node(write, key):
    rows = [
        ("1", "Vive", "VERB", "_"),
        ("1.1", "ella", "PRON", "_"),
        ("2-3", "del", "_", f"{key}=B-LOC"),
        ("2", "de", "ADP", "_"),
        ("3", "el", "DET", "_"),
        ("4", "Río Sur", "PROPN", f"SpaceAfter=No|{key}=I-LOC"),
        ("5", "!", "PUNCT", "_"),
    ]
    path = write("a.conllu", "# newdoc id = d1\n" + treebank(*rows))
    (post,) = read_posts(path)
    assert marked(path) == [("Vive del Río Sur!", ["del Río Sur/LOC"])]
    assert ([post.text[start:end] for start, end in post.tokens], post.document) == (
        ["Vive", "del", "Río Sur", "!"],
        "d1",
    )
    assert marked(path, tag_column=4)[0][1] == ["Vive/VERB", "del/ADP", "del/DET", "Río Sur/PROPN", "!/PUNCT"]


def test_a_treebank_without_entities_gives_its_parts_of_speech(write):
    rows = [("1", "Big", "ADJ", "_"), ("2", "red", "ADJ", "SpaceAfter=No")]
    assert marked(write("a.conllu", treebank(*rows))) == [("Big red", ["Big/ADJ", "red/ADJ"])]
    with pytest.raises(InputError, match=r"column 4 .*ADJ.* column 5 .*JJ"):
        read_posts(write("a.conllu", treebank(*rows, xpos="JJ")))


@pytest.mark.parametrize("name", ["", "one.ann", "one.txt"])
def test_brat_keeps_nested_spans_and_each_piece(name):
    (post,) = marked(CASES / "brat" / name)
    assert post[1] == ["The mayor of Oslo/PER", "Oslo/LOC", "left/BODY", "arms/BODY"]


def test_brat_after_its_text_was_changed(tmp_path):
    folder = shutil.copytree(CASES / "brat", tmp_path / "brat")
    text = (folder / "one.txt").read_text()
    (folder / "one.txt").write_bytes(text.replace("\n", "\r\n").encode())
    assert marked(folder) == marked(CASES / "brat")
    (folder / "one.txt").write_text("So. " + text)
    with pytest.raises(InputError, match=r"one\.ann, line 1: .* not 'The mayor of Oslo'"):
        read_posts(folder)
    (folder / "one.txt").unlink()
    with pytest.raises(InputError, match=r"one\.txt is missing"):
        read_posts(folder)


def test_pubtator_passes_over_relations_and_checks_its_offsets(write):
    content = "7|t|Gout.\n7|a|No | fever.\n7\t11\t16\tfever\tSign\n7\tCID\tD1\tD2\n\n8|t|Rest.\n"
    assert marked(write("a.txt", content)) == [("Gout. No | fever.", ["fever/Sign"]), ("Rest.", [])]
    assert marked(write("a.txt", content.replace("\n", " \n"))) == marked(write("b.txt", content))
    with pytest.raises(InputError, match=r"line 3: .* not 'fever'"):
        read_posts(write("a.txt", content.replace("11\t16", "5\t10")))


def test_docbin_as_spacy_writes_it(tmp_path):
    spacy = pytest.importorskip("spacy", reason="the spacy extra is not installed")
    from spacy.tokens import DocBin, Span

    nlp = spacy.blank("xx")
    nested = nlp("\U0001f600 The mayor  of Oslo")
    nested.ents = [Span(nested, 5, 6, "LOC")]
    nested.spans["sc"] = [Span(nested, 1, 6, "PER"), Span(nested, 5, 6, "LOC")]
    clean = nlp("Rain.")
    clean.ents = []
    DocBin(docs=[nested, clean]).to_disk(path := tmp_path / "a.spacy")
    expected = [(nested.text, ["The mayor  of Oslo/PER", "Oslo/LOC"]), ("Rain.", [])]
    assert marked(path) == marked(tmp_path) == expected
    assert read_posts(path)[0].tokens == ((0, 1), (2, 5), (6, 11), (13, 15), (16, 20))
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match="damaged"):
        read_posts(path)
    DocBin(docs=[nlp("Rain.")]).to_disk(path)
    with pytest.raises(InputError, match="no entities"):
        read_posts(path)


def test_prodigys_annotators_are_raters_and_a_rejected_span_is_no_gold(write):
    ann = {"start": 0, "end": 3, "label": "PER"}
    rome = {"start": 4, "end": 8, "label": "LOC"}
    tokens = [{"text": "Ann", "start": 0, "end": 3}, {"text": "Rome", "start": 4, "end": 8}]
    example = {"text": "Ann Rome", "tokens": tokens, "answer": "accept", "_input_hash": 1}
    said = [("a", [ann]), ("a", [rome]), ("b", [ann, rome | {"answer": "reject"}]), ("c", [ann])]
    (post,) = read_posts(write("a.jsonl", [example | {"_annotator_id": who, "spans": spans} for who, spans in said]))
    assert (list(map(len, post.raters)), post.spans, post.tokens) == ([2, 1, 1], ((0, 3, "PER"),), ((0, 3), (4, 8)))


def test_prodigys_answers_about_whole_posts(write):
    answers = ["accept", "reject", "ignore"]
    path = write("a.jsonl", [{"text": each, "label": "TOXIC", "answer": each, "_task_hash": 1} for each in answers])
    assert [(post.text, post.toxic) for post in read_judged(path)] == [("accept", True), ("reject", False)]


def test_label_studios_choices_are_verdicts():
    path = CASES / "label_studio_choices.json"
    corpus = read_corpus(path)
    assert (corpus.is_judged, [post.toxic for post in corpus.posts]) == (True, [True, False, True])
    with pytest.raises(InputError, match="marks no spans, but has choices under 'verdict'"):
        read_posts(path)


def task(*annotations):
    def results(choices):
        return [{"from_name": name, "type": "choices", "value": {"choices": [one]}} for name, one in choices.items()]

    return {"data": {"text": "Hm."}, "annotations": [{"result": results(choices)} for choices in annotations]}


def test_label_studios_raters_vote_and_other_choices_are_no_verdicts(write):
    toxic = {"topic": "Sport", "v": "Toxic"}
    clean = {"topic": "Sport", "v": "Not toxic"}
    path = write("a.jsonl", [task(toxic, clean, clean), task(toxic, toxic, clean), task({"topic": "Art"})])
    assert [post.toxic for post in read_judged(path)] == [False, True]
    path = write("a.jsonl", [task({"ironic": "Yes", "remove": "No"})])
    with pytest.raises(InputError, match=r"'ironic', 'remove'.*--label-column"):
        read_judged(path)
    assert [post.toxic for post in read_judged(path, label_column="remove")] == [False]


def test_label_studios_choices_in_a_short_export(write):
    rows = "Annotation ID,Annotator,ID,text,verdict\n1,1,1,Idiot.,Toxic\n2,2,1,Idiot.,Toxic\n3,1,2,Hello.,Clean\n"
    corpus = read_corpus(write("a.csv", rows))
    assert (corpus.is_judged, [post.toxic for post in corpus.posts]) == (True, [True, False])


def test_a_column_of_notes_named_annotations_is_not_label_studios(write):
    posts = read_judged(write("a.csv", "text,label,annotations\nIdiot.,1,asked twice\nHello.,0,\n"))
    assert [post.toxic for post in posts] == [True, False]


def test_an_uploaded_files_path_is_not_taken_for_its_text():
    with pytest.raises(InputError, match="the export lacks the task's text"):
        read_corpus(CASES / "label_studio_upload.json")


def test_shares_as_exponents():
    assert [post.kinds["threat"] for post in read_judged(CASES / "shares_as_exponents.csv")] == [0, 1, 0]


def test_two_labels_on_the_same_words_are_both_gold(write):
    path = write("a.jsonl", [{"text": "Oslo", "label": [[0, 4, "LOC"], [0, 4, "ORG"]]}])
    assert marked(path) == [("Oslo", ["Oslo/LOC", "Oslo/ORG"])]


def test_check_counts_documents_and_overlaps(cli):
    shown = cli("corpus", "check", CASES / "brat").out
    assert "documents: 1" in shown and "spans: 4" in shown and "overlapping another: 1" in shown


def test_brats_relations_and_notes_are_passed_over_and_each_file_is_a_document(tmp_path, caplog):
    (tmp_path / "train").mkdir()
    (tmp_path / "train/a.txt").write_text("\U0001f600 Mira left", encoding="utf-8")
    (tmp_path / "train/a.ann").write_text("T1\tPER 2 6\tMira\nR1\tIn Arg1:T1 Arg2:T1\t\n#1\tNotes T1\tok\nA1\tNeg T1\n")
    (tmp_path / "unseen.txt").write_text("Oslo")
    (post,) = read_posts(tmp_path)
    assert (post.document, post.spans) == ("train/a", ((2, 6, "PER"),))
    assert "left out 1 text(s) with no .ann file" in caplog.text
    (tmp_path / "train/a.ann").write_text("T1\tPER 2 60\n")
    with pytest.raises(InputError, match=r"a\.ann, line 1: at these offsets the text has 'Mira left'"):
        read_posts(tmp_path)


def test_a_pubtator_mention_under_another_articles_title_is_refused(write):
    with pytest.raises(InputError, match="line 2: this line of article '8' stands under the title of '7'"):
        read_posts(write("a.txt", "7|t|Gout.\n8\t0\t4\tGout\tDisease\n"))


def test_one_odd_answer_does_not_make_prodigys_rejected_spans_gold(write):
    spans = [{"start": 0, "end": 3, "label": "PER"}]
    examples = [{"text": text, "spans": spans, "answer": text} for text in ("accept", "reject", "later")]
    assert marked(write("a.jsonl", examples)) == [("accept", ["acc/PER"])]


def test_a_treebank_that_numbers_its_entities_is_refused(write):
    with pytest.raises(InputError, match="numbers its entities, as in 'PER_1'"):
        read_posts(write("a.conllu", treebank(("1", "Ana", "PROPN", "NE=PER_1"), ("2", "ran", "VERB", "_"))))


def test_the_stated_text_of_a_treebank_gives_the_spaces_between_its_words(write):
    rows = treebank(("1", "Hi", "INTJ", "_"), ("2", "Ana", "PROPN", "NER=B-PER"), ("3", "!", "PUNCT", "_"))
    assert marked(write("a.conllu", f"# text = Hi  Ana!\n{rows}")) == [("Hi  Ana!", ["Ana/PER"])]
    assert marked(write("a.conllu", f"# text = Hi Ana! And more.\n{rows}")) == [("Hi Ana !", ["Ana/PER"])]


def test_a_post_is_toxic_where_exactly_half_of_its_raters_say_so(write):
    path = write("a.jsonl", [task({"v": "Hate"}, {"v": "Not hate"}), task({"v": "Not hate"})])
    assert [post.toxic for post in read_judged(path)] == [True, False]
    lines = [{"id": 1, "text": "idiot", "label": spans} for spans in ([[0, 5, "X"]], [])]
    assert [post.toxic for post in read_judged(write("a.jsonl", lines))] == [True]
    assert [post.toxic for post in read_judged(write("a.jsonl", [*lines, lines[1]]))] == [False]
