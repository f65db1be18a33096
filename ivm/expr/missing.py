"""PostgreSQL's functions that the registry may lack. Calling one is unsupported, not a misspelling."""

import re
from functools import cache

_PATTERN = r"""
    (pg|lo|ts|txid|has|inet|xml|xpath|json|jsonb|range|brin|gin|acl|cursor_to|query_to|table_to|schema_to
     |database_to|to_reg|to_ts)(_\w+|[a-z]*)
    | \w+_(description|to_tsquery|to_tsvector) | (plain|phrase)to_tsquery
    | (int4|int8|num|ts|tstz|date)(multi)?range
    | abbrev | area | bound_box | box | broadcast | center | circle | current_query | current_time | currval
    | diagonal | diameter | family | height | host | hostmask | isclosed | isempty | isopen | lastval | line
    | lower_inc | lower_inf | lseg | masklen | netmask | network | npoints | numnode
    | path | pclose | point | polygon | popen | querytree | radius | row_security_active | set_masklen
    | setseed | setweight | slope | strip | timeofday | to_ascii | tsvector_to_array | upper_inc
    | upper_inf | width
"""


@cache
def _names() -> re.Pattern[str]:
    return re.compile(_PATTERN, re.VERBOSE)


def is_missing(name: str) -> bool:
    return _names().fullmatch(name) is not None
