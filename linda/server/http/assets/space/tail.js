// The tab that shows events as they happen. It subscribes only while it is open, and marks every gap.

import { follow, Refusal } from "../common/api.js";
import { h, patch } from "../common/dom.js";
import { badge, clock, empty, expandable, muted, plural, refused, table, who } from "../common/parts.js";
import { sleep } from "../common/polling.js";
import { queryForm, queryOf } from "./search.js";

const KEPT = 100;
const BETWEEN_DRAWS = 250; // milliseconds
const TONES = { out: "good", in: "info", expire: "plain" };
const COLUMNS = {
  Event: ({ kind }) => badge(kind ?? "gap", kind ? TONES[kind] : "warn"),
  Tuple: (event) => (event.kind ? expandable(event.tuple, async () => event.whole ?? event.tuple) : muted(gapText(event))),
  Writer: (event) => event.kind && who(event.source),
  Written: (event) => event.kind && h("time", clock(event.time)),
};

/** A gap has the number of events that were `missed`, if that is known, and whether the connection `broke`. */
function gapText({ missed, broke, paused }) {
  if (!missed) return "The connection broke here, so events may be missing";
  const why = paused ? "went by while this was paused" : "came too fast to show";
  return `${plural(missed, "event")} ${why}${broke ? ", and the connection broke" : ""}`;
}

/** The last events, after one gap that stands for all the earlier ones. */
function shortened(events, paused) {
  if (events.length <= KEPT) return events;
  const dropped = events.slice(0, 1 - KEPT);
  const missed = dropped.reduce((sum, event) => sum + (event.kind ? 1 : (event.missed ?? 0)), 0);
  return [{ missed, paused, broke: dropped.some((event) => event.broke) }, ...events.slice(1 - KEPT)];
}

export function tail(view) {
  const [list, pause] = [h("div"), h("button", { type: "button", onclick: toggle }, "Pause")];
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

  function add(events) {
    unseen = shortened([...unseen, ...events], paused);
    due ??= setTimeout(draw, BETWEEN_DRAWS);
  }

  async function listen() {
    current?.abort();
    [current, unseen] = [new AbortController(), []];
    list.replaceChildren();
    const signal = AbortSignal.any([view.signal, current.signal]);
    for (let wasOpen = false; !signal.aborted; wasOpen = false, await sleep(1)) {
      try {
        for await (const events of follow("tail", { space: view.space, query: queryOf(view.search) }, signal)) {
          if (!list.hasChildNodes()) patch(list, empty("Listening", "Whatever is written, published, taken or expires from now on appears here."));
          wasOpen = true;
          add(events);
        }
      } catch (error) {
        if (error instanceof Refusal && !error.isPassing) return list.replaceChildren(refused(error));
      }
      if (wasOpen && !signal.aborted) add([{ broke: true }]);
    }
  }

  function toggle() {
    paused = !paused;
    patch(pause, paused ? "Resume" : "Pause");
    draw();
  }

  listen();
  view.onSearch(listen);
  return [queryForm(view, "Follow", pause), list];
}
