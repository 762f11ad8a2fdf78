import os
import shutil
import sys
from dataclasses import dataclass, replace
from pathlib import Path

# Tiny models are fastest on one thread, and no test may reach the Hub.
os.environ.update(OMP_NUM_THREADS="1", HF_HUB_OFFLINE="1", TOKENIZERS_PARALLELISM="false")

import pytest
from corpora import write_csv, write_rater_folder
from hypothesis import settings
from serving import serving

from sinai_spans.cli import experiments, main
from sinai_spans.corpus.reading import read_posts
from sinai_spans.experiments.sample import prepare_sample
from sinai_spans.training.export import export_model
from sinai_spans.training.recipe import load_recipe
from sinai_spans.training.run import train

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")
SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the task's data in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def task(shared):
    return shared / "data" / "semeval2021"


@dataclass
class Sample:
    """The demonstration's corpus and stand-in embeddings."""

    folder: Path

    def __post_init__(self):
        self.train_file, self.trial, self.test = (self.folder / f"corpus/{n}.csv" for n in ("train", "trial", "test"))
        self.vectors, self.bert, self.xlm = (
            self.folder / f"stand-ins/tiny-{n}" for n in ("vectors.txt", "bert", "xlm")
        )
        self.cache = self.folder / "cache"

    def overrides(self, name):
        vectors, bert, xlm = f"vectors={self.vectors}", f"encoders.bert={self.bert}", f"encoders.xlm={self.xlm}"
        small = ["hidden_size=16", "batch_size=16", "epochs=3", "precision=fp32"]
        fine_tuned = [f"encoder={self.bert}", "learning_rate=5e-3", "epochs=3", "max_subwords=32", "precision=fp32"]
        return {
            "lexicon": [],
            "sinai-glove": [vectors, *small],
            "sinai-xlm": [xlm, *small],
            "sinai-stacked": [vectors, bert, xlm, *small],
            "litbank-roberta": [*fine_tuned, "depth=0", "frozen_layers=0", "batch_size=8", "max_width=8"],
        }.get(name, fine_tuned)

    def recipe(self, name, *more):
        return load_recipe(name, [*self.overrides(name), *more])

    def train(self, name, output, *more, **options):
        options = {"dev_file": self.trial, "cache": self.cache, **options}
        return train(self.recipe(name, *more), [self.train_file], output, **options)

    def arguments(self, name):
        files = ["--train", self.train_file, "--dev", self.trial, "--cache", self.cache]
        return ["train", name, *map(str, files), *(f"--set={item}" for item in self.overrides(name))]


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sample")
    prepare_sample(folder, ["sinai"], [])
    return Sample(folder)


@pytest.fixture(scope="session")
def lexicon(sample):
    sample.train("lexicon", sample.folder / "lexicon")
    return sample.folder / "lexicon"


@pytest.fixture(scope="session")
def stacked(sample):
    sample.train("sinai-stacked", sample.folder / "stacked", "epochs=8", "locked_dropout=0.1")
    return sample.folder / "stacked"


@pytest.fixture(scope="session")
def classifier(sample):
    sample.train("youngsheldon-bert", sample.folder / "classifier", "epochs=10")
    return sample.folder / "classifier"


@pytest.fixture(scope="session")
def nested_tagger(sample):
    sample.train("litbank-roberta", sample.folder / "nested", "epochs=6", "metric=f1")
    return sample.folder / "nested"


@pytest.fixture(scope="session")
def rater_model(sample):
    sample.train("raters-minilm", sample.folder / "raters-minilm", "epochs=8")
    return sample.folder / "raters-minilm"


@pytest.fixture(scope="session")
def moderator_data(sample, tmp_path_factory):
    folder, posts = tmp_path_factory.mktemp("data"), read_posts(sample.train_file)
    write_rater_folder(folder / "raters", [post for post in posts if post.offsets])
    clean = ["".join(c for at, c in enumerate(post.text) if at not in post.offsets) for post in posts]
    rows = [(f"{post.text} Well.", 1, "news") for post in posts if post.offsets] + [(text, 0, "news") for text in clean]
    rows += [(f"{text} Well.", 0, "llm_moderation") for text in clean]
    write_csv(folder / "civil_comments/posts.csv", [("text", "label", "source"), *rows])
    rows = [("stupid people", 1, 1), ("URL stupidly nice", "", 0), ("URL nice &amp; warm", "", ""), ("go home", 1, "")]
    write_csv(folder / "moderation/en_hate.csv", [("text", "label", "identity_attack"), *rows])
    rows = [(f"{who} {number}", 0, "many") for who in ("tall", "deaf") for number in range(50)]
    rows += [("hug a friend", 0, "few"), ("being tall is fine", 0, "being_adj")]
    write_csv(folder / "identity_templates/templates.csv", [("text", "label", "template"), *rows])
    return folder


