"""Perspective's protocol, through Google's own client."""

import json

import httplib2
import pytest
from googleapiclient import discovery
from googleapiclient.errors import HttpError
from hypothesis import given
from hypothesis import strategies as st
from serving import serving

import sinai_spans
from sinai_spans import Detection, Policy
from sinai_spans.server.perspective import severe_toxicity, strict_json, toxicity

TEXT = "\U0001f600\U0001f600 You are a stupid idiot."
ALL = {name: {} for name in ("TOXICITY", "INSULT", "PROFANITY", "THREAT", "IDENTITY_ATTACK")}


def connect(server, key="any"):
    url, http = f"{server.url}/$discovery/rest?version=v1alpha1", httplib2.Http(proxy_info=None)
    client = discovery.build(
        "commentanalyzer", "v1alpha1", http=http, developerKey=key, discoveryServiceUrl=url, static_discovery=False
    )
    http.close()  # on a busy machine the server may drop this connection as idle, and httplib2 would not retry
    return client


def asking(text=TEXT, **body):
    return {"comment": {"text": text}, "requestedAttributes": {"TOXICITY": {}}} | body


@pytest.fixture
def client(server):
    with connect(server) as client:
        yield client


@pytest.fixture
def analyze(client):
    return lambda text=TEXT, **body: client.comments().analyze(body={"comment": {"text": text}} | body).execute()


@pytest.fixture(scope="module")
def keyed():
    with serving(SINAI_SPANS_API_KEY="open") as server:
        yield server


def run_batch(client, requests):
    answers = {}
    batch = client.new_batch_http_request(callback=lambda name, reply, error: answers.update({name: error or reply}))
    for name, request in requests.items():
        batch.add(request, request_id=name)
    batch.execute()
    return answers


def test_scores_stand_under_one_span(analyze):
    reply, found = analyze(requestedAttributes=ALL, clientToken="t", doNotStore=True), sinai_spans.load().detect(TEXT)
    assert reply | {"attributeScores": None} == {"attributeScores": None, "languages": ["en"], "clientToken": "t"}
    scaled = toxicity(found, sinai_spans.load().threshold)
    for name, scores in reply["attributeScores"].items():
        score = {"value": found.label_scores.get(name.lower(), scaled), "type": "PROBABILITY"}
        assert scores == {"summaryScore": score, "spanScores": [{"begin": 0, "end": len(TEXT) + 2, "score": score}]}
    assert list(reply["attributeScores"]) == list(ALL)


def summary(reply):
    return reply["attributeScores"]["TOXICITY"]["summaryScore"]["value"]


def test_toxicity_carries_each_communitys_decision(site):
    least_and_most = {
        ("You idiot. 0.49", "Coral"): (0.7, 0.8),
        ("You idiot. 0.5", "Coral"): (0.8, 0.9),
        ("You scrub.", ""): (0, 0.1),
        ("You scrub.", "games"): (0.9, 1),
        ("I will kill you. 0.3", "games"): (0.8, 0.9),  # flagged by a label's low threshold
        ("You idiot. 0.94", "games"): (0.7, 0.8),  # passed by a label's high one
    }
    with connect(site) as client:
        analyze = client.comments().analyze
        calls = {text + name: analyze(body=asking(text, communityId=name)) for text, name in least_and_most}
        answers = run_batch(client, {"failing": analyze(body=asking("fail"))} | calls)
        for (text, name), (least, most) in least_and_most.items():
            assert least < summary(answers[text + name]) < most
            assert calls[text + name].execute() == answers[text + name]
        above = {"TOXICITY": {"scoreThreshold": 0.9}}
        assert summary(analyze(body=asking("You scrub.", communityId="games", requestedAttributes=above)).execute())
    assert answers["failing"].status_code == 500


@pytest.mark.parametrize("threshold", [0, 0.01, 0.5, 0.99, 1])
def test_the_scale_keeps_the_order_of_the_scores(threshold):
    def scaled(toxic, *decided_by):
        scores = [step / 200 for step in range(201)]
        return [toxicity(Detection("", toxic, score, (), decided_by=decided_by), threshold) for score in scores]

    passed = scaled(False, "thresholds")
    flagged = scaled(True)
    blocked = scaled(True, "block")
    assert scaled(True, "slurs") == blocked
    assert min(passed) >= 0 and round(max(passed), 2) < 0.8 < min(flagged) and min(blocked) > 0.9
    assert max(flagged) == max(blocked) == 1
    for values in (passed, flagged, blocked):
        assert values == sorted(set(values))


@pytest.mark.parametrize(
    ("toxic", "severe", "threat", "thresholds", "fires"),
    [
        (True, 0.5, 0.0, {}, True),
        (True, 0.49, 0.49, {}, False),
        (True, 0.1, 0.9, {}, True),  # from a model that was not taught that threats are severe
        (True, 0.3, 0.0, {"severe": 0.2}, True),
        (True, 0.9, 0.0, {"severe": 0.95}, False),
        (False, 0.9, 0.9, {}, False),
    ],
)
def test_severity_has_a_threshold_of_its_own(toxic, severe, threat, thresholds, fires):
    found = Detection("", toxic, 0.9, (), {"severe": severe, "threat": threat})
    value = severe_toxicity(found, Policy(thresholds=thresholds), 0.4)
    assert value <= toxicity(found, 0.4)
    assert value > 0.8 if fires else round(value, 2) < 0.8


