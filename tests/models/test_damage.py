"""A damaged folder is refused, and a sound one is never called damaged."""

import json
import shutil
import sys

import pytest

import sinai_spans
from sinai_spans import InputError
from sinai_spans.families.loading import read_config
from sinai_spans.models.choice import BUNDLED
from sinai_spans.models.folder import finish_folder
from sinai_spans.training.resume import read_state


def change_one_bit(path):
    content = bytearray(path.read_bytes())
    content[-1] ^= 1
    path.write_bytes(content)


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(BUNDLED, tmp_path / "model")


def test_zeroed_weights_end_the_command(cli, copy):
    content = (copy / "stage-0.onnx").read_bytes()
    quarter = len(content) // 4
    (copy / "stage-0.onnx").write_bytes(content[:quarter] + bytes(2 * quarter) + content[3 * quarter :])
    reply = cli("detect", "You idiot.", "--model", copy)
    assert (reply.code, reply.out) == (2, "")
    assert "stage-0.onnx is damaged" in reply.err


@pytest.mark.parametrize("name", sorted(path.name for path in BUNDLED.glob("*.json") if path.name != "config.json"))
def test_a_changed_file_that_still_parses_is_found(copy, name):
    (copy / name).write_bytes((copy / name).read_bytes().replace(b"1", b"2", 1))
    with pytest.raises(InputError, match=f"{name} is damaged"):
        sinai_spans.load(copy)


def test_a_missing_file_is_named(copy):
    (copy / "stage-1.onnx").unlink()
    with pytest.raises(InputError, match=r"stage-1\.onnx is missing"):
        sinai_spans.load(copy)


@pytest.mark.parametrize("name", ["lexicon", "stacked", "classifier", "ensemble", "moderator", "exported_moderator"])
def test_one_changed_bit_in_any_file_is_found(name, request, tmp_path):
    folder = shutil.copytree(request.getfixturevalue(name), tmp_path / "model", ignore=lambda *_: ["checkpoint"])
    files = [path for suffix in ("safetensors", "onnx", "json", "txt") for path in folder.rglob(f"*.{suffix}")]
    files = [path for path in files if not (path.name == "config.json" and "format_version" in path.read_text())]
    assert files
    for path in files:
        change_one_bit(path)
        with pytest.raises(InputError, match=f"{path.relative_to(folder)} is damaged"):
            sinai_spans.load(folder)
        change_one_bit(path)


def test_training_does_not_start_from_damaged_weights(sample, classifier, tmp_path):
    folder = shutil.copytree(classifier, tmp_path / "model")
    change_one_bit(folder / "head.safetensors")
    with pytest.raises(InputError, match=r"head\.safetensors is damaged"):
        sample.train("youngsheldon-bert", tmp_path / "next", start_from=folder)


def test_a_folder_without_hashes_opens(copy):
    stored = json.loads((copy / "config.json").read_text())
    del stored["weights"]
    (copy / "config.json").write_text(json.dumps(stored))
    assert sinai_spans.load(copy).detect("You idiot.").toxic


def test_a_checkpoint_a_log_and_a_users_files_may_be_deleted(copy):
    (copy / "checkpoint").mkdir()
    for name in ("checkpoint/state.safetensors", "train.log", "my-scores.json", "notes.txt"):
        (copy / name).write_text("kept for now")
    finish_folder(copy, read_config(copy))
    assert read_config(copy).weights == read_config(BUNDLED).weights


@pytest.mark.parametrize("package", ["onnxruntime", "tokenizers"])
def test_a_missing_package_is_named(package, monkeypatch):
    monkeypatch.delitem(sys.modules, "sinai_spans.runtime.onnx", raising=False)
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(InputError, match=f"needs a package .* {package}") as refusal:
        sinai_spans.load()
    assert "Copy" not in str(refusal.value)


def test_a_package_that_only_one_tokenizer_needs_is_named(stacked, monkeypatch):
    monkeypatch.setitem(sys.modules, "sacremoses", None)
    with pytest.raises(InputError, match=r"needs a package .* sacremoses") as refusal:
        sinai_spans.load(stacked).detect("You idiot.")
    assert "Copy" not in str(refusal.value)


def test_a_note_that_an_earlier_release_hashed_may_change(copy):
    stored = json.loads((copy / "config.json").read_text())
    stored["weights"]["notes.txt"] = "0" * 64
    (copy / "config.json").write_text(json.dumps(stored))
    assert sinai_spans.load(copy).labels


@pytest.mark.parametrize("name", ["state.safetensors", "best-*.safetensors"])
def test_a_damaged_checkpoint_is_refused(stacked, tmp_path, name):
    folder = shutil.copytree(stacked / "checkpoint", tmp_path / "checkpoint")
    assert read_state(folder).best_epoch
    (path,) = folder.glob(name)
    change_one_bit(path)
    with pytest.raises(InputError, match=r"checkpoint .* is damaged"):
        read_state(folder)
    change_one_bit(path)
    path.write_bytes(path.read_bytes().replace(b'"checksum":', b'"not_used":', 1))  # as an earlier release saved it
    assert read_state(folder).best_epoch
