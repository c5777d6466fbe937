// Doing something again and again: one round at a time, and not while the tab is hidden.

import { Refusal } from "./api.js";
import { patch } from "./dom.js";
import { refused } from "./parts.js";

const status = document.getElementById("status");

export const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));

function report(live) {
  status.className = live ? "live" : "lost";
  patch(status, live ? "Live" : "Cannot reach the server. Trying again…");
  document.body.classList.toggle("stale", !live);
}

/** Keep `node` filled with what `draw(signal)` gives, until `signal`. Returns a function that starts over at once. */
export function poll(node, seconds, signal, draw) {
  let current = null;
  async function run() {
    current?.abort();
    current = new AbortController();
    const own = AbortSignal.any([signal, current.signal]);
    while (!own.aborted) {
      if (!document.hidden || !node.hasChildNodes()) await round(node, own, draw);
      await sleep(seconds);
    }
  }
  run();
  return run;
}

async function round(node, signal, draw) {
  try {
    const content = await draw(signal);
    if (signal.aborted) return;
    patch(node, content);
    report(true);
  } catch (error) {
    if (signal.aborted) return;
    if (error instanceof Refusal) patch(node, refused(error));
    else console.warn(error);
    report(error instanceof Refusal);
  }
}
