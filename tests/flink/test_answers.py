"""Tidewell gives the rows that Flink gave when `make flink ARGS=--record` was last run."""

import json

import pytest

from tests.flink.comparison import ANSWERS, differences, tidewell_functions, tidewell_streams
from tests.sql.corpus import assert_none


@pytest.mark.both_profiles
@pytest.mark.parametrize("cases", [tidewell_functions, tidewell_streams], ids=["functions", "streams"])
def test_same_rows_as_flink(cases, tidewell):
    assert_none(differences(cases(tidewell), json.loads(ANSWERS.read_text())))
