"""Write docs/api.md from the signatures and docstrings of the public names."""

import dataclasses
import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, ForwardRef, Literal, Union, get_args, get_origin

import sinai_spans
import sinai_spans.analysis
from sinai_spans.corpus.corpus import Corpus

PAGE = Path(__file__).resolve().parents[1] / "docs" / "api.md"
MODULES = (sinai_spans, sinai_spans.analysis)
LINE_LENGTH = 100
SECTION = re.compile(r"^(Args|Returns|Raises|Example):((?:\n    .*)+)", re.MULTILINE)
# The package's own modules call these, and users have no need to.
INTERNAL = {"Policy.identity", "Policy.overridden", "Policy.overrules_model", "Policy.threshold_or"}
NOT_CONSTRUCTED = {"Corpus", "Detector"}  # `read_corpus` and `load` make them
HEADING = """\
# Python API

These are all of the public names. [Detecting](detect.md) shows them in use.

<!-- Written from the docstrings by `python scripts/api_reference.py`. -->"""


def reference() -> str:
    blocks = [HEADING]
    for module in MODULES:
        members = {name: getattr(module, name) for name in module.__all__}
        if module is sinai_spans:
            members["Corpus"] = Corpus
        names = sorted(members, key=lambda name: (name != "load", inspect.isclass(members[name]), name != "Detector"))
        links = ", ".join(f"[`{name}`](#{name.lower()})" for name in names)
        blocks += [f"## `{module.__name__}`", _docstring(module), textwrap.fill(links, 120, break_on_hyphens=False)]
        for name in names:
            blocks += _entry(name, members[name], level=3)
    return "\n\n".join(filter(None, blocks)) + "\n"


def _entry(name: str, member: Any, level: int) -> Iterator[str]:
    yield f"{'#' * level} `{name}`"
    if name not in NOT_CONSTRUCTED:
        yield f"```python\n{_declaration(name, member)}\n```"
    yield _docstring(member)
    if inspect.isclass(member):
        fields = {field.name for field in dataclasses.fields(member)} if dataclasses.is_dataclass(member) else set()
        for attribute, value in vars(member).items():
            if not attribute.startswith("_") and attribute not in fields and f"{name}.{attribute}" not in INTERNAL:
                yield from _entry(f"{name}.{attribute}", getattr(value, "__func__", value), level + 1)


def _docstring(member: Any) -> str:
    if not member.__doc__:
        raise ValueError(f"{member} is public, and has no docstring.")
    return SECTION.sub(_section, inspect.cleandoc(member.__doc__))


def _section(match: re.Match[str]) -> str:
    """One section of a docstring in Google's style, as Markdown."""
    heading = match[1]
    body = textwrap.dedent(match[2]).strip()
    if heading == "Example":
        return f"```pycon\n{body}\n```"
    if heading == "Returns":
        return f"Returns {body[0].lower()}{body[1:]}"
    prefix = "Raises " if heading == "Raises" else ""
    return re.sub(r"^([\w*, ]*\w):(?= )", rf"- {prefix}`\1`:", body.replace("\n    ", "\n  "), flags=re.MULTILINE)


def _declaration(name: str, member: Any) -> str:
    if isinstance(member, property):
        return f"{name}: {_type(inspect.get_annotations(member.fget)['return'])}"  # type: ignore[arg-type]
    if inspect.isclass(member) and issubclass(member, Exception):
        return f"class {name}({member.__bases__[0].__name__})"
    signature = inspect.signature(member)
    parameters = list(_parameters(signature))
    result = "" if inspect.isclass(member) else f" -> {_type(signature.return_annotation)}"
    line = f"{name}({', '.join(parameters)}){result}"
    if len(line) <= LINE_LENGTH:
        return line
    return "\n".join([f"{name}(", *(f"    {parameter}," for parameter in parameters), f"){result}"])


def _parameters(signature: inspect.Signature) -> Iterator[str]:
    by_keyword = False
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY and not by_keyword:
            by_keyword = True
            yield "*"
        if name not in ("self", "cls"):
            stars = "**" if parameter.kind is parameter.VAR_KEYWORD else ""
            default = "" if parameter.default is parameter.empty else f" = {parameter.default!r}"
            yield f"{stars}{name}: {_type(parameter.annotation)}{default.replace('<factory>', '{}')}"


def _type(annotation: Any) -> str:
    """A type with its aliases spelt out, in the same words on every version of Python."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        return " | ".join(map(_type, arguments))
    if origin is Literal:
        return f"Literal[{', '.join(map(repr, arguments))}]"
    if origin:
        return f"{origin.__name__}[{', '.join(map(_type, arguments))}]"
    if isinstance(annotation, ForwardRef):
        return _type(annotation.__forward_arg__)
    if isinstance(annotation, str):
        return re.sub(r"os\.|\[(Any)?Post\]", "", annotation)
    return "None" if annotation in (None, NoneType) else "..." if annotation is ... else str(annotation.__name__)


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
