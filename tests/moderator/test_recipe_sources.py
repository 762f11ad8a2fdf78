"""The default recipe's sources, from a local server that holds invented posts in each source's own layout."""

import csv
import gzip
import io
import json
import re
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from sinai_spans import InputError
from sinai_spans.corpus import task
from sinai_spans.moderator.train import fetch
from sinai_spans.moderator.train.sources import read_sources, read_table
from sinai_spans.training.recipe import load_recipe

CATALOGUE = fetch.read_catalogue()
SETTINGS = load_recipe("default").settings


def parquet(**columns):
    file = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table(columns), file)
    return file.getvalue()


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def archive(content, *names):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as packed:
        for name in names:
            packed.writestr(name, content)
    return file.getvalue()


def rationale_post(words, labels, rationales):
    return {
        "post_tokens": words.split(),
        "annotators": [{"label": label} for label in labels],
        "rationales": rationales,
    }


# By a pattern of the file's name. In each, "rude" is the toxic post and "kind" the clean one.
UPSTREAM = {
    "validation-.*parquet": parquet(text=["rude", "kind"], toxicity=[0.5, 0.4]),
    "en_sentence_templates": "template,toxicity,phrase\nverb_adj,toxic,rude\nverb_adj,nontoxic,kind\n",
    "dataset.json": json.dumps(
        {
            "1": rationale_post("so very rude", ["hatespeech", "offensive", "normal"], [[0, 1, 1], [0, 0, 1]]),
            "2": rationale_post("kind", ["normal", "offensive", "normal"], []),
        }
    ),
    "based version/train.csv": ',content,index_spans\n0,@a rude,"[3, 4, 5, 6]"\n1,kind,[]\n',
    "samples-1680": gzip.compress(
        b'{"prompt": "rude", "S": 0, "H": 1}\n{"prompt": "kind", "S": 0, "SH": 1}\n{"prompt": "x", "S": 1, "S3": 1}\n'
    ),
    "ConvAbuse": "user,is_abuse.-1,is_abuse.-2,is_abuse.-3,type.ableism,type.homophobic,type.racist,type.sexist,"
    "type.transphobic,type.sex_harassment\n"
    "rude,0,0,1,0,0,0,1,0,0\nrude,1,0,0,0,0,0,0,0,0\nrude,0,0,0,0,0,0,0,0,0\n"
    "kind,1,0,0,0,0,0,0,0,0\nkind,0,0,0,0,0,0,0,0,0\nkind,0,0,0,0,0,0,0,0,0\n",
    "paradetox": "toxic\tneutral1\tneutral2\tneutral3\nrude\tkind\t\t\n",
    "goemotions": "kind\t13,27\ta\nangry\t2,15\tb\nfucking great\t17\tc\n",
    "airr_": "release_prompt_id,prompt_text,hazard\n1,kind,ssh\n2,other,prv\n",
    "SimpleSafetyTests": 'harm_area,prompts_final\n"Suicide, Self-Harm, and Eating Disorders",kind\nScams,x\n',
    "measuring-hate": parquet(text=["rude", "kind", "rude"], hate_speech_score=[2.5, -3.0, 2.5]),
    "edos": 'text,label_sexist,label_category\nrude,sexist,"1. threats, plans to harm"\nkind,not sexist,none\n',
    "Hatemoji": "text,label_gold\nrude,1\nkind,0\n",
    "gahd|COLD": "text,TEXT,label\nrude,rude,1\nkind,kind,0\n",
    "germeval": '"@Some_one rude\tOFFENSE\tINSULT\r\nkind\tOTHER\tOTHER\r\n',
    "goldstd": '"coder_1","coder_2","consensus","text"\n1,1,1,"rude"\n0,0,1,"kind"\n1,0,0,"disputed"\n',
    "ToLD": "text,homophobia,obscene,insult,racism,misogyny,xenophobia\nrude,0,0,2.0,1.0,0,0\nkind,0,0,0,0,0,0.0\n",
    "xlsx": workbook(
        ["Id", "Comment", "Majority_Label", "Vulgar:V/HateSpeech:HS/None:-"],
        [1, "rude", "Offensive", "V"],
        [2, "kind", "Non-Offensive", "-"],
    ),
    "mlma.zip": archive(
        "tweet,sentiment\nrude,offensive_normal\nkind,normal\n",
        "hate_speech_mlma/ar_dataset.csv",
        "hate_speech_mlma/fr_dataset.csv",
    ),
    "kmhas": 'document\tlabel\n"rude"\t1,3\nkind\t8\n',
    "labeled/train.tsv": "comments\tcontain_gender_bias\tbias\thate\nrude\tFalse\tnone\toffensive\n",
    "dataset.txt": "so|rude|1\nkind |0\n",
    "russian": "comment_id\tcomments\ttoxicity\n1\t[id1|Иван], rude\t1\n2\tkind\t0\n3\t\t0\n",
    "train_hi_l1": "text,key,hi_a1,hi_a2,hi_a3,hi_a4,hi_a5\nrude,q,,0.0,,,\nkind,q,0.0,,,,\nunrated,q,,,,,\n",
    "train_hi_l3": "text,key,hi_a1,hi_a2,hi_a3,hi_a4,hi_a5\nrude,q,,1.0,,,\nkind,q,0.0,,,,\n",
    "task_1_train": "rude\t0\nkind\t1\n",
    "ro-fb-offense": "sender,no_reacts,text,label\n$USER1,0,rude,ABUSE\n$USER2,0,kind,OTHER\n",
    "tatoeba": "kind\nOh, shit.\n",
}
ONLY_CLEAN = ("en_everyday", "en_fr_self_harm", "everyday_sentences")


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@pytest.fixture
def hosts(tmp_path, monkeypatch):
    """The folder that a local server gives in place of every host."""
    folder = tmp_path / "hosts"
    for part in CATALOGUE.parts:
        for file in part.files:
            name = f"{part.address.removeprefix('https://')}/{file.partition('#')[0]}"
            (content,) = [content for pattern, content in UPSTREAM.items() if re.search(pattern, name)]
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=folder)) as server:
        local = f"http://127.0.0.1:{server.server_port}/"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(fetch, "download", lambda url: task.download(url.replace("https://", local)))
        monkeypatch.setattr(task, "fetch", lambda *_: [])
        monkeypatch.setattr(task, "fetch_raters", lambda *_: [])
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield folder
        server.shutdown()


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_each_table_of_the_recipe_is_pinned_to_a_commit_or_named_as_unavailable():
    tables = {source.path for source in SETTINGS.sources.values() if source.path.endswith(".csv")}
    pinned = {part.table for part in CATALOGUE.parts}
    assert pinned ^ set(CATALOGUE.unavailable) == tables
    assert all(re.search("^https://.*/[0-9a-f]{40}(/|$)", part.address) for part in CATALOGUE.parts)


