"""Passwords as they are stored: SCRAM-SHA-256 verifiers, in PostgreSQL's notation."""

from __future__ import annotations

import hashlib
import hmac
import re
import secrets
from base64 import b64decode, b64encode
from contextlib import suppress
from typing import NamedTuple

from scramp import ScramException
from scramp.utils import saslprep

MAX_PASSWORD_BYTES = 1024
_ITERATIONS = 4096
_SALT_BYTES = 16
_KEY = r"([A-Za-z0-9+/]{43}=)"
_SALT = r"((?:[A-Za-z0-9+/]{4})+(?:[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?)"
_NOTATION = re.compile(rf"SCRAM-SHA-256\$(\d{{1,7}}):{_SALT}\${_KEY}:{_KEY}")
_DECOY_SEED = secrets.token_bytes()


class Verifier(NamedTuple):
    salt: bytes
    stored_key: bytes
    server_key: bytes
    iterations: int

    @staticmethod
    def of(password: str, salt: bytes | None = None, iterations: int = _ITERATIONS) -> Verifier:
        with suppress(ScramException):  # Clients use a password as it is if it cannot be normalised.
            password = saslprep(password) or password
        salt = salt or secrets.token_bytes(_SALT_BYTES)
        salted = hashlib.pbkdf2_hmac("sha256", password.encode(errors="surrogateescape"), salt, iterations)
        stored_key = hashlib.sha256(hmac.digest(salted, b"Client Key", "sha256")).digest()
        return Verifier(salt, stored_key, hmac.digest(salted, b"Server Key", "sha256"), iterations)

    def accepts(self, password: str) -> bool:
        """For HTTP, where the password itself is sent."""
        tried = Verifier.of(password, self.salt, max(self.iterations, 1))
        return hmac.compare_digest(tried.stored_key, self.stored_key)

    @staticmethod
    def parse(text: str) -> Verifier | None:
        if (match := _NOTATION.fullmatch(text)) is None:
            return None
        return Verifier(b64decode(match[2]), b64decode(match[3]), b64decode(match[4]), int(match[1]))

    @staticmethod
    def decoy(user: str) -> Verifier:
        """Matches no password. Its salt is steady, so the exchange does not tell whether the user exists."""
        salt = hmac.digest(_DECOY_SEED, user.encode(), "sha256")[:_SALT_BYTES]
        return Verifier(salt, secrets.token_bytes(32), secrets.token_bytes(32), _ITERATIONS)

    def __str__(self) -> str:
        salt, stored_key, server_key = (b64encode(part).decode() for part in self[:3])
        return f"SCRAM-SHA-256${self.iterations}:{salt}${stored_key}:{server_key}"
