import sys
from datetime import date

import pyarrow as pa
from adbc_driver_postgresql import dbapi

with dbapi.connect(sys.argv[1]) as connection, connection.cursor() as cursor:
    print(connection.adbc_get_info()["vendor_name"], connection.adbc_get_table_types())
    (database,) = (
        connection.adbc_get_objects(catalog_filter="tidewell", db_schema_filter="public")
        .read_all()
        .to_pylist()
    )
    for table in sorted(
        database["catalog_db_schemas"][0]["db_schema_tables"], key=lambda each: each["table_name"]
    ):
        constraints = sorted(map(str, table["table_constraints"]))
        columns = sorted(table["table_columns"], key=lambda each: each["ordinal_position"])
        print(table["table_name"], table["table_type"], columns, constraints)
    for name in ("customers", "orders", "sales"):
        print(connection.adbc_get_table_schema(name))
        cursor.execute(f"SELECT * FROM {name} ORDER BY 1")
        print(cursor.fetch_arrow_table().to_pylist())
    cursor.execute("SELECT region, revenue FROM sales WHERE orders > $1 AND region = $2", (1, "eu"))
    print(cursor.fetchall())
    rows = pa.table({"n": [1, None], "s": ["a", "é"], "d": [date(2025, 1, 1), None], "l": [[1.5], []]})
    print([cursor.adbc_ingest("ingested", rows, mode=mode) for mode in ("create", "replace", "append")])
    cursor.execute("SELECT * FROM ingested")
    print(cursor.fetch_arrow_table().to_pylist())
    connection.rollback()
