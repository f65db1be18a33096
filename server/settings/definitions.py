"""Every setting: its default, what it may be set to, and whether clients are told when it changes."""

from dataclasses import dataclass

from ivm.errors import SqlError, SqlState
from server.settings import checks, flink
from server.settings.checks import Check, boolean, duration, one_of, only
from server.settings.tuning import TUNING

VERSION = "0.1.0"
NO_ROLE = "none"
MESSAGE_LEVELS = ("debug5", "debug4", "debug3", "debug2", "debug1", "log", "notice", "warning", "error")


@dataclass(frozen=True, slots=True)
class Setting:
    name: str
    default: str
    description: str
    check: Check | None = None  # None if it cannot be changed.
    reported: bool = False


_ON = only(boolean, "on")
_OFF = only(boolean, "off")
_INTERVAL_STYLE = only(one_of("postgres", "postgres_verbose", "sql_standard", "iso_8601"), "postgres")
_C_LOCALE = only(checks.anything, "C", "POSIX")
_EMPTY = only(checks.anything, "")

_SETTINGS = (
    Setting("application_name", "", "The client's name for itself.", checks.printable, reported=True),
    Setting("array_nulls", "on", "NULL in an array's text is a null element.", _ON),
    Setting("bytea_output", "hex", "How bytea is written.", only(one_of("escape", "hex"), "hex")),
    Setting("check_function_bodies", "on", "Whether CREATE FUNCTION checks the body.", boolean),
    Setting("client_encoding", "UTF8", "The client's character set.", checks.encoding, reported=True),
    Setting("client_min_messages", "notice", "The least severe message sent.", one_of(*MESSAGE_LEVELS)),
    Setting("DateStyle", "ISO, MDY", "How dates are written and read.", checks.date_style, reported=True),
    Setting("default_table_access_method", "heap", "How tables are stored.", only(checks.anything, "heap")),
    Setting("default_tablespace", "", "Where tables are stored.", _EMPTY),
    Setting("default_transaction_deferrable", "off", "Only affects serializable transactions.", boolean),
    Setting("default_transaction_isolation", "read committed", "Of each new transaction.", checks.isolation),
    Setting("default_transaction_read_only", "off", "Of each new transaction.", boolean, reported=True),
    Setting("escape_string_warning", "on", "Only affects non-standard strings.", boolean),
    Setting("extra_float_digits", "1", "Above 0, floats are written exactly.", checks.Integer(-15, 3)),
    Setting("idle_in_transaction_session_timeout", "0", "Ends a session that idles in a block.", duration),
    Setting("idle_session_timeout", "0", "Ends a session that idles outside a block.", duration),
    Setting("in_hot_standby", "off", "Whether this is a standby.", reported=True),
    Setting("integer_datetimes", "on", "Times are counts of microseconds.", reported=True),
    Setting("IntervalStyle", "postgres", "How intervals are written.", _INTERVAL_STYLE, reported=True),
    Setting("is_superuser", "on", "Whether the user may do everything.", reported=True),
    Setting("jit", "off", "Allows compiling queries, which is never done.", boolean),
    Setting("lc_collate", "C", "Text sorts by code point."),
    Setting("lc_ctype", "C.UTF-8", "The locale that classifies characters."),
    Setting("lc_messages", "C", "The language of messages.", _C_LOCALE),
    Setting("lc_monetary", "C", "The locale for amounts of money.", _C_LOCALE),
    Setting("lc_numeric", "C", "The locale for numbers.", _C_LOCALE),
    Setting("lc_time", "C", "The locale for dates and times.", _C_LOCALE),
    Setting("lock_timeout", "0", "Cancels a statement that waits longer for a lock.", duration),
    Setting("max_connections", "", "The most sessions at one time."),
    Setting("max_identifier_length", "63", "Longer names are cut to this many bytes."),
    Setting("max_index_keys", "32", "The most columns in an index."),
    Setting(
        "password_encryption",
        "scram-sha-256",
        "How passwords are stored.",
        only(one_of("md5", "scram-sha-256"), "scram-sha-256"),
    ),
    Setting("quote_all_identifiers", "off", "Whether generated SQL quotes every name.", _OFF),
    Setting("role", NO_ROLE, "The role whose privileges apply, if not the session's.", checks.anything),
    Setting("row_security", "on", "Only affects tables with policies.", boolean),
    Setting("search_path", '"$user", public', "The schemas searched for a name.", checks.search_path),
    Setting("server_encoding", "UTF8", "The character set of stored text.", reported=True),
    Setting(
        "server_version", f"15.0 (tidewell {VERSION})", "The PostgreSQL that is followed.", reported=True
    ),
    Setting("server_version_num", "150000", "The same, as a number."),
    Setting("session_authorization", "", "The session's user.", checks.anything, reported=True),
    Setting(
        "session_replication_role",
        "origin",
        "Foreign keys are always checked.",
        only(one_of("origin", "replica", "local"), "origin", "local"),
    ),
    Setting("ssl", "", "Whether the server offers TLS."),
    Setting("standard_conforming_strings", "on", "Backslashes in strings are plain.", _ON, reported=True),
    Setting("statement_timeout", "0", "Cancels a statement that runs longer.", duration),
    Setting(
        "synchronous_commit",
        "on",
        "A commit is on disk before it is answered.",
        only(one_of("local", "remote_write", "remote_apply", "on", "off"), "on", "local"),
    ),
    Setting(
        "temp_file_limit", "-1", "A session's files have no limit.", only(checks.Integer(-1, unit="kB"), "-1")
    ),
    Setting("temp_tablespaces", "", "Where temporary tables are stored.", _EMPTY),
    Setting("tidewell.continuous", "auto", "Whether INSERT ... SELECT starts a job.", checks.auto_or_boolean),
    Setting("tidewell.list_materialized_views", "on", "Whether information_schema has them.", boolean),
    Setting(flink.STATE_TTL, "0", "The state_ttl of new views and jobs. 0 is never.", flink.state_ttl),
    Setting(
        "TimeZone", "UTC", "The zone in which times are written and read.", checks.time_zone, reported=True
    ),
    Setting("transaction_deferrable", "off", "Only affects serializable transactions.", boolean),
    Setting("transaction_isolation", "read committed", "Of this transaction.", checks.isolation),
    Setting("transaction_read_only", "off", "Of this transaction.", boolean),
    Setting("transform_null_equals", "off", "Whether = NULL means IS NULL.", _OFF),
    Setting("xmloption", "content", "Only affects the xml type.", one_of("content", "document")),
    *(
        Setting(name, default, "Tunes PostgreSQL, and has no effect.", check)
        for name, (default, check) in TUNING.items()
    ),
)
SETTINGS = {each.name.lower(): each for each in sorted(_SETTINGS, key=lambda each: each.name.lower())}
REPORTED = tuple(setting.name for setting in _SETTINGS if setting.reported)


def find_setting(name: str) -> Setting:
    """A name with a dot is the application's own, and holds any text."""
    key = name.lower()
    if key in SETTINGS:
        return SETTINGS[key]
    if flink.instead_of(key):
        return Setting(key, "", "", checks.anything)
    flink.refuse_others(key)
    prefix, dot, _ = key.partition(".")
    if not dot or prefix == "tidewell":
        raise unrecognized(name)
    if not all(part.replace("$", "_").isidentifier() for part in key.split(".")):
        raise SqlError(SqlState.INVALID_NAME, f'invalid configuration parameter name "{name}"')
    return Setting(key, "", "", checks.anything)


def unrecognized(name: str) -> SqlError:
    return SqlError(SqlState.UNDEFINED_OBJECT, f'unrecognized configuration parameter "{name}"')
