"""Several communities on one server."""

import pytest
from serving import serving

from sinai_spans import InputError, Policy
from sinai_spans.cli.serve import read_policies


def test_a_request_chooses_its_policy_by_name(site):
    def ask(path, **body):
        return site.http.post(path, json={"text": "You scrub."} | body).json()

    assert not ask("/v1/detect")["toxic"]
    assert ask("/v1/detect", policy="games")["reasons"] == ["block: scrub"]
    assert ask("/v1/mask", policy="games", threshold=0.9)["masked"] == "You *****."
    for path in ("/v1/detect", "/v1/mask"):
        assert ask(path, policy="game")["error"]["message"].endswith("no policy named 'game'. Its policies are: games.")


def test_the_model_is_described_under_each_policy(site):
    default = site.http.get("/v1/model").json()
    games = site.http.get("/v1/model?policy=games").json()
    assert (default["threshold"], games["threshold"], default["policies"]) == (0.5, 0.6, ["games"])
    assert default["fingerprint"] != games["fingerprint"]
    assert site.http.get("/v1/model?policy=game").status_code == 400


def test_reading_the_arguments(tmp_path):
    plain = tmp_path / "site=main.toml"
    plain.write_text("threshold = 0.3")
    policies = read_policies([f"r/kids={plain}", str(plain)], "html")
    assert policies[None] == policies["r/kids"] == Policy(threshold=0.3, markup="html")
    assert read_policies([f"kids={plain}"], None)[None] == Policy()
    for arguments, cause in [
        ([str(plain)] * 2, "twice without a name"),
        ([f"kids={plain}"] * 2, "twice with the name 'kids'"),
        (["kids="], "FILE or NAME=FILE"),
        (["kids=missing.toml"], "missing.toml"),
    ]:
        with pytest.raises(InputError, match=cause):
            read_policies(arguments, None)


def test_a_misspelt_label_in_a_named_policy_stops_the_start(tmp_path):
    (tmp_path / "kids.toml").write_text("[thresholds]\nthreats = 0.2")
    arguments = "--policy", f"kids={tmp_path / 'kids.toml'}"
    with pytest.raises(AssertionError, match=r"--policy kids: .*'threats'"), serving(*arguments):
        pass
