"""The discovery document, from which Google's clients learn the methods and their addresses."""

from typing import Any

from sinai_spans.server.access import BATCH_PATH
from sinai_spans.server.perspective.parameters import UNUSED

VERSION = "v1alpha1"
_METHODS = {"analyze": "AnalyzeComment", "suggestscore": "SuggestCommentScore"}
_TEXT = {"type": "string"}
_FLAG = {"type": "boolean"}
_NUMBER = {"type": "number"}
_INTEGER = {"type": "integer"}


def _named(name: str) -> dict[str, Any]:
    return {"$ref": name}


def _list(items: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": items}


def _map(name: str) -> dict[str, Any]:
    return {"type": "object", "additionalProperties": _named(name)}


_SCHEMAS = {
    "AnalyzeCommentRequest": {
        "comment": _named("TextEntry"),
        "requestedAttributes": _map("AttributeParameters"),
        "languages": _list(_TEXT),
        **dict.fromkeys(("spanAnnotations", "doNotStore", "dropUnsupportedAttributes"), _FLAG),
        **dict.fromkeys(("clientToken", "sessionId", "communityId"), _TEXT),
    },
    "TextEntry": {"text": _TEXT, "type": _TEXT},
    "AttributeParameters": {"scoreType": _TEXT, "scoreThreshold": _NUMBER},
    "AnalyzeCommentResponse": {
        "attributeScores": _map("AttributeScores"),
        "languages": _list(_TEXT),
        "clientToken": _TEXT,
    },
    "SuggestCommentScoreRequest": {
        "comment": _named("TextEntry"),
        "attributeScores": _map("AttributeScores"),
        "languages": _list(_TEXT),
        **dict.fromkeys(("clientToken", "sessionId", "communityId"), _TEXT),
    },
    "SuggestCommentScoreResponse": {"clientToken": _TEXT, "requestedLanguages": _list(_TEXT)},
    "AttributeScores": {"summaryScore": _named("Score"), "spanScores": _list(_named("SpanScore"))},
    "SpanScore": {"begin": _INTEGER, "end": _INTEGER, "score": _named("Score")},
    "Score": {"value": _NUMBER, "type": _TEXT},
}


def _method(name: str, message: str) -> dict[str, Any]:
    path = f"{VERSION}/comments:{name}"
    return {
        "id": f"commentanalyzer.comments.{name}",
        "path": path,
        "flatPath": path,
        "httpMethod": "POST",
        "parameters": {},
        "parameterOrder": [],
        "request": _named(f"{message}Request"),
        "response": _named(f"{message}Response"),
    }


def discovery_document(root: str) -> dict[str, Any]:
    methods = {name: _method(name, message) for name, message in _METHODS.items()}
    parameters = dict.fromkeys(("key", "alt", "callback", "fields", *UNUSED), _TEXT) | {"prettyPrint": _FLAG}
    return {
        "kind": "discovery#restDescription",
        "discoveryVersion": "v1",
        "id": f"commentanalyzer:{VERSION}",
        "name": "commentanalyzer",
        "version": VERSION,
        "title": "sinai-spans, in the protocol of Perspective API",
        "protocol": "rest",
        "rootUrl": root,
        "baseUrl": root,
        "servicePath": "",
        "basePath": "",
        "batchPath": BATCH_PATH.removeprefix("/"),
        "parameters": {name: kind | {"location": "query"} for name, kind in parameters.items()},
        "resources": {"comments": {"methods": methods}},
        "schemas": {name: {"id": name, "type": "object", "properties": fields} for name, fields in _SCHEMAS.items()},
    }
