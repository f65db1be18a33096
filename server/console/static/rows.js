// The rows that a page holds of a result, within limits. A row is a list of texts and nulls.

export const MOST_ROWS = 100_000;
const MOST_CHARACTERS = 50_000_000;
const CELL_OVERHEAD = 8;

const sizeOf = (row) => row.reduce((size, value) => size + CELL_OVERHEAD + (value?.length ?? 0), 0);

/** When a row came as a change, for the grid to light it up. */
export const arrivals = new WeakMap();

/** The first rows. `count` includes those that did not fit. */
export class FirstRows {
  kept = [];
  count = 0;
  #size = 0;

  add(rows) {
    for (const row of rows) {
      if (this.kept.length >= MOST_ROWS || this.#size > MOST_CHARACTERS) break;
      this.kept.push(row);
      this.#size += sizeOf(row);
    }
    this.count += rows.length;
  }

  get isCut() {
    return this.count > this.kept.length;
  }

  list() {
    return this.kept.slice();
  }
}

/** The end of an endless feed, newest first. */
export class LastRows {
  count = 0;
  #kept = [];
  #size = 0;

  add(rows) {
    const now = performance.now();
    for (const row of rows) {
      this.#kept.push(row);
      this.#size += sizeOf(row);
      arrivals.set(row, now);
    }
    this.count += rows.length;
    let dropped = 0;
    while (this.#kept.length - dropped > MOST_ROWS / 10 || this.#size > MOST_CHARACTERS) {
      this.#size -= sizeOf(this.#kept[dropped++]);
    }
    this.#kept.splice(0, dropped);
  }

  get isCut() {
    return this.count > this.#kept.length;
  }

  list() {
    return this.#kept.toReversed();
  }
}

/** A copy kept by SUBSCRIBE ... WITH (PROGRESS). It moves a whole tick at a time. */
export class LiveRows {
  count = 0;
  isCut = false;
  hasSnapshot = false;
  #entries = new Map();
  #pending = [];
  #size = 0;
  #pendingSize = 0;

  add(changes) {
    for (const [, isProgress, diff, ...row] of changes) {
      if (isProgress === "t") {
        this.#applyPending();
      } else {
        this.#pending.push([row, Number(diff)]);
        this.#pendingSize += sizeOf(row);
      }
      // A tick may take back every row and bring as many.
      const isTickHuge =
        this.#pending.length > MOST_ROWS + this.count || this.#pendingSize > 2 * MOST_CHARACTERS;
      this.isCut = isTickHuge || this.count > MOST_ROWS || this.#size > MOST_CHARACTERS;
      if (this.isCut) return;
    }
  }

  #applyPending() {
    const now = performance.now();
    for (const [row, diff] of this.#pending) {
      const key = JSON.stringify(row);
      const entry = this.#entries.get(key) ?? { row, copies: 0 };
      if (entry.copies === 0) this.#size += sizeOf(row);
      entry.copies += diff;
      this.count += diff;
      if (entry.copies === 0) {
        this.#entries.delete(key);
        this.#size -= sizeOf(row);
      } else {
        this.#entries.set(key, entry);
        if (this.hasSnapshot) arrivals.set(entry.row, now);
      }
    }
    this.#pending = [];
    this.#pendingSize = 0;
    this.hasSnapshot = true;
  }

  list() {
    const rows = [];
    for (const { row, copies } of this.#entries.values()) {
      for (let copy = 0; copy < copies && rows.length < MOST_ROWS; copy++) rows.push(row);
    }
    return rows;
  }
}

/** Marks the rows of `after` that `before` lacks. */
export function markArrivals(before, after) {
  const [known, now] = [new Set(before.map((row) => JSON.stringify(row))), performance.now()];
  for (const row of after) if (!known.has(JSON.stringify(row))) arrivals.set(row, now);
}

function compare(a, b, isNumber) {
  if (a === b) return 0;
  if (a === null || b === null) return a === null ? 1 : -1;
  if (!isNumber) return a < b ? -1 : 1;
  if (a === "NaN" || b === "NaN") return a === "NaN" ? 1 : -1;
  // Numbers that a double cannot tell apart differ in their last digits.
  return a - b || (a < b === (a[0] === "-") ? 1 : -1);
}

/** `order` is a list of { at, isDescending, nullsFirst }. By default null is the greatest, as in SQL. */
export function sorted(rows, columns, order) {
  if (order.length === 0) return rows;
  return rows.toSorted((a, b) => {
    for (const { at, isDescending = false, nullsFirst = isDescending } of order) {
      const sign = compare(a[at], b[at], columns[at].isNumber);
      const isReversed = a[at] === null || b[at] === null ? nullsFirst : isDescending;
      if (sign) return isReversed ? -sign : sign;
    }
    return 0;
  });
}
