"""The discovery document, from which Google's clients learn the method and its address."""

from typing import Any

VERSION = "v1alpha1"
ANALYZE_PATH = f"{VERSION}/comments:analyze"
_TEXT, _FLAG, _NUMBER, _WHOLE = ({"type": kind} for kind in ("string", "boolean", "number", "integer"))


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
    "AttributeScores": {"summaryScore": _named("Score"), "spanScores": _list(_named("SpanScore"))},
    "SpanScore": {"begin": _WHOLE, "end": _WHOLE, "score": _named("Score")},
    "Score": {"value": _NUMBER, "type": _TEXT},
}


def discovery_document(root: str) -> dict[str, Any]:
    analyze = {
        "id": "commentanalyzer.comments.analyze",
        "path": ANALYZE_PATH,
        "flatPath": ANALYZE_PATH,
        "httpMethod": "POST",
        "parameters": {},
        "parameterOrder": [],
        "request": _named("AnalyzeCommentRequest"),
        "response": _named("AnalyzeCommentResponse"),
    }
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
        "parameters": {name: _TEXT | {"location": "query"} for name in ("key", "alt")},
        "resources": {"comments": {"methods": {"analyze": analyze}}},
        "schemas": {name: {"id": name, "type": "object", "properties": fields} for name, fields in _SCHEMAS.items()},
    }
