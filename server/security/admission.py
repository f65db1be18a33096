"""The rules for getting in, which are fixed when the server starts."""

from __future__ import annotations

import ipaddress
import ssl
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from scramp import ScramException, ScramMechanism

from server.security.passwords import Verifier

MECHANISM = "SCRAM-SHA-256"
BINDING_MECHANISM = "SCRAM-SHA-256-PLUS"


class StartError(Exception):
    """The server cannot start. The message is for the user."""


@dataclass(frozen=True, slots=True)
class Tls:
    context: ssl.SSLContext
    channel_binding: tuple[str, str] | None  # Ties a login to this certificate.

    @staticmethod
    def load(certificate: Path, key: Path) -> Tls:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version = ssl.TLSVersion.TLSv1_2
        context.set_alpn_protocols(["postgresql"])
        try:
            context.load_cert_chain(certificate, key, password=b"")  # Never prompts for a pass phrase.
        except OSError as error:
            reason = "they are not a PEM certificate and its unencrypted key"
            reason = reason if isinstance(error, ssl.SSLError) else error.strerror or reason
            raise StartError(f"cannot use {certificate} and {key} for TLS: {reason}") from None
        binding = "tls-server-end-point", certificate.read_text("ascii", "ignore")
        try:
            ScramMechanism(BINDING_MECHANISM).make_server(Verifier.decoy, binding)
        except ScramException:  # The signature names no hash, as with Ed25519.
            return Tls(context, None)
        return Tls(context, binding)


class Admission:
    def __init__(
        self,
        password: str | None = None,
        tls_cert: Path | None = None,
        tls_key: Path | None = None,
        max_connections: int = 2000,
        startup_timeout: float = 60.0,
    ) -> None:
        if (tls_cert is None) != (tls_key is None):
            raise StartError("--tls-cert and --tls-key must be given together")
        self.superuser_verifier = Verifier.of(password) if password else None  # None trusts every client.
        self.tls = Tls.load(tls_cert, tls_key) if tls_cert and tls_key else None
        self.max_connections = max_connections
        self.max_starting = max(max_connections // 2, 16)  # Sockets that have not logged in, or only cancel.
        self.startup_timeout = startup_timeout

    def check_host(self, host: str) -> None:
        """Only a literal address is known to be loopback: a name may come to mean anything."""
        with suppress(ValueError):
            if self.superuser_verifier is not None or ipaddress.ip_address(host).is_loopback:
                return
        raise StartError(
            f"cannot listen on {host}: without TIDEWELL_PASSWORD, only a loopback address is allowed"
        )
