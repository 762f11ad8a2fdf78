import pytest

from sinai_spans import InputError, load


@pytest.fixture
def no_torch(monkeypatch):
    monkeypatch.setattr("sinai_spans.errors.find_spec", lambda name: None if name == "torch" else name)


def test_a_missing_torch_is_named_before_weights_are_downloaded(sample, classifier, hub_cache, no_torch, monkeypatch):
    downloads = []
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda name, **options: downloads.append(name))
    hub_cache("someone/theirs", sample.bert)
    hub_cache("someone/ours", classifier)
    for name in ("theirs", "ours"):
        with pytest.raises(InputError, match=r"needs torch\. .*\[train\]"):
            load(f"hf:someone/{name}")
    assert downloads == []


def test_a_model_that_needs_no_torch_is_downloaded_without_it(lexicon, exported_classifier, hub_cache, no_torch):
    for name, folder in (("words", lexicon), ("int8", exported_classifier)):
        hub_cache(f"someone/{name}", folder)
        assert load(f"hf:someone/{name}").detect("You idiot.") == load(folder).detect("You idiot.")