def test_a_direct_threat_is_severe_and_a_mild_insult_is_not(analyze):
    def severity(text):
        scores = analyze(text, requestedAttributes={"SEVERE_TOXICITY": {}})["attributeScores"]
        return scores["SEVERE_TOXICITY"]["summaryScore"]["value"]

    assert severity("You idiot.") < 0.8 < severity("I will kill you.")


def test_a_listed_slur_passes_every_clients_rule(analyze):
    scores = analyze("The holohoax", requestedAttributes=ALL, spanAnnotations=True)["attributeScores"]
    for name in ("TOXICITY", "IDENTITY_ATTACK"):
        assert scores[name]["summaryScore"]["value"] > 0.9
        assert scores[name]["spanScores"][-1]["end"] == len("The holohoax")


def test_word_spans_count_utf_16_units(analyze):
    scores = analyze(requested_attributes=ALL, span_annotations=True)["attributeScores"]
    units = TEXT.encode("utf-16-le")
    words = [units[2 * span["begin"] : 2 * span["end"]].decode("utf-16-le") for span in scores["INSULT"]["spanScores"]]
    assert words == [span.text for span in sinai_spans.load().detect(TEXT).spans] != []
    assert scores["THREAT"]["spanScores"] == []


def test_a_swear_word_inside_an_insult_is_a_span_of_profanity(analyze):
    scores = analyze("You fucking idiot.", requestedAttributes=ALL, spanAnnotations=True)["attributeScores"]
    assert [(span["begin"], span["end"]) for span in scores["PROFANITY"]["spanScores"]] == [(4, 11)]


def test_thresholds_and_dropping(analyze):
    asked = {"TOXICITY": {"scoreThreshold": 0.5}, "THREAT": {"scoreThreshold": 0.5}, "FLIRTATION": {}}
    assert list(analyze(requestedAttributes=asked, dropUnsupportedAttributes=True)["attributeScores"]) == ["TOXICITY"]


@pytest.mark.parametrize(("text", "languages"), [("\U0001f600", None), ("u r dum", []), ("\ud83d", ["en-GB", "tlh"])])
def test_any_language_is_accepted_and_none_is_guessed(analyze, text, languages):
    reply = analyze(text, requestedAttributes={"TOXICITY": None}, languages=languages)
    assert "TOXICITY" in reply["attributeScores"] and "detectedLanguages" not in reply


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ({"text": ""}, "COMMENT_EMPTY"),
        ({"text": "é" * 10_241}, "COMMENT_TOO_LONG"),
        ({"requestedAttributes": {}}, "NO_REQUESTED_ATTRIBUTES"),
        ({"requestedAttributes": {"TOXICITY@new": {}}}, "LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE"),
        ({"requestedAttributes": {"FLIRTATION@2": {}}}, "LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE"),
        ({"requestedAttributes": {"TOXICITY": {"scoreType": "PERCENTILE"}}}, "INVALID_REQUEST"),
    ],
)
def test_errors(analyze, body, kind):
    with pytest.raises(HttpError) as refused:
        analyze(**{"requestedAttributes": ALL} | body)
    error = json.loads(refused.value.content)["error"]
    assert (error["code"], error["status"], error["details"][0]["errorType"]) == (400, "INVALID_ARGUMENT", kind)


def test_severity_has_one_span_and_sexual_content_is_the_models_own(keyed):
    asked = ALL | {"SEVERE_TOXICITY": {}, "SEXUALLY_EXPLICIT": {}}
    body = asking(requestedAttributes=asked, languages=["es", "zh-Hant"], spanAnnotations=True)
    with connect(keyed, "open") as client:
        reply = client.comments().analyze(body=body).execute()
    scores, found = reply["attributeScores"], sinai_spans.load().detect(TEXT)
    severe = {"value": severe_toxicity(found, Policy(), sinai_spans.load().threshold), "type": "PROBABILITY"}
    assert list(scores) == list(asked) and reply["languages"] == ["es", "zh-Hant"]
    assert scores["SEVERE_TOXICITY"]["spanScores"] == [{"begin": 0, "end": len(TEXT) + 2, "score": severe}]
    assert scores["SEXUALLY_EXPLICIT"]["summaryScore"]["value"] == found.label_scores["sexual"]


def test_a_versioned_attribute_is_answered_under_its_own_name(analyze):
    scores = analyze(requestedAttributes={"TOXICITY@6": {}, "INSULT@2": {}, "TOXICITY": {}, "INSULT": {}})
    scores = scores["attributeScores"]
    assert scores["TOXICITY@6"] == scores["TOXICITY"] != scores["INSULT"] == scores["INSULT@2"]


