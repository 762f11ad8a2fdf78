"""Perspective's protocol, through Google's own client."""

import json

import httplib2
import pytest
from googleapiclient import discovery
from googleapiclient.errors import HttpError

import sinai_spans

TEXT = "\U0001f600\U0001f600 You are a stupid idiot."
ALL = {name: {} for name in ("TOXICITY", "INSULT", "PROFANITY", "THREAT", "IDENTITY_ATTACK")}


@pytest.fixture(scope="module")
def analyze(server):
    url, http = f"{server.url}/$discovery/rest?version=v1alpha1", httplib2.Http(proxy_info=None)
    with discovery.build(
        "commentanalyzer", "v1alpha1", http=http, developerKey="any", discoveryServiceUrl=url, static_discovery=False
    ) as client:
        yield lambda text=TEXT, **body: client.comments().analyze(body={"comment": {"text": text}} | body).execute()


def test_scores_are_the_models_own_under_one_span(analyze):
    reply, found = analyze(requestedAttributes=ALL, clientToken="t", doNotStore=True), sinai_spans.load().detect(TEXT)
    assert reply | {"attributeScores": None} == {"attributeScores": None, "languages": ["en"], "clientToken": "t"}
    for name, scores in reply["attributeScores"].items():
        score = {"value": found.label_scores.get(name.lower(), found.score), "type": "PROBABILITY"}
        assert scores == {"summaryScore": score, "spanScores": [{"begin": 0, "end": len(TEXT) + 2, "score": score}]}
    assert list(reply["attributeScores"]) == list(ALL)


def test_word_spans_count_utf_16_units(analyze):
    scores = analyze(requested_attributes=ALL, span_annotations=True)["attributeScores"]
    units = TEXT.encode("utf-16-le")
    words = [units[2 * span["begin"] : 2 * span["end"]].decode("utf-16-le") for span in scores["INSULT"]["spanScores"]]
    assert words == [span.text for span in sinai_spans.load().detect(TEXT).spans] != []
    assert scores["THREAT"]["spanScores"] == []


def test_thresholds_and_dropping(analyze):
    asked = {"TOXICITY": {"scoreThreshold": 0.5}, "THREAT": {"scoreThreshold": 0.5}, "SEVERE_TOXICITY": {}}
    assert list(analyze(requestedAttributes=asked, dropUnsupportedAttributes=True)["attributeScores"]) == ["TOXICITY"]
    assert analyze(requestedAttributes=ALL, languages=["fr"], dropUnsupportedAttributes=True)["attributeScores"] == {}


@pytest.mark.parametrize(("text", "languages"), [("\U0001f600", None), ("u r dum", []), ("\ud83d", ["en-GB"])])
def test_no_language_is_guessed(analyze, text, languages):
    reply = analyze(text, requestedAttributes={"TOXICITY": None}, languages=languages)
    assert "TOXICITY" in reply["attributeScores"] and "detectedLanguages" not in reply


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ({"text": ""}, "COMMENT_EMPTY"),
        ({"text": "é" * 10_241}, "COMMENT_TOO_LONG"),
        ({"requestedAttributes": {}}, "NO_REQUESTED_ATTRIBUTES"),
        ({"languages": ["en", "fr"]}, "LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE"),
        ({"requestedAttributes": {"SEVERE_TOXICITY": {}}}, "LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE"),
        ({"requestedAttributes": {"TOXICITY": {"scoreType": "PERCENTILE"}}}, "INVALID_REQUEST"),
    ],
)
def test_errors(analyze, body, kind):
    with pytest.raises(HttpError) as refused:
        analyze(**{"requestedAttributes": ALL} | body)
    error = json.loads(refused.value.content)["error"]
    assert (error["code"], error["status"], error["details"][0]["errorType"]) == (400, "INVALID_ARGUMENT", kind)
