"""Directories that earlier versions wrote still open, and their views go on from the stored state."""

import json
import tarfile
from contextlib import closing
from typing import get_args

import pytest

from ivm.catalog import Entry
from ivm.plan import nodes as plan
from ivm.plan.stored import packed
from ivm.plan.tree import nodes
from server.operations.verification import Verdict, verify
from server.ticks.stored_catalog import CATALOG_TRACE, load_catalog
from storage.directory import FORMAT_VERSION
from storage.store import Store
from tests.formats.make import HERE, backlog, find_model, shown
from tests.support.server import Server


def unpacked(archive, directory):
    with tarfile.open(archive) as opened:
        opened.extractall(directory, filter="data")
    return directory


@pytest.mark.parametrize("archive", sorted(HERE.glob("*.tar.xz")), ids=lambda path: path.name)
def test_it_opens_and_its_views_are_maintained(archive, tmp_path):
    data = unpacked(archive, tmp_path / "data")
    expected = json.loads((data / "expected.json").read_text())
    with Server(data, prepare=find_model) as server:
        with server.connect() as connection:
            assert shown(connection, expected["before"]) == expected["before"]
            for statement in expected["statements"]:
                connection.execute(statement)
            assert shown(connection, expected["after"]) == expected["after"]
            assert backlog(connection) == expected["backlog"] != {}
        server.stop()
    assert [finding.text for finding in verify(data) if finding.verdict is Verdict.FAULT] == []


def test_the_present_version_has_a_directory_with_every_kind_of_entry_and_plan_node(tmp_path):
    """If not, add what is missing to before.sql, and run `make fixture`."""
    with closing(Store(unpacked(HERE / f"version-{FORMAT_VERSION}.tar.xz", tmp_path))) as store:
        catalog = load_catalog(store.traces[CATALOG_TRACE])
    queries = [
        query
        for relation in catalog.relations.values()
        for query in (relation.query, relation.maintenance and relation.maintenance.query)
        if query
    ]
    used = [node for query in queries for node in nodes(packed(query).plan)]
    folds = {each.fold for node in used if isinstance(node, plan.Aggregate) for each in node.accumulators}
    assert set(get_args(Entry)) - set(map(type, catalog.entries.values())) == set()
    assert set(get_args(plan.Plan)) - set(map(type, used)) == set()
    assert set(plan.Fold) - folds == set()
