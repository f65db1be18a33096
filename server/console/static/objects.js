// The tables, views, sources, sinks and jobs that the role may see, made from the tidewell.* relations.

import { duration, short } from "./format.js";
import { identifier } from "./sql/tokens.js";

const FOR_ALL = `
SELECT oid, schema, name, connector, rows, bytes, rows_written, errors FROM tidewell.tables
WHERE NOT starts_with(schema, 'pg_temp') ORDER BY oid;
SELECT oid, schema, name, state, rows, bytes, state_bytes, rows_in, rows_out, extract(epoch FROM time) AS seconds,
       errors, late_rows, fill_progress FROM tidewell.views ORDER BY oid;
SELECT oid, name, input_oid FROM tidewell.dependencies ORDER BY oid, input_oid;`;
const FOR_SUPERUSERS = `
SELECT oid, schema, name, job, connector, state, position, lag, rows, rejected, last_error
FROM tidewell.sources ORDER BY oid;
SELECT oid, name, state, target, connector, mode, delivered_rows, extract(epoch FROM lag) AS lag, last_error
FROM tidewell.jobs ORDER BY oid;`;

export const objectsQuery = (isSuperuser) => FOR_ALL + (isSuperuser ? FOR_SUPERUSERS : "");

export const linkTo = (object) => `#/object/${object.oid}`;

export const isInTrouble = (object) => ["failed", "failing", "retrying", "paused"].includes(object.state);

/** A source's is in messages, files or bytes, and a job's in time. */
export function lagOf({ kind, lag }) {
  if (lag == null) return null;
  return kind === "job" ? duration(lag) : short(lag);
}

function named({ oid, schema, name }, kind) {
  const label = schema && schema !== "public" ? `${schema}.${name}` : name;
  const sqlName = schema ? `${identifier(schema)}.${identifier(name)}` : null;
  return { oid, kind, name, label, sqlName, errors: 0, late: 0, inputs: [], readers: [] };
}

/** By oid. `count` only rises, and gives the rate. `isStored` objects can be read without asking another system. */
export function objectsOf([tables, views, dependencies, sources = [], jobs = []]) {
  const objects = new Map();
  const add = (row, kind, fields) =>
    objects.set(row.oid, Object.assign(objects.get(row.oid) ?? named(row, kind), fields));
  for (const table of tables) {
    const { connector, rows, bytes, errors } = table;
    const stored = (!connector || rows > 0) && { isStored: true, rows, bytes };
    add(table, connector ? "source" : "table", {
      connector,
      errors: errors ?? 0,
      count: table.rows_written,
      ...stored,
    });
  }
  for (const view of views) {
    add(view, "view", {
      state: view.fill_progress !== null ? "filling" : view.state === "error" ? "failing" : view.state,
      isStored: view.rows !== null,
      rows: view.rows,
      bytes: view.bytes,
      stateBytes: view.state_bytes,
      count: view.rows_out,
      rowsIn: view.rows_in,
      seconds: view.seconds,
      errors: view.errors ?? 0,
      late: view.late_rows ?? 0,
      progress: view.fill_progress,
    });
  }
  for (const source of sources) {
    const { connector, state, position, lag, job } = source;
    const progress = { count: source.rows, errors: source.rejected ?? 0, lastError: source.last_error };
    add(source, "source", { connector, state, position, lag, job, ...progress });
  }
  for (const job of jobs) {
    const { state, target, connector, mode, lag } = job;
    add(job, "job", {
      state,
      target,
      connector,
      mode,
      lag,
      count: job.delivered_rows,
      lastError: job.last_error,
    });
  }
  for (const each of dependencies) {
    const input = objects.get(each.input_oid);
    // A job's temporary target is listed nowhere else.
    if (input?.kind === "job" && !objects.has(each.oid)) add(each, "sink", { connector: input.connector });
    const reader = objects.get(each.oid);
    if (!input || !reader || reader.inputs.includes(input)) continue;
    reader.inputs.push(input);
    input.readers.push(reader);
  }
  for (const object of objects.values()) {
    const writers = object.inputs.filter((input) => input.kind === "job");
    if (object.connector && !object.state && writers.length) {
      Object.assign(object, { kind: "sink", count: writers.reduce((sum, job) => sum + job.count, 0) });
    }
  }
  return objects;
}
