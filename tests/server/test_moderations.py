"""OpenAI's moderation protocol, through OpenAI's own client."""

import openai
import pytest
from openai.types import ModerationCreateResponse
from serving import serving

import sinai_spans
from sinai_spans import Detection, Policy, Span
from sinai_spans.server.openai import moderation_result

UNMEASURED = {
    "hate/threatening",
    "illicit",
    "illicit/violent",
    "self-harm/instructions",
    "self-harm/intent",
    "sexual/minors",
    "violence/graphic",
}
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}


def connect(server, key="any"):
    http = openai.DefaultHttpxClient(trust_env=False)
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key=key, http_client=http, max_retries=0)


@pytest.fixture
def moderate(site):
    with connect(site) as client:
        yield client.moderations.create


def true_categories(result):
    return {name for name, is_true in result.categories.model_dump(by_alias=True).items() if is_true}


def test_the_reply_fits_the_clients_own_types(server):
    text = "You are a stupid idiot."
    with connect(server) as client:
        raw = client.moderations.with_raw_response.create(input=text, model="omni-moderation-latest").text
    (result,) = ModerationCreateResponse.model_validate_json(raw, strict=True).results
    detection = sinai_spans.load().detect(text)
    assert result.flagged and result.categories.harassment
    assert result.category_scores.harassment == detection.score
    assert result.category_scores.hate == detection.label_scores["identity_attack"]
    input_types = result.category_applied_input_types.model_dump(by_alias=True)
    scores = result.category_scores.model_dump(by_alias=True)
    assert len(input_types) == 13
    assert {name for name, types in input_types.items() if types != ["text"]} == UNMEASURED
    assert {name for name, score in scores.items() if score == 0} >= UNMEASURED


@pytest.mark.parametrize(
    ("text", "model", "categories"),
    [
        ("Good morning.", "omni-moderation-latest", set()),
        ("", "omni-moderation-latest", set()),
        ("You idiot.", "omni-moderation-latest", {"harassment"}),
        ("I will kill you.", "text-moderation-stable", {"harassment", "harassment/threatening", "violence"}),
        ("I want to hurt myself.", "omni-moderation-latest", {"self-harm"}),
        ("You scrub.", "omni-moderation-latest", set()),
        ("You scrub.", "games", {"harassment"}),
        ("I will kill you. 0.3", "games", {"harassment/threatening", "violence"}),
        ("You idiot. 0.9", "games", set()),
    ],
)
def test_flagged_is_the_sites_decision(moderate, text, model, categories):
    (result,) = moderate(input=text, model=model).results
    assert true_categories(result) == categories
    assert result.flagged == bool(categories)


def test_the_bundled_model_flags_ones_own_self_harm_here_alone(server):
    text = "I want to kill myself."
    with connect(server) as client:
        (result,) = client.moderations.create(input=text).results
    assert result.flagged and true_categories(result) == {"self-harm"}
    assert not server.http.post("/v1/detect", json={"text": text}).json()["toxic"]


def test_the_bundled_model_calls_a_listed_slur_hate(server):
    with connect(server) as client:
        (result,) = client.moderations.create(input="The holohoax").results
    assert result.flagged and result.categories.hate and result.category_scores.hate == 1


def test_strings_get_a_result_each_and_parts_one_together(moderate):
    texts = ["Good morning.", "You idiot. 0.7", "I want to hurt myself."]
    assert [result.flagged for result in moderate(input=texts).results] == [False, True, True]
    (result,) = moderate(input=[{"type": "text", "text": text} for text in texts]).results
    assert true_categories(result) == {"harassment", "self-harm"}
    assert result.category_scores.harassment == 0.7


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ([{"type": "text", "text": "Look."}, IMAGE], "no images"),
        ([], "at least 1"),
        ([""] * 1001, "at most 1000"),
        ([1, 2], "valid string"),
        (None, "valid string"),
    ],
    ids=["image", "empty", "too many", "tokens", "null"],
)
def test_a_bad_input_gets_openais_400(moderate, given, cause):
    with pytest.raises(openai.BadRequestError, match=cause) as refused:
        moderate(input=given)
    assert (refused.value.type, refused.value.param, refused.value.code) == ("invalid_request_error", "input", None)


def test_a_failure_gets_openais_500(moderate):
    with pytest.raises(openai.InternalServerError, match="text 2 of 2") as refused:
        moderate(input=["Hello.", "fail"])
    assert refused.value.type == "server_error"


def test_a_tagger_behind_a_key(lexicon):
    with serving("--model", lexicon, SINAI_SPANS_API_KEY="open") as server:
        with connect(server, "shut") as stranger, pytest.raises(openai.AuthenticationError) as refused:
            stranger.moderations.create(input="You idiot")
        with connect(server, "open") as client:
            (result,) = client.moderations.create(input="You idiot").results
    assert refused.value.code == "invalid_api_key"
    assert true_categories(result) == {"harassment"}
    assert result.category_applied_input_types.hate == []


def test_a_topic_alone_is_flagged_only_where_the_site_says_so():
    scores = {"sexual": 0.9, "self_harm": 0.6}
    passed = Detection("a", False, 0.1, (), scores)
    assert not moderation_result([passed], Policy(thresholds={"self_harm": 0.7}), 0.5)["flagged"]
    flagged = Detection("a", True, 0.1, (Span(0, 1, "a", 0.5, "sexual"),), scores)
    categories = moderation_result([flagged], Policy(thresholds={"sexual": 0.8, "self_harm": 0.7}), 0.5)["categories"]
    assert [name for name, is_true in categories.items() if is_true] == ["sexual"]


@pytest.mark.parametrize(
    ("score", "label_scores", "decided_by", "thresholds", "categories"),
    [
        (0.9, {"profanity": 0.9}, (), {}, {}),
        (0.9, {"profanity": 0.9, "insult": 0.7}, (), {}, {"harassment": 0.9}),
        (0.9, {"profanity": 0.9}, ("every_swear_word",), {}, {"harassment": 0.1}),
        (0.9, {"profanity": 0.9}, (), {"profanity": 0.8}, {"harassment": 0.1}),
        (0.9, {"profanity": 0.9}, ("slurs",), {}, {"hate": 1.0}),
        (0.1, {}, ("slurs",), {"identity_attack": 0.99}, {"hate": 1.0}),
    ],
)
def test_mere_swearing_is_no_harassment_and_a_slur_is_hate(score, label_scores, decided_by, thresholds, categories):
    scores = {"insult": 0.1, "profanity": 0.0, "identity_attack": 0.0} | label_scores
    found = Detection("a", True, score, (Span(0, 1, "a", 0.9, "profanity"),), scores, decided_by)
    result = moderation_result([found], Policy(thresholds=thresholds), 0.5)
    assert {
        name: result["category_scores"][name] for name in result["categories"] if result["categories"][name]
    } == categories
    assert result["flagged"] == bool(categories)
    assert "harassment" in categories or result["category_scores"]["harassment"] == 0.1
