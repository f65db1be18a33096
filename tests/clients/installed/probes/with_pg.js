const { Pool } = require("pg");
const Cursor = require("pg-cursor");

async function main() {
  const pool = new Pool({ connectionString: process.argv[2], max: 2 });
  const client = await pool.connect();
  const show = async (text, values, name) => {
    const result = await client.query({ text, values, name });
    console.log(result.command, result.rowCount, JSON.stringify(result.rows));
  };
  await show("SELECT tablename FROM pg_tables WHERE schemaname = $1 ORDER BY 1", ["public"]);
  await show("SELECT matviewname FROM pg_matviews WHERE schemaname = $1", ["public"]);
  for (const relation of ["orders", "sales"]) {
    const columns = `SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
      WHERE attrelid = $1::regclass AND attnum > 0 ORDER BY attnum`;
    await show(columns, [relation], "columns");
  }
  await show("SELECT * FROM sales WHERE region = ANY ($1) AND revenue > $2 ORDER BY 1", [["eu", "us"], 1.5]);
  const cursor = client.query(new Cursor("SELECT * FROM orders WHERE id > $1 ORDER BY id", [0]));
  console.log(JSON.stringify([await cursor.read(2), await cursor.read(2)]));
  await cursor.close();
  await show("BEGIN");
  const values = ["é'\\", ["x", null], new Date(2020, 0, 2), { a: [1] }];
  await show("INSERT INTO customers (name, tags, joined, profile) VALUES ($1, $2, $3, $4) RETURNING *", values);
  await show("INSERT INTO customers (name) VALUES ($1)", ["Ada"]).catch((e) => console.log(e.code, e.constraint));
  await show("ROLLBACK");
  client.release();
  await pool.end();
}

main();
