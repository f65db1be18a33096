"""A text encoder in ONNX form: an embedding of each text, or the nearest of some labels."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from huggingface_hub.utils.tqdm import disable_progress_bars
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation

from ivm.errors import SqlError, SqlState
from server.models.settings import Onnx
from server.python.child.awaiting import Predictor

_INPUTS = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
_CHARACTERS_PER_TOKEN = 100  # No vocabulary averages more, so the rest of a text need not be tokenized.
_TOKENS_AT_ONCE = 2048  # Attention takes memory by the square of the length, for each text of a run.


def open_encoder(settings: Onnx) -> Predictor:
    encoder = _Encoder(settings)
    if not settings.labels:
        return lambda texts: encoder.embed(texts, settings.normalize).tolist()
    names = list(settings.labels)
    meanings = encoder.embed(list(settings.labels.values()), normalize=True)

    def nearest(texts: list[str]) -> list[Any]:
        similarities = encoder.embed(texts, normalize=True) @ meanings.T
        labels = [names[at] for at in similarities.argmax(axis=1)]
        return (
            list(zip(labels, similarities.max(axis=1).tolist(), strict=True)) if settings.scores else labels
        )

    return nearest


def _file(settings: Onnx, name: str) -> str:
    if not settings.is_folder:
        disable_progress_bars()
        return str(hf_hub_download(settings.model, name, revision=settings.revision))
    if not (path := Path(settings.model, name)).is_file():
        raise SqlError(SqlState.UNDEFINED_FILE, f'file "{path}" does not exist')
    return str(path)


class _Encoder:
    def __init__(self, settings: Onnx) -> None:
        self._settings = settings
        tokenizer = Tokenizer.from_file(_file(settings, "tokenizer.json"))
        self._padding = tokenizer.padding.pad_id if tokenizer.padding else 0
        tokenizer.padding, tokenizer.truncation = None, Truncation(settings.max_length)
        self._tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = settings.threads
        options.add_session_config_entry(
            "session.intra_op.allow_spinning", "0"
        )  # The server needs the cores.
        self._session = onnxruntime.InferenceSession(
            _file(settings, settings.file), options, providers=["CPUExecutionProvider"]
        )
        self._inputs = [each.name for each in self._session.get_inputs()]
        outputs = {each.name for each in self._session.get_outputs()}
        self._output = next(filter(outputs.__contains__, ("last_hidden_state", "token_embeddings")), None)
        if self._output is None or not _INPUTS.keys() >= set(self._inputs):
            found = f"It takes {', '.join(self._inputs)}, and gives {', '.join(sorted(outputs))}."
            raise SqlError(
                SqlState.FEATURE_NOT_SUPPORTED, "the ONNX model is not a text encoder", detail=found
            )

    def embed(self, texts: Sequence[str], normalize: bool) -> NDArray[np.float32]:
        """Texts of like length run together, so that little of the work is padding."""
        longest = self._settings.max_length * _CHARACTERS_PER_TOKEN
        encodings = self._tokenizer.encode_batch([text[:longest] for text in texts])
        order = sorted(range(len(texts)), key=lambda at: -len(encodings[at]))
        parts, done = [], 0
        while done < len(order):
            length = len(encodings[order[done]])
            run = order[done : done + max(_TOKENS_AT_ONCE // max(length, 1), 1)]
            parts.append(self._run([encodings[at] for at in run], length))
            done += len(run)
        vectors: NDArray[np.float32] = np.concatenate(parts)[np.argsort(order)]
        if normalize:
            vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
        return vectors

    def _run(self, encodings: Sequence[Any], length: int) -> NDArray[np.float32]:
        given = {name: np.zeros((len(encodings), length), np.int64) for name in _INPUTS}
        given["input_ids"][:] = self._padding
        for name, field in _INPUTS.items():
            for row, encoding in zip(given[name], encodings, strict=True):
                values = getattr(encoding, field)
                row[: len(values)] = values
        (states,) = self._session.run([self._output], {name: given[name] for name in self._inputs})
        mask = given["attention_mask"][:, :, None].astype(np.float32)
        pooled = states[:, 0] if self._settings.pooling == "cls" else (states * mask).sum(1) / mask.sum(1)
        return np.asarray(pooled, np.float32)
