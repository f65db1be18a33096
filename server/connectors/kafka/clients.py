"""From a table's `properties.*` to librdkafka's configuration, and what its clients report."""

from __future__ import annotations

import re
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer

from ivm.errors import SqlError, SqlState, unsupported
from server.connectors.options import Options

REQUEST_SECONDS = 10.0
_FIRST_WAIT_SECONDS = 0.2
# The Java client's names, which Flink scripts use.
_RENAMED = {
    "ssl.truststore.location": "ssl.ca.location",
    "ssl.truststore.certificates": "ssl.ca.pem",
    "ssl.keystore.certificate.chain": "ssl.certificate.pem",
    "ssl.keystore.key": "ssl.key.pem",
    "max.request.size": "message.max.bytes",
    "fetch.max.wait.ms": "fetch.wait.max.ms",
}
_STORE_TYPES = {"ssl.truststore.type": ("pem",), "ssl.keystore.type": ("pem", "pkcs12")}
_JAAS_SETTING = re.compile(r"""(\w+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;]+))""")
_LOST_CONTACT = (KafkaError._ALL_BROKERS_DOWN, KafkaError._AUTHENTICATION, KafkaError._SSL)


def properties(options: Options) -> dict[str, Any]:
    given = options.within("properties.")
    settings: dict[str, Any] = {"client.id": "tidewell", "log_level": 0}
    for name in given.names():
        if name == "sasl.jaas.config":
            settings |= _login(given.text(name))
        elif name in _STORE_TYPES:
            given.choice(name, _STORE_TYPES[name])
        elif name == "ssl.endpoint.identification.algorithm":
            settings[name] = given.text(name) or "none"
        else:
            settings[_RENAMED.get(name, name)] = given.text(name)
    settings["bootstrap.servers"] = given.text("bootstrap.servers")
    return settings


def _login(jaas: str) -> dict[str, str]:
    found = {name: re.sub(r"\\(.)", r"\1", "".join(value)) for name, *value in _JAAS_SETTING.findall(jaas)}
    if not re.match(r"\s*[\w.]*(Plain|Scram)LoginModule\s", jaas) or {"username", "password"} - found.keys():
        hint = "It needs a PlainLoginModule or ScramLoginModule, with a username and a password."
        raise unsupported("this sasl.jaas.config", hint=hint)
    return {"sasl.username": found["username"], "sasl.password": found["password"]}


def check_properties(options: Options) -> None:
    """A client that knows no broker checks the rest, and connects to nothing."""
    settings = properties(options)
    for name in ("bootstrap.servers", "metadata.broker.list"):
        settings.pop(name, None)
    if "transactional.id" in settings:
        raise unsupported("properties.transactional.id", hint="Use sink.transactional-id-prefix.")
    try:
        Producer(settings)
    except KafkaException as error:
        raise SqlError(
            SqlState.INVALID_PARAMETER_VALUE, f"invalid Kafka properties: {reason(error)}"
        ) from None


def reason(error: KafkaException) -> str:
    cause = error.args[0]
    return str(cause.str() if isinstance(cause, KafkaError) else cause)


class Troubles:
    """librdkafka retries by itself and in silence. This turns what it reports into exceptions."""

    def __init__(self) -> None:
        self._latest = ""
        self._failure: str | None = None

    def on_error(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._latest = re.sub(r" \(after \d+ms[^)]*\)", "", error.str())
        if error.fatal() or error.code() in _LOST_CONTACT:
            self._failure = f"cannot reach Kafka: {self._latest or error.str()}"

    def on_delivery(self, error: KafkaError | None, message: object) -> None:
        if error is not None and self._failure is None:
            self._failure = f"Kafka did not take a message: {error.str()}"

    def check(self) -> None:
        if self._failure is not None:
            raise ConnectionError(self._failure)

    def first_contact(self, client: Consumer | Producer, topic: str | None) -> Any:
        """Callbacks only run in `poll`, so it waits in growing steps, to hear of a refusal at once."""
        wait = _FIRST_WAIT_SECONDS
        while True:
            try:
                return client.list_topics(topic, timeout=wait)
            except KafkaException as error:
                client.poll(0)
                self.check()
                if (wait := 2 * wait) > REQUEST_SECONDS:
                    raise ConnectionError(f"cannot reach Kafka: {self._latest or reason(error)}") from None
