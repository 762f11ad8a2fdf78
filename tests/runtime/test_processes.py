"""Detectors in pools of processes, and across a fork."""

import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys
import threading
import time

import pytest

import sinai_spans
from sinai_spans import Policy
from sinai_spans.detector import model_of

TEXTS = ["You stupid idiot.", "The pool opens on Monday."]
PATIENCE = 300  # seconds, after which a child is taken to hang
forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def mark_model(detector):
    """How many calls in this process have been given this very model."""
    _, model = model_of(detector)
    model.calls = getattr(model, "calls", 0) + 1
    return model.calls


def test_a_pool_opens_the_model_once_and_each_call_keeps_its_policy():
    detector = sinai_spans.load()
    strict = detector.with_policy(Policy(block=["pool"]))
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert list(pool.imap(mark_model, [detector, strict, detector])) == [1, 2, 3]
        assert list(pool.imap(strict.detect, TEXTS)) == list(strict.detect_many(TEXTS))
        assert [found.toxic for found in pool.imap(detector.detect, TEXTS)] == [True, False]


def test_a_model_that_is_trained_again_is_opened_again(sample, lexicon, tmp_path):
    sent = pickle.dumps(sinai_spans.load(shutil.copytree(lexicon, tmp_path / "model")))
    assert pickle.loads(sent).detect(TEXTS[0]).toxic
    shutil.rmtree(tmp_path / "model")
    sample.train("lexicon", tmp_path / "model", "min_count=100000")
    assert not pickle.loads(sent).detect(TEXTS[0]).toxic


@forks
def test_a_fork_during_a_detection_leaves_no_lock_held(monkeypatch):
    detector, lock, inside = sinai_spans.load(threads=2), threading.Lock(), threading.Event()
    _, model = model_of(detector)
    tag = model.tag

    def tag_under_a_lock(posts, policy):
        with lock:
            inside.set()
            time.sleep(0.3)
            return tag(posts, policy)  # it starts threads while the fork waits

    def in_the_child():
        assert not lock.locked()
        assert detector.detect(TEXTS[0]).toxic

    monkeypatch.setattr(model, "tag", tag_under_a_lock)
    other = threading.Thread(target=list, args=[detector.detect_many(TEXTS)])
    other.start()
    inside.wait()
    child = multiprocessing.get_context("fork").Process(target=in_the_child, daemon=True)
    child.start()
    child.join(PATIENCE)
    other.join()
    assert child.exitcode == 0
    assert detector.detect(TEXTS[0]).toxic


@forks
def test_a_child_runs_a_torch_model_after_its_parent_has_used_threads(classifier):
    code = f"""
import multiprocessing, sys, torch, sinai_spans
torch.set_num_threads(2)
detector, text = sinai_spans.load(sys.argv[1]), "You are an idiot. " * 500
expected = [span.start for span in detector.detect(text).spans]
with multiprocessing.get_context("fork").Pool(1) as pool:
    found = pool.apply_async(detector.detect, [text]).get({PATIENCE})
assert [span.start for span in found.spans] == expected != []
"""
    subprocess.run([sys.executable, "-c", code, classifier], check=True)
