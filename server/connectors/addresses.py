"""Where another database is, from a URL in JDBC's form or its own, or from separate options."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlsplit

from ivm.errors import SqlError, SqlState, unsupported
from server.connectors.options import Options

POSTGRES, MYSQL = "postgresql", "mysql"
OPTIONS = ("url", "hostname", "port", "database-name", "username", "password")
CONNECT_SECONDS = 5

_SCHEMES = {"postgres": POSTGRES, "postgresql": POSTGRES, "mysql": MYSQL, "mariadb": MYSQL}
_PORTS = {POSTGRES: 5432, MYSQL: 3306}
_PARAMETERS = {
    POSTGRES: ("sslmode", "sslrootcert", "sslcert", "sslkey", "sslpassword", "ssl", "currentSchema"),
    MYSQL: ("sslMode", "serverSslCert", "useSSL"),
}


@dataclass(frozen=True, slots=True)
class Address:
    product: str
    host: str
    port: int
    database: str
    user: str
    password: str = field(repr=False)
    parameters: Mapping[str, str] = field(repr=False)


def address_of(options: Options, products: Collection[str]) -> Address:
    """A separate option wins over the URL's part."""
    try:
        url = urlsplit(
            options.text("url", f"{POSTGRES}://" if "hostname" in options else None).removeprefix("jdbc:")
        )
        port, parameters = url.port, dict(parse_qsl(url.query, strict_parsing=True))
        if url.fragment or "@" in url.path or not (url.hostname or "hostname" in options):
            raise ValueError
    except ValueError:
        # It is not shown, since there is no telling which part of it is the password.
        raise SqlError(
            SqlState.INVALID_PARAMETER_VALUE,
            'option "url" is not of the form postgresql://user:password@host:port/database',
            hint='Percent-encode special characters, or use the options "username" and "password".',
        ) from None
    if (product := _SCHEMES.get(url.scheme, "")) not in products:
        raise unsupported(f'a "{url.scheme}" URL for connector "{options.text("connector")}"')
    user = parameters.pop("user", unquote(url.username or ""))
    password = parameters.pop("password", unquote(url.password or ""))
    for name in parameters:
        if name not in _PARAMETERS[product]:
            hint = f"The parameters are user, password, {', '.join(_PARAMETERS[product])}."
            raise unsupported(f'the URL parameter "{options.scrub(name)}"', hint=hint)
    return Address(
        product,
        options.text("hostname", unquote(url.hostname or "")),
        options.integer("port", port or _PORTS[product], least=1, most=65535),
        options.text("database-name", unquote(url.path[1:]) or None),
        options.text("username", user or None),
        options.text("password", password),
        parameters,
    )
