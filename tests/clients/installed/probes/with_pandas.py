import sys

import pandas as pd
import sqlalchemy as sa

engine = sa.create_engine(sys.argv[1].replace("postgresql", "postgresql+psycopg2", 1))


def show(frame):
    print(frame.dtypes.to_dict(), frame.to_csv(), sep="\n")


print(sa.inspect(engine).get_materialized_view_names())
show(pd.read_sql_table("orders", engine, index_col="id"))
show(
    pd.read_sql_query("SELECT * FROM sales WHERE orders >= %(least)s ORDER BY 1", engine, params={"least": 1})
)
frame = pd.DataFrame(
    {"n": [1, 2, 3], "x": [0.5, None, 2], "s": ["a", None, "é"], "t": pd.date_range("2025", periods=3)}
)
for mode in ("fail", "replace", "append"):
    frame.to_sql("frame", engine, if_exists=mode)
for chunk in pd.read_sql("frame", engine, chunksize=4):
    show(chunk)
with engine.begin() as connection:
    connection.exec_driver_sql("DROP TABLE frame")
