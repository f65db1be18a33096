// Requests to the server, and the login that goes with them.

import { breathe, pause, untilVisible } from "./pacing.js";

const TOKEN = "tidewell.token";
const NUMBER_OIDS = [20, 21, 23, 700, 701, 1700];
const TIME_OIDS = [1082, 1114, 1184];
const SHUTDOWN = "57P01";
const SLICE_MILLISECONDS = 20;

/** What the server said, with its SQLSTATE as `code`. */
export class ServerError extends Error {
  constructor({ message, sqlstate, detail, hint, position, line }) {
    super(message);
    Object.assign(this, { code: sqlstate, detail, hint, position, line });
  }
}

export class ConnectionLost extends Error {
  message = "The connection to the server was lost.";
}

async function request(path, body, signal) {
  const token = sessionStorage.getItem(TOKEN);
  const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
  const sending = body && { method: "POST", body: JSON.stringify(body) };
  const response = await connected(fetch(path, { headers, signal, ...sending }), signal);
  if (response.ok) return response;
  if (response.status === 401 && path !== "login") location.reload(); // The login has ended.
  // Any other answer is a proxy's.
  throw await response.json().then(
    (report) => new ServerError(report),
    () => new ConnectionLost(),
  );
}

async function connected(promise, signal) {
  try {
    return await promise;
  } catch {
    signal?.throwIfAborted();
    throw new ConnectionLost();
  }
}

/** The user, whether that is a superuser, and whether the server asks for passwords. Null if not logged in. */
export async function whoAmI() {
  try {
    return await (await request("login")).json();
  } catch (error) {
    if (error.code?.startsWith("28")) return null;
    throw error;
  }
}

export async function logIn(user, password) {
  const { token, ...identity } = await (await request("login", { user, password })).json();
  if (token) sessionStorage.setItem(TOKEN, token);
  return identity;
}

export async function logOut() {
  try {
    await request("logout", {});
  } finally {
    sessionStorage.clear();
    location.reload();
  }
}

async function* linesOf(response, signal) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  try {
    for (let begun = "", chunk; !(chunk = await connected(reader.read(), signal)).done;) {
      const lines = chunk.value.split("\n");
      lines[0] = begun + lines[0];
      begun = lines.pop();
      yield* lines.filter(Boolean);
    }
  } finally {
    reader.cancel().catch(() => {});
  }
}

const described = (column) => ({
  ...column,
  isNumber: NUMBER_OIDS.includes(column.oid),
  isTime: TIME_OIDS.includes(column.oid),
});

/** The events of a streamed answer. Leaving the loop, or the signal, cancels what is running. */
export async function* events(path, body, signal) {
  let rested = performance.now();
  let hasEnded = false;
  for await (const line of linesOf(await request(path, body, signal), signal)) {
    signal.throwIfAborted();
    const event = JSON.parse(line);
    if (event.type === "error")
      throw event.sqlstate === SHUTDOWN ? new ConnectionLost() : new ServerError(event);
    if (event.type === "end") hasEnded = true;
    else yield event.type === "columns" ? { ...event, columns: event.columns.map(described) } : event;
    if (performance.now() - rested > SLICE_MILLISECONDS) {
      await breathe();
      rested = performance.now();
    }
  }
  if (!hasEnded) throw new ConnectionLost();
}

export const run = (sql, signal) => events("sql", { sql }, signal);

/** For each statement that gives rows, a list of objects. Only for results that are known to be small. */
export async function select(sql, signal) {
  const results = [];
  let columns;
  const field = (text, at) => [columns[at].name, columns[at].isNumber && text !== null ? Number(text) : text];
  for await (const event of run(sql, signal)) {
    if (event.type === "columns") {
      columns = event.columns;
      results.push([]);
    }
    for (const row of event.rows ?? []) results.at(-1).push(Object.fromEntries(row.map(field)));
  }
  return results;
}

/** Calls `read` again and again while the tab is in sight, less often if it is slow. */
export async function keepReading(read, onError, milliseconds, signal) {
  while (!signal.aborted) {
    const start = performance.now();
    try {
      await read();
    } catch (error) {
      if (!signal.aborted && !(error instanceof ConnectionLost)) onError(error);
    }
    await pause(Math.max(milliseconds, Math.min(8 * (performance.now() - start), 10_000)), signal);
    await untilVisible(signal);
  }
}
