"""Each provider's options, checked against the model's columns, in the form that its child process gets."""

from __future__ import annotations

from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import msgspec

from ivm.catalog import Model
from ivm.errors import SqlError, SqlState
from ivm.types import SqlType, definition, describe
from server.connectors.options import Options

_PATHS = {True: "/embeddings", False: "/chat/completions"}  # By whether it embeds.
_JSON_TYPES = {"bool": "boolean", "int2": "integer", "int4": "integer", "int8": "integer"} | dict.fromkeys(
    ("float4", "float8", "numeric"), "number"
)
_CHAT_NUMBERS = ("temperature", "top-p", "presence-penalty", "frequency-penalty")
_CHAT_INTEGERS = ("max-tokens", "max-completion-tokens", "seed")
_OPENAI = ("endpoint", "model", "api-key")
EMBEDDING_OPTIONS = (*_OPENAI, "dimension")
CHAT_OPTIONS = (*_OPENAI, "system-prompt", *_CHAT_NUMBERS, *_CHAT_INTEGERS)
ONNX_OPTIONS = ("model", "revision", "file", "pooling", "max-length", "threads")


class OpenAi(NamedTuple):
    url: str
    key: str | None
    embeds: bool
    parameters: dict[str, Any]  # Sent with each request.
    prompt: str | None
    inputs: tuple[str, ...]
    fields: tuple[str, ...]  # Of the JSON object that a chat answers with. None if it answers with text.


class Onnx(NamedTuple):
    model: str
    is_folder: bool
    revision: str | None
    file: str
    pooling: str
    normalize: bool
    max_length: int
    threads: int
    labels: dict[str, str]  # Each with the text that says what it means.
    scores: bool


def _misfit(message: str, hint: str | None = None) -> SqlError:
    return SqlError(SqlState.INVALID_OBJECT_DEFINITION, message, hint=hint)


def _is_text(type: SqlType) -> bool:
    return definition(type).name in ("text", "varchar")


def _is_float(type: SqlType | None) -> bool:
    return type is not None and definition(type).name in ("float4", "float8")


def embeds(model: Model) -> bool:
    return len(model.outputs) == 1 and _is_float(definition(model.result).element)


def _require_one_text(model: Model, what: str) -> None:
    if len(model.inputs) != 1 or not _is_text(model.inputs[0].type):
        raise _misfit(f"the INPUT of {what} must be one text column")


def openai(model: Model, options: Options) -> OpenAi:
    parameters: dict[str, Any] = {"model": options.text("model")}
    fields = tuple(each.name or "" for each in model.outputs)
    if embeds(model):
        _require_one_text(model, "an embedding model")
        if "dimension" in options:
            parameters["dimensions"] = options.integer("dimension", least=1)
    elif _is_text(model.result):
        fields = ()
    else:
        schema = _object_schema({name: each.type for name, each in zip(fields, model.outputs, strict=True)})
        form = {"name": "result", "strict": True, "schema": schema}
        parameters["response_format"] = {"type": "json_schema", "json_schema": form}
    for name in filter(options.__contains__, (*_CHAT_NUMBERS, *_CHAT_INTEGERS)):
        read = options.number if name in _CHAT_NUMBERS else options.integer
        parameters[name.replace("-", "_")] = read(name)
    if (key := options.get("api-key")) and not (key.isascii() and key.isprintable()):
        raise options.invalid("api-key", "one line of ASCII text")
    inputs = tuple(each.name or "" for each in model.inputs)
    url = _url(options, embeds(model))
    return OpenAi(url, key, embeds(model), parameters, options.get("system-prompt"), inputs, fields)


def _url(options: Options, embeds: bool) -> str:
    """The endpoint may be the service's base, or the whole address."""
    try:
        parts = urlsplit(options.text("endpoint", "https://api.openai.com/v1"))
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise options.invalid("endpoint", "an http or https URL")
    path = parts.path.rstrip("/")
    if path.endswith(_PATHS[not embeds]):
        message = f"the endpoint {_PATHS[not embeds]} does not fit the model's OUTPUT"
        raise _misfit(
            message, "An embedding is one column of type real[]. Any other OUTPUT comes from a chat."
        )
    return parts._replace(path=path.removesuffix(_PATHS[embeds]) + _PATHS[embeds]).geturl()


def _object_schema(fields: dict[str, SqlType]) -> dict[str, Any]:
    properties = {name: _schema(type) for name, type in fields.items()}
    return {
        "type": "object",
        "properties": properties,
        "required": list(fields),
        "additionalProperties": False,
    }


def _schema(type: SqlType) -> dict[str, Any]:
    form = definition(type)
    if form.element:
        return {"type": "array", "items": _schema(form.element)}
    if type.fields is not None:
        return _object_schema({each.name: each.type for each in type.fields})
    if type.enum is not None:
        return {"type": "string", "enum": list(type.enum.labels)}
    if form.name in ("json", "jsonb", "bytea"):
        hint = "Declare each field as a column, or take the reply as text and cast it."
        raise _misfit(f"a chat model cannot have an output of type {describe(type)}", hint)
    return {"type": _JSON_TYPES.get(form.name, "string")}


def onnx(model: Model, options: Options) -> Onnx:
    _require_one_text(model, "an onnx model")
    first, *others = (each.type for each in model.outputs)
    if not embeds(model) and not (_is_text(first) and len(others) < 2 and all(map(_is_float, others))):
        message = "the OUTPUT of an onnx model must be an embedding, or a label and perhaps its score"
        raise _misfit(message, "Write OUTPUT (embedding real[]), or OUTPUT (label text, score real).")
    if not all(map(find_spec, ("onnxruntime", "tokenizers", "huggingface_hub"))):
        hint = "Run pip install 'tidewell[onnx]'."
        raise SqlError(SqlState.FEATURE_NOT_SUPPORTED, 'provider "onnx" is not installed', hint=hint)
    name = options.text("model")
    is_folder = name.startswith(("/", ".")) or Path(name).is_dir()
    if is_folder and "revision" in options:
        raise _misfit('a model in a folder has no "revision"')
    at_top = is_folder and Path(name, "model.onnx").is_file()
    return Onnx(
        name,
        is_folder,
        options.get("revision"),
        options.text("file", "model.onnx" if at_top else "onnx/model.onnx"),
        options.choice("pooling", ("mean", "cls"), "mean"),
        options.switch("normalize", True),
        options.integer("max-length", 256, least=8, most=32768),
        options.integer("threads", 1, least=1, most=256),
        {} if embeds(model) else _labels(options),
        bool(others),
    )


def _labels(options: Options) -> dict[str, str]:
    expected = "a JSON list of labels, or a JSON object from each label to a description"
    try:
        given = msgspec.json.decode(options.text("labels"), type=list[str] | dict[str, str])
    except msgspec.DecodeError:
        raise options.invalid("labels", expected) from None
    if not given:
        raise options.invalid("labels", expected)
    return given if isinstance(given, dict) else dict(zip(given, given, strict=True))
