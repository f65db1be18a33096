// Asks the server about its objects each second, and keeps their rates. Its event is "change".

import { objectsOf, objectsQuery } from "./objects.js";
import { pause, VISIBILITY } from "./pacing.js";
import { select, ServerError } from "./server.js";

const SAMPLES_KEPT = 120;
const SMOOTHING = 3; // A rate is taken over so many samples.
const PATIENCE_MILLISECONDS = 15_000;
const FOR_EVER = new AbortController().signal;

class Monitor extends EventTarget {
  identity = null;
  objects = new Map();
  /** Rows written to tables and sources each second, the latest last. */
  intake = [];
  /** Why the last try failed, if it did. */
  failure = null;
  updated = null;
  #samples = [];

  async start(identity) {
    this.identity = identity;
    for (;;) {
      const start = performance.now();
      try {
        const results = await select(
          objectsQuery(identity.superuser),
          AbortSignal.timeout(PATIENCE_MILLISECONDS),
        );
        this.#take(objectsOf(results));
      } catch (error) {
        this.failure =
          error instanceof ServerError ? `The server says: ${error.message}.` : "The server does not answer.";
        this.#samples = [];
      }
      this.dispatchEvent(new Event("change"));
      const wait = document.hidden ? 10_000 : Math.min(Math.max(1000, 4 * (performance.now() - start)), 5000);
      await pause(wait, FOR_EVER, VISIBILITY, [this, "hurry"]);
    }
  }

  /** After something that has probably changed the objects. */
  hurry() {
    this.dispatchEvent(new Event("hurry"));
  }

  /** Calls `show` now if there is anything to show, and after each sample. */
  watch(show, signal) {
    this.addEventListener("change", () => this.updated && show(), { signal });
    if (this.updated) show();
  }

  #take(objects) {
    const now = performance.now();
    let intake = 0;
    for (const object of objects.values()) {
      const sample = this.#samples.find((each) => each.objects.has(object.oid));
      const growth = (field) => Math.max(object[field] - sample.objects.get(object.oid)[field], 0) || 0;
      const perSecond = (field) => (sample ? (growth(field) * 1000) / (now - sample.time) : 0);
      Object.assign(object, {
        rate: perSecond("count"),
        rateIn: perSecond("rowsIn"),
        busy: perSecond("seconds"),
      });
      const history = this.objects.get(object.oid)?.history ?? [];
      object.history = sample ? [...history.slice(1 - SAMPLES_KEPT), object.rate] : history;
      if ((object.kind === "table" || object.kind === "source") && object.inputs.length === 0)
        intake += object.rate;
    }
    if (this.#samples.length) this.intake = [...this.intake.slice(1 - SAMPLES_KEPT), intake];
    this.#samples = [...this.#samples.slice(1 - SMOOTHING), { time: now, objects }];
    Object.assign(this, { objects, failure: null, updated: Date.now() });
  }
}

export const monitor = new Monitor();