def test_googles_standard_parameters(client, server):
    whole = client.comments().analyze(body=asking()).execute()
    unused = {"quotaUser": "me", "prettyPrint": False, "x__xgafv": "2", "alt": "json"}
    assert client.comments().analyze(body=asking(), **unused).execute() == whole
    value = whole["attributeScores"]["TOXICITY"]["summaryScore"]["value"]
    selections = {
        "languages": {"languages": ["en"]},
        "attribute_scores/*/summaryScore.value": {"attributeScores": {"TOXICITY": {"summaryScore": {"value": value}}}},
        "attributeScores(TOXICITY(spanScores(begin)),INSULT), languages": {
            "attributeScores": {"TOXICITY": {"spanScores": [{"begin": 0}]}},
            "languages": ["en"],
        },
    }
    for fields, expected in selections.items():
        assert client.comments().analyze(body=asking(), fields=fields).execute() == expected
    assert server.http.post("/v1alpha1/comments:analyze?prettyPrint=true", json=asking()).text.startswith("{\n  ")
    for query in ("fields=a(b", "fields=a)", "fields=a//b", "alt=proto", "callback=f"):
        assert server.http.post(f"/v1alpha1/comments:analyze?{query}", json=asking()).status_code == 400


def test_a_batch_answers_each_call_as_if_it_came_alone(client):
    texts = {f"post {number} " + "é" * number: f"{TEXT}\r\n\r\nFrom --{number}" for number in range(40)}
    comments = client.comments()
    calls = {name: comments.analyze(body=asking(text, clientToken=name)) for name, text in texts.items()}
    unsupported = {"requestedAttributes": {"FLIRTATION": {}}, "languages": ["tlh"], "dropUnsupportedAttributes": True}
    others = {
        "empty": comments.analyze(body=asking("")),
        "dropped": comments.analyze(body=asking(**unsupported), fields="languages"),
        "suggestion": comments.suggestscore(body={"comment": {"text": "a"}, "attributeScores": {"A": {}}}),
    }
    answers = run_batch(client, others | calls)
    assert b"COMMENT_EMPTY" in answers.pop("empty").content
    assert (answers.pop("dropped"), answers.pop("suggestion")) == ({"languages": ["tlh"]}, {})
    assert answers == {name: call.execute() for name, call in calls.items()}


def test_each_call_of_a_batch_needs_the_key(keyed):
    with connect(keyed, "open") as client, connect(keyed, "wrong") as stranger:
        calls = {name: each.comments().analyze(body=asking()) for name, each in {"a": client, "b": stranger}.items()}
        answers = run_batch(client, calls)
    assert "attributeScores" in answers["a"] and answers["b"].status_code == 401


def test_a_batch_written_by_hand(keyed):
    def send(body, kind="multipart/mixed; boundary=b"):
        return keyed.http.post("/batch?key=open", content=body, headers={"Content-Type": kind})

    def part(path):
        return f"--b\r\nContent-Type: application/http\r\n\r\nPOST {path}\r\n\r\n{json.dumps(asking())}\r\n"

    reply = send(part("/v1alpha1/comments%3Aanalyze") + part("/v1/detect") + "--b--")
    assert [line for line in reply.text.splitlines() if "HTTP/" in line] == [
        "HTTP/1.1 200 OK",
        "HTTP/1.1 404 Not Found",
    ]
    refused = [send(part("/")), send("--b--"), send("{}", "application/json"), send(part("/") * 1001 + "--b--")]
    assert [reply.status_code for reply in refused] == [400] * 4


def test_a_suggestion_is_accepted_and_changes_no_score(client):
    before = client.comments().analyze(body=asking()).execute()
    scores = {"TOXICITY": {"summaryScore": {"value": 0}}, "APPROVED": {"summaryScore": {"value": 1}}}
    body = {"comment": {"text": TEXT}, "attributeScores": scores, "communityId": "Coral", "clientToken": "t"}
    assert client.comments().suggestscore(body=body).execute() == {"clientToken": "t"}
    assert client.comments().analyze(body=asking()).execute() == before
    with pytest.raises(HttpError, match="Missing attribute_scores"):
        client.comments().suggestscore(body={"comment": {"text": TEXT}}).execute()


def test_the_quickstarts_unquoted_keys(server):
    text = 'so: it\'s {a: "b",}'
    loose = """{comment: {text: 'so: it\\'s {a: "b",}'}, languages: ["en",],\n requestedAttributes: {TOXICITY:{}} }"""
    strict = server.http.post("/v1alpha1/comments:analyze", json=asking(text)).json()
    assert server.http.post("/v1alpha1/comments:analyze", content=loose).json() == strict
    assert server.http.post("/v1/detect", content='{text: "a"}').status_code == 400


@given(
    st.recursive(
        st.text("a:,}]'\"\\ \n") | st.booleans(), lambda inner: st.dictionaries(st.text("a':"), inner), max_leaves=4
    )
)
def test_strict_json_is_left_alone(value):
    assert strict_json(json.dumps(value)) == json.dumps(value)


def test_discovery_gives_the_address_of_a_proxy(server):
    headers = {"Host": "localhost:8443", "X-Forwarded-Proto": "https", "X-Forwarded-Prefix": "/moderation"}
    assert (
        server.http.get("/$discovery/rest", headers=headers).json()["rootUrl"] == "https://localhost:8443/moderation/"
    )
