"""What a model and an async function have in common: a way to start a predictor, and limits on its calls."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ivm.catalog import Model
from ivm.errors import SqlError, SqlState
from ivm.python.code import Code
from ivm.types import SqlType
from server.connectors.options import Options
from server.models import settings
from server.python.child.awaiting import Task

_CHILD = "server.python.child"
_LIMITS = ("concurrency", "timeout", "max-retries", "retry-delay")
FUNCTION_SETTINGS = tuple(name.replace("-", "_") for name in _LIMITS)
_LONGEST_SECONDS = 86400


class Limits(NamedTuple):
    concurrency: int  # Calls under way.
    batch_size: int  # Rows in a call.
    timeout: float
    retries: int
    retry_delay: float = 0.25  # Before the first. Each later one waits twice as long.


class Service(NamedTuple):
    title: str  # 'model "m"'
    limits: Limits
    task: Callable[[], Task]  # It reads the secrets, and so may give another answer later, or raise.
    options: Options

    def shown(self, error: SqlError) -> SqlError:
        texts = (error.detail, error.hint, error.context)
        detail, hint, context = (text and self.options.scrub(text) for text in texts)
        state = error.state
        if state in (SqlState.QUERY_CANCELED, SqlState.ADMIN_SHUTDOWN):  # They would fail a whole step.
            state = SqlState.EXTERNAL_ROUTINE_EXCEPTION
        message = f"{self.title}: {self.options.scrub(error.message)}"
        return SqlError(state, message, detail=detail, hint=hint, context=context)


def _limits(options: Options, usual: Limits, names: Sequence[str] = _LIMITS) -> Limits:
    def seconds(name: str, default: float) -> float:
        if (given := options.seconds(name)) is not None and not 0 < given <= _LONGEST_SECONDS:
            raise options.invalid(name, "longer than zero, and at most a day")
        return given or default

    concurrency, timeout, retries, delay = names
    return Limits(
        options.integer(concurrency, usual.concurrency, least=1, most=1024),
        options.integer("batch-size", usual.batch_size, least=1, most=2048),
        seconds(timeout, usual.timeout),
        options.integer(retries, usual.retries, most=1_000_000),
        seconds(delay, usual.retry_delay),
    )


def function_service(code: Code, types: tuple[SqlType, ...], result: SqlType) -> Service:
    options = Options({name: value for name, value in code.settings if name != "timeout"})
    limits = _limits(options, Limits(32, 1, code.timeout, 3), FUNCTION_SETTINGS)
    opener = f"{_CHILD}.awaiting:open_function"
    task = Task(opener, (code, result), code.name, types, result, limits.concurrency, limits.timeout)
    return Service(f'function "{code.name}"', limits, lambda: task, options)


def _own_options(model: Model, options: Options) -> dict[str, str]:
    options.text("class")
    return {name: options.text(name) for name in options.names()}


def model_service(model: Model, secrets: Path) -> Service:
    options = Options(dict(model.options), secrets)
    read: Callable[[Model, Options], Any]
    known: tuple[str, ...]
    match options.choice("provider", ("openai", "onnx", "python")), settings.embeds(model):
        case "openai", True:
            opener, read, usual = "openai:open_service", settings.openai, Limits(8, 64, 60, 6)
            known = (*settings.EMBEDDING_OPTIONS, "batch-size")
        case "openai", False:
            opener, read, usual = "openai:open_service", settings.openai, Limits(16, 1, 60, 6)
            known = settings.CHAT_OPTIONS
        case "onnx", embeds:
            opener, read, usual = "onnx:open_encoder", settings.onnx, Limits(1, 32, 60, 0)
            known = (*settings.ONNX_OPTIONS, "batch-size", "normalize" if embeds else "labels")
        case _:
            opener, read, usual, known = "awaiting:open_class", _own_options, Limits(1, 64, 60, 3), ("*",)
    options.check_known(("provider", *_LIMITS, *known))
    limits, types = _limits(options, usual), tuple(each.type for each in model.inputs)

    def task() -> Task:
        given = (read(model, options),)
        return Task(
            f"{_CHILD}.{opener}", given, model.name, types, model.result, limits.concurrency, limits.timeout
        )

    return Service(f'model "{model.name}"', limits, task, options)
