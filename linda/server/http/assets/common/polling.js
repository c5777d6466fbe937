// Doing something again and again: one round at a time, and not while the tab is hidden.

import { isPrompting, Refusal, SILENCE } from "./api.js";
import { patch } from "./dom.js";
import { refused } from "./parts.js";

const running = new Set();

export const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));

/** Draw everything afresh, now that something has changed. */
export const refreshAll = () => Promise.all([...running].map((refresh) => refresh()));

/**
 * Keep `node` filled with what `draw(signal)` gives, until `signal`.
 * Returns a function that starts over at once, and whose promise is for the end of that round.
 */
export function poll(node, seconds, signal, draw) {
  let current = null;
  async function goOn(own) {
    for (await sleep(seconds); !own.aborted; await sleep(seconds)) if (!document.hidden) await round(node, own, draw);
  }
  async function refresh() {
    current?.abort();
    current = new AbortController();
    const own = AbortSignal.any([signal, current.signal]);
    await round(node, own, draw);
    goOn(own);
  }
  running.add(refresh);
  signal.addEventListener("abort", () => running.delete(refresh));
  refresh();
  return refresh;
}

/** What could not be renewed stays, but is dimmed. */
async function round(node, signal, draw) {
  const late = setTimeout(() => isPrompting() || node.classList.add("stale"), SILENCE * 1000);
  try {
    const content = await draw(signal);
    if (signal.aborted) return;
    patch(node, content);
    node.classList.remove("stale");
  } catch (error) {
    if (signal.aborted) return;
    node.classList.toggle("stale", !(error instanceof Refusal));
    if (error instanceof Refusal) patch(node, refused(error));
    else console.warn(error);
  } finally {
    clearTimeout(late);
  }
}
