// The tab that shows events as they happen. It subscribes only while it is open.

import { follow, Refusal } from "./api.js";
import { h, patch } from "./dom.js";
import { badge, clock, empty, muted, notation, plural, queryForm, queryOf, refused, table, who } from "./parts.js";
import { sleep } from "./polling.js";

const KEPT = 100;
const BETWEEN_DRAWS = 250; // milliseconds
const TONES = { out: "good", in: "info", expire: "warn" };
const COLUMNS = {
  Event: (event) => badge(event.kind ?? "gap", TONES[event.kind]),
  Tuple: (event) => (event.kind ? notation(event.tuple) : muted(`${plural(event.missed, "event")} came too fast to show`)),
  Writer: (event) => event.kind && who(event.source),
  Written: (event) => event.kind && h("time", clock(event.time)),
};

const quiet = () => empty("Listening", "Whatever is written, published, taken or expires from now on appears here.");

export function tail(view) {
  const list = h("div");
  let [unseen, paused, current, due] = [[], false, null, null];

  /** Only new rows are built, and a few times a second, so that a busy space leaves the page responsive. */
  function draw() {
    due = null;
    if (paused || !unseen.length) return;
    const [fresh, body] = [table(unseen.splice(0).reverse(), COLUMNS), list.querySelector("tbody")];
    if (!body) return list.replaceChildren(fresh);
    body.prepend(...fresh.tBodies[0].rows);
    while (body.rows.length > KEPT) body.lastChild.remove();
  }

  async function listen(search) {
    current?.abort();
    [current, unseen] = [new AbortController(), []];
    list.replaceChildren();
    const signal = AbortSignal.any([view.signal, current.signal]);
    while (!signal.aborted) {
      try {
        for await (const batch of follow("tail", { space: view.space, query: queryOf(search) }, signal)) {
          if (!list.querySelector("table, .empty")) patch(list, quiet());
          unseen = [...unseen, ...batch].slice(-KEPT);
          due ??= setTimeout(draw, BETWEEN_DRAWS);
        }
      } catch (error) {
        if (error instanceof Refusal) return patch(list, refused(error));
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
