import datasets
import pandas
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sinai_spans
from sinai_spans import InputError


@pytest.mark.parametrize("model", ["lexicon", "bundled"])
def test_a_dataset_whose_first_batch_is_clean_and_a_polars_frame(model, lexicon, tmp_path):
    detector = sinai_spans.load(lexicon if model == "lexicon" else None)
    columns = {"id": [1, 2, 3], "text": ["", None, "You are a stupid idiot."]}
    expected = detector.detect_frame(columns)
    dataset = datasets.Dataset.from_dict(columns)
    mapped = dataset.map(detector.detect_frame, batched=True, batch_size=2, remove_columns="id")
    frame = detector.detect_frame(polars.DataFrame(columns))
    assert mapped.column_names == frame.columns[1:] == ["text", "toxic", "score", "spans", "label_scores"]
    for found in (mapped.to_dict(), frame.to_dict(as_series=False)):
        assert found["toxic"] == [False, False, True] and found["spans"] == list(expected["spans"])
        assert found["label_scores"][2] == (expected["label_scores"][2] or None)
    mapped.to_parquet(tmp_path / "a.parquet")
    assert pq.read_table(tmp_path / "a.parquet")["spans"].to_pylist() == list(expected["spans"])
    with pytest.raises(TypeError, match="batched=True"):
        dataset.map(detector.detect_frame)


def test_frames(lexicon):
    detector = sinai_spans.load(lexicon)
    frame = pandas.DataFrame({"Body": ["You idiot", None], "score": [1, 2], 7: [0, 0]}, index=[5, 5])
    found = detector.detect_frame(frame)
    assert found[list(frame)].equals(frame) and len(frame.columns) == 3
    assert (list(found.sinai_toxic), found.sinai_spans.iloc[0][0]["start"]) == ([True, False], 4)
    assert len(detector.detect_frame(frame[:0]).columns) == 7
    assert detector.detect_frame(pa.table({"a": ["idiot"]}), "a")["toxic"].to_pylist() == [True]
    with pytest.raises(InputError, match="column=NAME"):
        detector.detect_frame(frame.assign(text="x"))
