// Runs a script once, or keeps its last query's result live.

import { h } from "../dom.js";
import { counted, duration, whole } from "../format.js";
import { monitor } from "../monitor.js";
import { paced, pause, untilVisible } from "../pacing.js";
import { badge } from "../parts/widgets.js";
import { LastRows, LiveRows, MOST_ROWS } from "../rows.js";
import { ConnectionLost, run } from "../server.js";
import { isFeed, isQuery, isSetting, orderOf, statementsOf } from "./statements.js";

const FEED_COLUMNS = 3; // tw_time, tw_progress and tw_diff.
const NOTICEABLE_LAG_SECONDS = 3;
const UNDONE = "ROLLBACK: a script is one transaction, so all that it had not committed is undone.";
const UNKNOWN_OUTCOME =
  "Whether the script's changes were committed is not known. Look before you run it again.";

/** Runs `text`, which stands at `start` in the script, between `before` and `after`. An error gets its `place`. */
async function* runPart({ text, start }, before, after, signal) {
  try {
    yield* run(before + text + after, signal);
  } catch (error) {
    if (error.position) {
      // The server counts code points, from 1.
      const place = [...(before + text)].slice(0, error.position - 1).join("").length - before.length;
      if (place >= 0) error.place = start + place;
    }
    throw error;
  }
}

/** Hanging up would undo a script's writes, so only a lone query `mayStop` at the last row that is kept. */
async function runTogether(text, statements, output, signal, mayStop = false) {
  let hasDoneSome = false;
  try {
    for await (const event of runPart({ text, start: 0 }, "", "", signal)) {
      output.take(event);
      hasDoneSome ||= event.type === "complete";
      if (mayStop && output.rows?.isCut) break;
    }
  } catch (error) {
    if (error instanceof ConnectionLost && !statements.every(isQuery)) error.hint = UNKNOWN_OUTCOME;
    else if (error.code && hasDoneSome) output.log(UNDONE);
    throw error;
  }
}

/** A feed never ends, so what comes before it must commit first. Its own session needs the settings again. */
async function runAllButLast(script, statements, output, signal) {
  if (statements.length > 1) {
    await runTogether(script.slice(0, statements.at(-1).start), statements.slice(0, -1), output, signal);
    monitor.hurry();
  }
  return statements
    .filter(isSetting)
    .map((each) => `${each.text};\n`)
    .join("");
}

export async function runOnce(script, output, signal) {
  const statements = statementsOf(script);
  const last = statements.at(-1);
  if (last && isFeed(last)) {
    const settings = await runAllButLast(script, statements, output, signal);
    for await (const event of runPart(last, settings, "", signal)) output.take(event, LastRows);
    return;
  }
  await runTogether(script, statements, output, signal, statements.length === 1 && isQuery(last));
}

async function follow(query, settings, resultFor, signal) {
  const rows = new LiveRows();
  let result, order;
  let least = Infinity; // Of the times that a tick took to come, which takes in the difference between the clocks.
  let lag = 0;
  const paint = paced(() => {
    if (signal.aborted) return;
    result.setRows(rows.list());
    result.setStatus(
      lag > NOTICEABLE_LAG_SECONDS ? badge("late", `${duration(lag)} behind`) : badge("running", "live"),
      counted(rows.count, "row"),
      order === null && h("span.note", null, "To order live rows, name their columns in ORDER BY."),
    );
  });
  for await (const event of runPart(query, `${settings}SUBSCRIBE (`, ") WITH (PROGRESS)", signal)) {
    if (event.type === "columns") {
      const columns = event.columns.slice(FEED_COLUMNS);
      result = resultFor();
      order = orderOf(query, columns);
      result.setColumns(columns, order ?? []);
    } else if (event.type === "rows") {
      rows.add(event.rows);
      if (rows.isCut) {
        const error = new Error(
          `This result is too large to keep live: the most is ${whole(MOST_ROWS)} rows or 50 MB.`,
        );
        throw Object.assign(error, { hint: "Filter or aggregate it, or add ORDER BY and LIMIT." });
      }
      const delay = Date.now() / 1e3 - event.rows.at(-1)[0] / 1e6;
      least = Math.min(least, delay);
      lag = delay - least;
      if (rows.hasSnapshot) paint();
    }
  }
}

/** Starts afresh after a lost connection. A hidden tab lets go, since a browser has six connections to a server. */
export async function runLive(script, output, signal) {
  const statements = statementsOf(script);
  const query = statements.at(-1);
  if (!query || !isQuery(query)) return runOnce(script, output, signal);
  const settings = await runAllButLast(script, statements, output, signal);
  let result;
  const resultFor = () => (result ??= output.addResult("Live", { showsChart: true }));
  for (;;) {
    const attempt = new AbortController();
    const endIf = (condition) => () => condition() && attempt.abort(new ConnectionLost());
    document.addEventListener(
      "visibilitychange",
      endIf(() => document.hidden),
      { signal: attempt.signal },
    );
    monitor.addEventListener(
      "change",
      endIf(() => monitor.failure),
      { signal: attempt.signal },
    );
    try {
      await follow(query, settings, resultFor, AbortSignal.any([signal, attempt.signal]));
    } catch (error) {
      if (!(error instanceof ConnectionLost)) throw error;
    } finally {
      attempt.abort();
      result?.setStatus(badge("stopped", "no longer live"));
    }
    result?.setStatus(badge("retrying", "reconnecting"));
    await pause(1000, signal);
    await untilVisible(signal);
  }
}
