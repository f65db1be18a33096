"""Chat completions and embeddings, from any service that has OpenAI's HTTP interface."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import aiohttp
import msgspec

from ivm.errors import SqlError, SqlState
from server.models.settings import OpenAi
from server.python.child.awaiting import CallFailed, Failure, Predictor

_LARGEST_REPLY = 256 << 20
_LONGEST_QUOTE = 500
_ABOUT_THE_INPUT = (400, 413, 422, 500)
_PASSING = (408, 409, 429)  # And all from 500.


class _Message(msgspec.Struct):
    content: str | None = None
    refusal: str | None = None


class _Choice(msgspec.Struct):
    message: _Message
    finish_reason: str | None = None


class _Completion(msgspec.Struct):
    choices: list[_Choice]


class _Embedding(msgspec.Struct):
    index: int
    embedding: list[float]


class _Embeddings(msgspec.Struct):
    data: list[_Embedding]


def open_service(settings: OpenAi) -> Predictor:
    service = _Service(settings)
    return service.embed if settings.embeds else service.chat


def _error(message: str) -> SqlError:
    return SqlError(SqlState.EXTERNAL_ROUTINE_EXCEPTION, message.replace("\0", ""))


class _Service:
    def __init__(self, settings: OpenAi) -> None:
        self._settings = settings
        self._session: aiohttp.ClientSession | None = None

    async def embed(self, texts: list[str]) -> list[list[float]]:
        found = self._decoded(
            await self._post({"input": texts, "encoding_format": "float"}), _Embeddings
        ).data
        found.sort(key=lambda each: each.index)
        if [each.index for each in found] != list(range(len(texts))):
            raise CallFailed(Failure(_error("the service did not return one embedding for each input")))
        return [each.embedding for each in found]

    async def chat(self, *columns: list[Any]) -> list[Any]:
        settings = self._settings
        inputs = {name: column[0] for name, column in zip(settings.inputs, columns, strict=True)}
        (text, *others) = inputs.values()
        if others or not isinstance(text, str):
            text = msgspec.json.encode(inputs).decode()
        messages = [{"role": "system", "content": settings.prompt}] if settings.prompt else []
        reply = await self._post({"messages": [*messages, {"role": "user", "content": text}]})
        if not (choices := self._decoded(reply, _Completion).choices):
            raise CallFailed(Failure(_error("the service's reply has no choices")))
        return [self._result(choices[0])]

    def _result(self, choice: _Choice) -> Any:
        content, fields = choice.message.content, self._settings.fields
        if choice.message.refusal:
            return _error(f"the model refused: {self._quoted(choice.message.refusal)}")
        cut_short = choice.finish_reason == "length" and (fields or not content)
        if content is None or cut_short or choice.finish_reason == "content_filter":
            return _error(f'the reply is incomplete: its finish_reason is "{choice.finish_reason}"')
        if not fields:
            return content
        with suppress(msgspec.DecodeError, KeyError, RecursionError):
            found = msgspec.json.decode(content, type=dict[str, Any])
            values = tuple(found[name] for name in fields)
            return values if len(fields) > 1 else values[0]
        return _error(f"the reply is not a JSON object of {', '.join(fields)}: {self._quoted(content)}")

    async def _post(self, request: dict[str, Any]) -> bytes:
        settings = self._settings
        if self._session is None:  # The caller limits connections and time.
            connector = aiohttp.TCPConnector(limit=0)
            self._session = aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout())
        headers = {"Authorization": f"Bearer {settings.key}"} if settings.key else {}
        body = bytearray()
        try:
            # A redirect would carry the rows to a host that nobody named.
            async with self._session.post(
                settings.url, json=settings.parameters | request, headers=headers, allow_redirects=False
            ) as response:
                async for part in response.content.iter_any():
                    body += part
                    if len(body) > _LARGEST_REPLY:
                        message = f"the service's reply is larger than {_LARGEST_REPLY >> 20} MB"
                        raise CallFailed(Failure(_error(message), passing=False, by_row=True))
        except (aiohttp.ClientError, OSError) as error:
            message = f"could not reach the service: {str(error) or type(error).__name__}"
            raise CallFailed(
                Failure(SqlError(SqlState.CONNECTION_EXCEPTION, self._quoted(message)))
            ) from None
        if response.status != 200:
            raise CallFailed(self._failure(response.status, response.headers, bytes(body)))
        return bytes(body)

    def _failure(self, status: int, headers: Mapping[str, str], body: bytes) -> Failure:
        reason, code = body.decode(errors="replace"), None
        with suppress(msgspec.DecodeError, TypeError, KeyError, ValueError, RecursionError):
            said = msgspec.json.decode(body)["error"]
            reason, code = (said, None) if isinstance(said, str) else (str(said["message"]), said.get("code"))
        error = _error(f"the service answered {status}: {self._quoted(reason)}".rstrip(": "))
        if (status not in _PASSING and status < 500) or code == "insufficient_quota":
            return Failure(error, passing=False, by_row=status in _ABOUT_THE_INPUT)
        wait = _retry_after(headers)
        wait = 0.0 if wait is None and status == 429 else wait
        return Failure(error, by_row=status in _ABOUT_THE_INPUT, retry_after=wait)

    def _decoded(self, body: bytes, form: type[Any]) -> Any:
        try:
            return msgspec.json.decode(body, type=form)
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            raise CallFailed(Failure(_error(f"the service's reply cannot be read: {error}"))) from None

    def _quoted(self, text: str) -> str:
        """The key is hidden before the cut, which might leave a part of it."""
        key = self._settings.key
        return " ".join((text.replace(key, "********") if key else text).split())[:_LONGEST_QUOTE]


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """In seconds. The header has a number of them, or a date."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with suppress(KeyError, ValueError):
            if math.isfinite(number := float(headers[name])):
                return max(number * unit, 0.0)
    with suppress(KeyError, ValueError, OverflowError):
        return max(parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(), 0.0)
    return None
