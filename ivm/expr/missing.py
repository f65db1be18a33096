"""PostgreSQL's functions that the registry may lack. Calling one is unsupported, not a misspelling."""

import re
from functools import cache

_PATTERN = r"""
    (pg|lo|ts|txid|has|inet|xml|xpath|json|jsonb|array|regexp|enum|range|brin|gin|acl|cursor_to|query_to
     |table_to|schema_to|database_to|to_reg|to_ts|to_json)(_\w+|[a-z]*)
    | \w+_(description|to_tsquery|to_json|to_tsvector) | (int4|int8|num|ts|tstz|date)(multi)?range
    | (plain|phrase)to_tsquery | abbrev | area | bound_box | broadcast | cardinality | center | current_query
    | current_time | currval | diagonal | diameter | family
    | generate_subscripts | height | host | hostmask | isclosed | isempty | isopen | lastval | lower_inc
    | lower_inf | masklen | netmask | network | nextval | npoints | numnode | parse_ident | pclose | popen
    | querytree | radius | row_security_active | set_masklen | setseed | setval | setweight | slope | string_to_array
    | string_to_table | strip | timeofday | to_ascii | to_char | to_date | to_number | trim_array
    | tsvector_to_array | unnest | upper_inc | upper_inf | width
"""


@cache
def _names() -> re.Pattern[str]:
    return re.compile(_PATTERN, re.VERBOSE)


def is_missing(name: str) -> bool:
    return _names().fullmatch(name) is not None
