import runpy
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def test_the_reference_is_that_of_the_docstrings():
    expected = runpy.run_path(ROOT / "scripts/api_reference.py")["reference"]()
    page = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    assert page == expected, "Run: python scripts/api_reference.py"
