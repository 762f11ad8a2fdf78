"""The public interface as it stands, in the shape of `surface.json`."""

import inspect
from importlib import import_module
from typing import get_args, get_type_hints

import typer

import sinai_spans
from sinai_spans import analysis
from sinai_spans.cli import experiments, main

PASSING = {inspect.Parameter.KEYWORD_ONLY: "keywords"}


def python_names():
    """Each callable's arguments with their defaults, and each class's attributes."""
    names = {}
    for module in (sinai_spans, analysis):
        for name in module.__all__:
            value = getattr(module, name)
            names[name] = _arguments(value)
            members = vars(value) if inspect.isclass(value) else ()
            for member in (member for member in members if member == "__call__" or not member.startswith("_")):
                names[f"{name}.{member}"] = _arguments(getattr(value, member))
    return names


def _arguments(value):
    arguments = {"positional": [], "keywords": []}
    if callable(value) and value is not sinai_spans.InputError:
        for name, parameter in inspect.signature(value).parameters.items():
            spelt = name if parameter.default is parameter.empty else f"{name}={parameter.default!r}"
            arguments[PASSING.get(parameter.kind, "positional")].append(spelt)
    return arguments


def commands():
    """Each command's flags and arguments, with the choices of those that have some."""
    found = {"run_experiments.py": typer.main.get_command(experiments.app)}
    for name, module_name in main.MODULES.items():
        module, app = import_module(f"sinai_spans.cli.{module_name}"), typer.Typer(add_completion=False)
        if name == "corpus":
            found |= {f"corpus {inner}": one for inner, one in typer.main.get_command(module.app).commands.items()}
        else:
            app.command()(getattr(module, name))
            found[name] = typer.main.get_command(app)
    return {
        name: {
            flag if flag.startswith("-") else "ARGUMENT": _choices(get_type_hints(command.callback)[option.name])
            for option in command.params
            for flag in option.opts
        }
        for name, command in found.items()
    }


def _choices(hint):
    return [hint] if isinstance(hint, str) else sorted(choice for part in get_args(hint) for choice in _choices(part))


def routes(openapi):
    """Each route's query parameters and the fields of its body."""
    return {
        f"{method.upper()} {path}": sorted({item["name"] for item in route.get("parameters", ())} | _fields(route))
        for path, methods in openapi["paths"].items()
        for method, route in methods.items()
    }


def _fields(route):
    schema = route.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema", {})
    return {name for shape in schema.get("anyOf", [schema]) for name in shape.get("properties", ())}
