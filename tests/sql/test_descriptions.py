"""What a driver learns by preparing a statement: the types of its parameters and of its columns."""

from psycopg.pq import DiagnosticField, ExecStatus

from tests.sql.corpus import assert_none, run_file, statements


def description(connection, statement):
    result = connection.pgconn.prepare(b"", statement.encode())
    if result.status != ExecStatus.COMMAND_OK:
        return result.error_field(DiagnosticField.SQLSTATE)
    result = connection.pgconn.describe_prepared(b"")
    columns = [(result.fname(n), result.ftype(n), result.fmod(n)) for n in range(result.nfields)]
    return [result.param_type(n) for n in range(result.nparams)], columns


def test_types_are_inferred_as_in_postgres(tidewell, postgres):
    run_file("schema.sql", tidewell, postgres)

    def compare(statement):
        got, want = description(tidewell, statement), description(postgres, statement)
        return statement, None if got == want else f"got {got}, want {want}"

    assert_none(map(compare, statements("described.sql")))