@pytest.fixture(scope="session")
def moderator_recipe(sample, rater_model):
    """The bundled model's recipe, on a tiny encoder and a few of its sources."""
    tiny = (
        "depth=0",
        "vocabulary=0",
        "freeze_words=false",
        "exits=0,1",
        "distillation_subwords=3000",
        "batch_size=32",
        "epochs=6",
    )
    recipe = sample.recipe("default", f"teacher={rater_model}", *tiny)
    few = {"whole": 2, "sample": 4, "padded": 2, "misspelt": 2, "joined": 1}
    changes = {"raters": {"padded": 10, "misspelt": 0}, "civil": {"whole": 40, "padded": 10}}
    changes |= {"templates": {"whole": 0, "sample": 5, "padded": 0}}
    few |= {"hold_out": 0, "lift": 6}
    changes |= {"patterns": few, "sentences": few, "hate": {"hold_out": 0, "padded": 0}}
    sources = {name: recipe.settings.sources[name].model_copy(update=update) for name, update in changes.items()}
    return replace(recipe, settings=recipe.settings.model_copy(update={"sources": sources}))


@pytest.fixture(scope="session")
def moderators(sample, moderator_data, moderator_recipe):
    train(
        moderator_recipe,
        [moderator_data],
        moderator_data / "torch",
        cache=moderator_data / "cache",
        dev_file=sample.trial,
    )
    export_model(
        moderator_data / "torch",
        moderator_data / "int8",
        ["The pool opens on Monday.", "You are an idiot."],
        "two posts",
    )
    return moderator_data


@pytest.fixture(scope="session")
def moderator(moderators):
    return moderators / "torch"


@pytest.fixture(scope="session")
def exported_moderator(moderators):
    return moderators / "int8"


@pytest.fixture(scope="session")
def exported_classifier(sample, classifier):
    export_model(classifier, sample.folder / "exported-classifier", ["You are an idiot."], "one post")
    return sample.folder / "exported-classifier"


@pytest.fixture(scope="session")
def ensemble(sample, rater_model):
    recipe = sample.folder / "pair.toml"
    member = f'recipe = "raters-minilm"\nencoder = "{sample.bert}"\n'
    member += "learning_rate = 5e-3\nepochs = 4\nmax_subwords = 32\n"
    recipe.write_text(f'family = "rater-ensemble"\n[members.one]\n{member}[members.two]\n{member}seed = 2\n')
    output = sample.folder / "ensemble"
    train(load_recipe(str(recipe)), [sample.train_file], output, cache=sample.cache, dev_file=sample.trial)
    return output


@pytest.fixture(
    params=[
        "lexicon",
        "stacked",
        "classifier",
        "nested_tagger",
        "rater_model",
        "ensemble",
        "moderator",
        "exported_classifier",
        "exported_moderator",
    ]
)
def any_model(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def hub_cache(tmp_path, monkeypatch):
    """A function that puts a folder in an empty Hub cache, as if it had been downloaded."""
    monkeypatch.setattr("transformers.utils.hub.TRANSFORMERS_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))

    def add(name, folder, revision="main"):
        repository, commit = tmp_path / "hub" / f"models--{name.replace('/', '--')}", "c0ffee".ljust(40, "0")
        (repository / "refs" / revision).parent.mkdir(parents=True)
        (repository / "refs" / revision).write_text(commit)
        return shutil.copytree(folder, repository / "snapshots" / commit)

    return add


@dataclass
class Reply:
    code: int
    out: str
    err: str


def _command(entry, monkeypatch, capsys):
    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["sinai-spans", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            entry()
        return Reply(stopped.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def cli(monkeypatch, capsys):
    return _command(main.main, monkeypatch, capsys)


@pytest.fixture
def run_experiments(monkeypatch, capsys):
    return _command(experiments.main, monkeypatch, capsys)


@pytest.fixture(scope="session")
def server():
    with serving() as running:
        yield running
