import subprocess

import pytest

from examples.kafka.broker import Broker, free_port
from tests.support.kafka import Kafka

LOGIN = 'org.apache.kafka.common.security.plain.PlainLoginModule required user_ann="hush-hush";'


def pytest_ignore_collect(collection_path, config):
    """The mock has no transactions, retention or logins to test."""
    return (collection_path.name == "test_real_broker.py" and not config.getoption("--kafka")) or None


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """It also takes logins over TLS, at `secure_port`."""
    directory, port = tmp_path_factory.mktemp("broker"), free_port()
    certificate, key, both = (directory / name for name in ("certificate.pem", "key.pem", "both.pem"))
    request = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=kafka -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        ["openssl", *request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True
    )
    both.write_text(key.read_text() + certificate.read_text())
    settings = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": both,
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": LOGIN,
    }
    with Broker(listeners={"SASL_SSL": port}, settings=settings) as started:
        started.secure_port, started.certificate = port, certificate
        yield started


@pytest.fixture(scope="session")
def kafka(request):
    return Kafka(request.getfixturevalue("broker").address if request.config.getoption("--kafka") else None)
