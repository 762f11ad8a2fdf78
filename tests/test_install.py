"""A clean environment outside the checkout detects with no torch."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return subprocess.run(list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True)


def test_the_base_install(tmp_path):
    run(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT, cwd=tmp_path).check_returncode()
    (wanted,) = tmp_path.glob("*.whl")
    files = (path for path in (ROOT / "sinai_spans").rglob("*.*") if "__pycache__" not in path.parts)
    assert {path.relative_to(ROOT).as_posix() for path in files} <= set(zipfile.ZipFile(wanted).namelist())
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path).check_returncode()
    python, program = tmp_path / "env/bin/python", tmp_path / "env/bin/sinai-spans"
    run(python, "-m", "pip", "install", "--no-compile", wanted, cwd=tmp_path).check_returncode()
    assert "No module named 'torch'" in run(python, "-c", "import torch", cwd=tmp_path).stderr
    assert run(program, "detect", "You idiot.", cwd=tmp_path).stdout == "You [[idiot]].\n"
    run(program, "detect", "You idiot.", "--output", "a.xlsx", cwd=tmp_path).check_returncode()
    run(program, "mask", "--input", "a.xlsx", "--output", "a.parquet", cwd=tmp_path).check_returncode()
    assert '".[serve]"' in run(program, "serve", cwd=tmp_path).stderr
