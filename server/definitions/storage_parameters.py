"""PostgreSQL's options of tables and views. Those that only tune its heap are checked, and ignored."""

from __future__ import annotations

import math

from ivm.errors import unsupported
from ivm.options import invalid_option, switch
from ivm.sql.bound.tables import Options
from server.definitions.draft import Draft

_MOST = 2**31 - 1
# The least and greatest value of each, or None for a switch. These may also follow "toast.",
_VACUUM: dict[str, tuple[float, float] | None] = {
    "autovacuum_enabled": None,
    "autovacuum_freeze_max_age": (100_000, 2_000_000_000),
    "autovacuum_freeze_min_age": (0, 1_000_000_000),
    "autovacuum_freeze_table_age": (0, 2_000_000_000),
    "autovacuum_multixact_freeze_max_age": (10_000, 2_000_000_000),
    "autovacuum_multixact_freeze_min_age": (0, 1_000_000_000),
    "autovacuum_multixact_freeze_table_age": (0, 2_000_000_000),
    "autovacuum_vacuum_cost_delay": (0, 100),
    "autovacuum_vacuum_cost_limit": (1, 10_000),
    "autovacuum_vacuum_insert_scale_factor": (0, 100),
    "autovacuum_vacuum_insert_threshold": (-1, _MOST),
    "autovacuum_vacuum_scale_factor": (0, 100),
    "autovacuum_vacuum_threshold": (0, _MOST),
    "log_autovacuum_min_duration": (-1, _MOST),
    "vacuum_index_cleanup": None,
    "vacuum_truncate": None,
}
# and these may not.
STORAGE_PARAMETERS: dict[str, tuple[float, float] | None] = {
    "autovacuum_analyze_scale_factor": (0, 100),
    "autovacuum_analyze_threshold": (0, _MOST),
    "fillfactor": (10, 100),
    "oids": None,
    "parallel_workers": (0, 1024),
    "toast_tuple_target": (128, 8160),
    "user_catalog_table": None,
    **_VACUUM,
    **{f"toast.{name}": bounds for name, bounds in _VACUUM.items()},
}
_VIEW_SWITCHES = {
    "security_barrier": "A reader's conditions may be evaluated on rows that the view leaves out.",
    "security_invoker": "A view reads its inputs with its owner's privileges.",
}
VIEW_PARAMETERS = (*_VIEW_SWITCHES, "check_option")


def ignore_storage_parameters(options: Options, draft: Draft) -> None:
    for name in filter(STORAGE_PARAMETERS.__contains__, options):
        if (bounds := STORAGE_PARAMETERS[name]) is not None:
            if not bounds[0] <= _number(options[name]) <= bounds[1]:
                raise invalid_option(name, options[name], f"between {bounds[0]} and {bounds[1]}")
        elif not (name.endswith("vacuum_index_cleanup") and options[name].lower() == "auto"):
            switch(options, name)
        if name == "oids":
            if switch(options, name):
                raise unsupported("a table WITH OIDS")
        elif (name, options[name]) != ("fillfactor", "100"):  # Pages are always full.
            draft.notice(f"{name} has no effect: it tunes PostgreSQL's storage, which Tidewell does not use")


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def refuse_view_parameters(options: Options) -> None:
    """Each would change who sees or writes what, so it can only be turned off."""
    if "check_option" in options:
        raise unsupported("WITH CHECK OPTION")
    for name, instead in _VIEW_SWITCHES.items():
        if switch(options, name):
            raise unsupported(f"a view with {name}", hint=instead)
