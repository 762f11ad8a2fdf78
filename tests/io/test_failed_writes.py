"""A write that fails names its file and leaves nothing behind."""

import errno
import resource
import signal
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from sinai_spans.io.files import new_folder, replacing


@contextmanager
def little_room(size=20_000):
    """No file may grow past `size`, much as on a full disk."""
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl.zst", "out.xlsx", "out.parquet", "out.html", "parts"])
def test_a_jobs_output(cli, lexicon, tmp_path, name):
    (source := tmp_path / "in").mkdir()
    (source / "a.csv").write_text(
        "id,text\n" + "".join(f"{np.random.default_rng(n).bytes(500).hex()},a\n" for n in range(99))
    )
    source = source if name == "parts" else source / "a.csv"
    with little_room():
        reply = cli("detect", "--model", lexicon, "--input", source, "--output", tmp_path / name)
    assert reply.code == 2 and "File too large" in reply.err and name in reply.err.splitlines()[-1]
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_weights(tmp_path):
    with little_room(), pytest.raises(OSError) as failed, replacing(tmp_path / "weights") as scratch:
        save_file({"a": np.zeros(10_000)}, scratch)
    assert (failed.value.errno, failed.value.filename) == (errno.EFBIG, str(tmp_path / "weights"))
    assert not list(tmp_path.iterdir())


def test_a_folder_replaces_an_empty_one_as_windows_requires(tmp_path, monkeypatch):
    def replace(folder, target, real=Path.replace):
        if target.exists():
            raise PermissionError(errno.EACCES, "Access is denied")
        return real(folder, target)

    monkeypatch.setattr(Path, "replace", replace)
    (tmp_path / "output").mkdir()
    with new_folder(tmp_path / "output") as folder:
        (folder / "part").mkdir(parents=True)
    assert (tmp_path / "output/part").is_dir()


def test_the_next_run_removes_what_a_killed_one_left(tmp_path):
    (tmp_path / ".output.part").mkdir()
    (tmp_path / ".output.part/half.onnx").touch()
    (tmp_path / ".output.lock").touch()
    with new_folder(tmp_path / "output") as folder:
        folder.mkdir()
    assert list(tmp_path.rglob("*")) == [tmp_path / "output"]
