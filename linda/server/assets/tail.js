// The tab that shows events as they happen. It subscribes only while it is open.

import { follow, Refusal } from "./api.js";
import { h, patch } from "./dom.js";
import { badge, clock, empty, muted, notation, plural, queryForm, queryOf, table, who } from "./parts.js";
import { sleep } from "./polling.js";

const KEPT = 200;
const TONES = { out: "good", in: "info", expire: "warn" };
const COLUMNS = {
  Event: (event) => badge(event.kind ?? "gap", TONES[event.kind]),
  Tuple: (event) => (event.kind ? notation(event.tuple) : muted(`${plural(event.missed, "event")} came too fast to show`)),
  Writer: (event) => event.kind && who(event.source),
  Written: (event) => event.kind && h("time", clock(event.time)),
};

export function tail(view) {
  const list = h("div");
  let [events, count, paused, current] = [[], 0, false, null];

  function draw() {
    const quiet = empty("Listening", "Whatever is written, published, taken or expires from now on appears here.");
    if (!paused) patch(list, events.length ? table(events, COLUMNS, (event) => event.key) : quiet);
  }

  async function listen(search) {
    current?.abort();
    [current, events] = [new AbortController(), []];
    const signal = AbortSignal.any([view.signal, current.signal]);
    while (!signal.aborted) {
      try {
        for await (const batch of follow("tail", { space: view.space, query: queryOf(search) }, signal)) {
          events = [...batch.map((event) => ({ ...event, key: ++count })).reverse(), ...events].slice(0, KEPT);
          draw();
        }
      } catch (error) {
        if (error instanceof Refusal) return patch(list, h("pre.error", { role: "alert" }, error.message));
      }
      await sleep(1);
    }
  }

  function toggle({ target }) {
    paused = !paused;
    patch(target, paused ? "Resume" : "Pause");
    draw();
  }

  function submit(search) {
    view.remember(search);
    listen(search);
  }

  listen(view.search);
  return [queryForm(view.search, "Follow", submit, h("button", { type: "button", onclick: toggle }, "Pause")), list];
}
