"""The bodies of Perspective's requests, read as leniently as Google's front end reads them."""

import re
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

_TOKEN = re.compile(
    r"""  "(?:[^"\\]++|\\.)*+"?               # a string, which stays as it is
        | '(?P<single>(?:[^'\\]++|\\.)*+)'?
        | (?P<name>[\w$]++)(?P<colon>\s*+:)?
        | (?P<comma>,)(?=\s*+[]}])""",
    re.VERBOSE | re.DOTALL,
)
_REQUOTED = {"\\'": "'", '"': '\\"'}


def strict_json(text: str) -> str:
    """Google takes keys without quotes, strings in single quotes and a comma after the last item."""
    return _TOKEN.sub(_strict_token, text)


def _strict_token(token: re.Match[str]) -> str:
    if token["single"] is not None:
        return '"' + re.sub(r'\\.|"', lambda found: _REQUOTED.get(found[0], found[0]), token["single"]) + '"'
    if token["colon"]:
        return f'"{token["name"]}":'
    return "" if token["comma"] else token[0]


Languages = Annotated[
    list[str], Field(max_length=100), BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]


class _Message(BaseModel):
    """As in Google's APIs, names may be in snake case, and null stands for absent."""

    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: item for key, item in value.items() if item is not None}
        return {} if value is None else value


class TextEntry(_Message):
    text: str = ""
    type: Literal["PLAIN_TEXT", "TEXT_TYPE_UNSPECIFIED"] = "PLAIN_TEXT"


class AttributeParameters(_Message):
    score_type: Literal["PROBABILITY", "SCORE_TYPE_UNSPECIFIED"] = "PROBABILITY"
    score_threshold: float = Field(0.0, allow_inf_nan=False)


class AnalyzeCommentRequest(_Message):
    comment: TextEntry = TextEntry()
    requested_attributes: dict[str, AttributeParameters] = Field({}, max_length=100)
    languages: Languages = []
    span_annotations: bool = False
    drop_unsupported_attributes: bool = False
    client_token: str = ""
    community_id: Annotated[str, BeforeValidator(str)] = Field(
        "", description="The name of one of the server's policies. Any other gets the default."
    )
    do_not_store: bool = Field(False, description="Nothing is ever stored.")


class SuggestCommentScoreRequest(_Message):
    comment: TextEntry = TextEntry()
    attribute_scores: dict[str, dict[str, Any]] = Field({}, max_length=100)
    languages: Languages = []
    client_token: str = ""
