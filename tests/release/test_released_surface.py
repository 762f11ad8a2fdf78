"""Every name, argument, flag and route of each release is still offered."""

import json
from pathlib import Path

import pytest
import surface

import sinai_spans
from sinai_spans.training.recipe import recipe_names


@pytest.fixture(params=["v1", "v3"])
def release(request):
    return json.loads((Path(__file__).parent / request.param / "surface.json").read_text())


def names(arguments):
    """An optional argument keeps its `=`. What a default does is for the other tests to hold."""
    return ["".join(argument.partition("=")[:2]) for argument in arguments]


def test_names_and_arguments(release):
    now = surface.python_names()
    del release["python"]["Detector"]  # `load` makes one; CHANGELOG.md has the step for a program that called the class
    for name, released in release["python"].items():
        positional, keywords = (names(now[name][kind]) for kind in ("positional", "keywords"))
        released = {kind: names(arguments) for kind, arguments in released.items()}
        assert positional[: len(released["positional"])] == released["positional"], name
        assert set(released["keywords"]) <= {*positional, *keywords}, name
        added = {*positional, *keywords} - {*released["positional"], *released["keywords"]}
        assert all("=" in argument for argument in added), name


def test_commands_flags_and_recipes(release, cli):
    now = surface.commands()
    for command, flags in release["commands"].items():
        for flag, choices in flags.items():
            assert set(choices) <= set(now[command][flag]), (command, flag)
    assert set(release["recipes"]) <= set(recipe_names())
    assert cli("--version").out.strip() == sinai_spans.__version__


def test_routes(release, server):
    now = surface.routes(server.http.get("/openapi.json").json())
    for route, fields in release["routes"].items():
        assert set(fields) <= set(now[route]), route
    assert [server.http.get(page).status_code for page in ("/", "/docs")] == [200, 200]
