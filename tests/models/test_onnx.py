"""The onnx provider with a real model, which the first run downloads."""

import runpy
from decimal import Decimal
from pathlib import Path

import numpy as np
import psycopg
import pytest

MODEL = "Xenova/all-MiniLM-L6-v2"
EXAMPLE = Path(__file__).parents[2] / "examples" / "reviews"
pytestmark = pytest.mark.timeout(600)


def test_the_example_sorts_reviews_into_topics(tidewell):
    tidewell.execute((EXAMPLE / "pipeline.sql").read_text())
    for review in runpy.run_path(EXAMPLE / "customers.py")["REVIEWS"]:
        tidewell.execute("INSERT INTO reviews (stars, body) VALUES (%s, %s)", review)
    tidewell.execute("FLUSH")
    topics = [topic for (topic,) in tidewell.execute("SELECT topic FROM sorted_reviews ORDER BY id")]
    assert topics == [*np.repeat(["delivery", "price", "battery", "support"], 2), "other"]

    tidewell.execute(
        "UPDATE reviews SET body = 'It costs too much.' WHERE id = 1; DELETE FROM reviews WHERE id > 4"
    )
    tidewell.execute("FLUSH")
    assert tidewell.execute("SELECT * FROM by_topic ORDER BY topic").fetchall() == [
        ("delivery", 1, 5, 0),
        ("price", 3, Decimal("2.67"), 2),
    ]


def test_embeddings_from_a_folder_are_those_of_each_text_run_alone(tidewell, tmp_path):
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer, Truncation

    create = (
        f"CREATE MODEL m INPUT (body text) OUTPUT (e real[]) WITH (provider = onnx, model = '{tmp_path}')"
    )
    with pytest.raises(psycopg.errors.UndefinedFile, match=r"tokenizer\.json"):
        tidewell.execute(create)
    for name in ("tokenizer.json", "onnx/model.onnx"):
        (tmp_path / Path(name).name).symlink_to(hf_hub_download(MODEL, name))
    tidewell.execute(create)
    texts = [
        "A cat sits on the mat.",
        "",
        "A kitten rests on a rug.",
        "Interest rates rose. " * 10_000,
        "猫 🐈",
    ]
    source = "(SELECT * FROM unnest(%s::text[]) WITH ORDINALITY AS t (body, n))"
    found = tidewell.execute(
        f"SELECT e FROM ML_PREDICT({source}, MODEL m, DESCRIPTOR(body)) ORDER BY n", [texts]
    )
    vectors = np.array([vector for (vector,) in found])

    tokenizer = Tokenizer.from_file(str(tmp_path / "tokenizer.json")).compile()
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for text, vector in zip(texts, vectors, strict=True):
        ids = np.array([tokenizer.encode(text, padding=None, truncation=Truncation(256)).ids])
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        mean = session.run(None, given)[0][0].mean(axis=0)
        np.testing.assert_allclose(vector, mean / np.linalg.norm(mean), atol=1e-4)
    assert vectors.shape == (5, 384) and vectors[0] @ vectors[2] > 0.5 > 0.2 > vectors[0] @ vectors[3]
