// The button that starts or stops a job or a source.

import { h } from "../dom.js";
import { monitor } from "../monitor.js";
import { select } from "../server.js";
import { identifier } from "../sql/tokens.js";
import { openDialog, problem } from "./widgets.js";

export function startOrStop({ kind, name, label, sqlName, state }) {
  const target = kind === "job" ? identifier(name) : kind === "source" && sqlName;
  if (!target || !state || state === "finished") return null;
  const verb = state === "stopped" || state === "failed" ? "Start" : "Stop";
  const onclick = async () => {
    try {
      await select(`${verb} JOB ${target}`, new AbortController().signal);
    } catch (error) {
      openDialog(`${verb} ${label}`, problem(error));
    }
    monitor.hurry();
  };
  return h("button", { onclick, "aria-label": `${verb} ${label}`, "data-target": target }, verb);
}