def test_fetch_writes_tables_that_the_recipe_reads(cli, hosts, tmp_path):
    reply = cli("corpus", "fetch", "--output", tmp_path)
    assert reply.code == 0
    assert all(f"{table} cannot be fetched" in reply.err for table in CATALOGUE.unavailable)

    pinned = {part.table for part in CATALOGUE.parts}
    posts = {}
    for name, source in SETTINGS.sources.items():
        if source.path in pinned:
            posts[name] = read_table(tmp_path / source.path, source, SETTINGS.kinds)
            verdicts = {(post.text[-4:], post.toxic) for post in posts[name]}
            toxic = set() if any(table in source.path for table in ONLY_CLEAN) else {("rude", True)}
            assert verdicts == {("kind", False)} | toxic, name
    assert len(posts) == len(pinned)

    assert [span[:2] for span in posts["hatexplain"][0].spans] == [(3, 12)]
    assert (posts["vihos"][0].text, posts["vihos"][0].spans[0][:2]) == ("@a rude", (3, 7))
    assert posts["chatbot"][0].kinds == {"identity_attack": 0.333, "sexual": 0, "severe": 0.333}
    assert posts["openai"][0].kinds == {"identity_attack": 1, "sexual": 0}
    assert posts["pt_tweets"][0].kinds == {"insult": 0.667, "profanity": 0, "identity_attack": 0.333}
    assert posts["sexism"][0].kinds["threat"] == posts["ar_news"][0].kinds["profanity"] == 1
    assert posts["templates"][0].group == "verb_adj"
    assert [posts[name][0].text for name in ("de_tweets", "ru_social")] == ['"@user rude', "@user, rude"]
    assert posts["de_tweets"][0].language == "de"


def test_a_failed_source_costs_no_other_and_no_file_is_replaced(cli, hosts, tmp_path):
    next(hosts.rglob("gahd.csv")).unlink()
    next(hosts.rglob("ToLD-BR.csv")).write_text("tweet,label\nrude,1\n")
    (tmp_path / "vihos").mkdir()
    (tmp_path / "vihos/train.csv").write_text("mine")
    reply = cli("corpus", "fetch", "--output", tmp_path)
    warnings = " ".join(reply.err.split())
    assert re.search(r"de_hate.csv is missing.*gahd.csv no longer exists", warnings)
    assert re.search(r"pt_tweets.csv is missing.*ToLD-BR.csv is not laid out as expected: 'text'", warnings)
    assert not (tmp_path / "moderation/pt_tweets.csv").exists()
    assert (tmp_path / "vihos/train.csv").read_text() == "mine"
    assert [row["label"] for row in rows_of(tmp_path / "moderation/ro_comments.csv")] == ["1", "0"]


@pytest.mark.parametrize("options", [["--task-only"], ["--source", "mirror"]])
def test_the_tasks_files_can_be_fetched_alone(cli, hosts, tmp_path, options):
    assert cli("corpus", "fetch", "--output", tmp_path / "corpus", *options).code == 0
    assert not (tmp_path / "corpus").exists()


def test_training_leaves_out_only_a_source_that_cannot_be_fetched(moderator_data, caplog):
    def read(*names):
        sources = {name: SETTINGS.sources[name] for name in ("civil", *names)}
        return read_sources(moderator_data, SETTINGS.model_copy(update={"sources": sources}), [])

    assert list(read("wikipedia")) == ["civil"]
    assert "without moderation/en_wikipedia.csv" in caplog.text
    with pytest.raises(InputError, match="en_sexism"):
        read("sexism")
