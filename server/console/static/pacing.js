// Waiting, and keeping repeated work to a small share of the page's time.

/** Ends early on an abort, or on any of the [target, type] events. */
export function pause(milliseconds, signal, ...events) {
  return new Promise((resolve) => {
    if (signal.aborted) return resolve();
    const listening = new AbortController();
    const end = () => {
      clearTimeout(timer);
      listening.abort();
      resolve();
    };
    const timer = Number.isFinite(milliseconds) ? setTimeout(end, milliseconds) : undefined;
    for (const [target, type] of [[signal, "abort"], ...events]) {
      target.addEventListener(type, end, { signal: listening.signal });
    }
  });
}

export const VISIBILITY = [document, "visibilitychange"];

export async function untilVisible(signal) {
  while (document.hidden && !signal.aborted) await pause(Infinity, signal, VISIBILITY);
}

/** Lets input and painting in. Unlike a timer, it is not slowed in a hidden tab. */
export function breathe() {
  return new Promise((resolve) => {
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = () => {
      port1.close();
      resolve();
    };
    port2.postMessage(null);
  });
}

/** However often the result is called, `paint` takes at most a fifth of the time, and the last call counts. */
export function paced(paint) {
  let isDue = false;
  let earliest = 0;
  const run = () => {
    const start = performance.now();
    isDue = false;
    paint();
    earliest = performance.now() + Math.max(80, 4 * (performance.now() - start));
  };
  return () => {
    if (!isDue) setTimeout(() => requestAnimationFrame(run), earliest - performance.now());
    isDue = true;
  };
}
