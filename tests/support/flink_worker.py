"""Runs scripts on a local Flink cluster. It needs PyFlink, and so runs in an environment of its own.

Each line of input is a request and each line of output its answer, in JSON. See `flink.py`.
"""

import json
import os
import sys
from collections import Counter

from pyflink.common import Configuration
from pyflink.java_gateway import get_gateway
from pyflink.table import EnvironmentSettings, TableEnvironment

ADDITIONS = ("+I", "+U")


def final_rows(result):
    """The changelog, added up. Java's objects are read as text, since PyFlink converts only some types."""
    rows, changes = Counter(), result._j_table_result.collect()
    while changes.hasNext():
        change = changes.next()
        fields = (change.getField(place) for place in range(change.getArity()))
        row = tuple(None if field is None else str(field) for field in fields)
        rows[row] += 1 if change.getKind().shortString() in ADDITIONS else -1
    return list(rows.elements())


def answer(settings, statements):
    """A query gives its types and rows, and any other statement the seconds for which its job ran."""
    configuration = Configuration()
    for key, value in settings.items():
        configuration.set_string(key, value)
    tables = TableEnvironment.create(
        EnvironmentSettings.new_instance().with_configuration(configuration).build()
    )
    for statement in statements:
        result = tables.execute_sql(statement)
    if statement.lstrip().startswith(("INSERT", "CREATE")):
        job = result.get_job_client().get_job_execution_result().result()
        return {"seconds": job.get_net_runtime() / 1000}
    types = result._j_table_result.getResolvedSchema().getColumnDataTypes()
    return {"types": [str(type) for type in types], "rows": final_rows(result)}


def main():
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # The JVM prints too.
    for line in sys.stdin:
        try:
            reply = answer(**json.loads(line))
        except Exception as error:  # Whatever Flink raises is the client's to report.
            reply = {"error": str(error)}
        reply["process"] = get_gateway().jvm.java.lang.ProcessHandle.current().pid()
        print(json.dumps(reply), file=answers)


if __name__ == "__main__":
    main()
