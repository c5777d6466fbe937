// One space's page: its charts, its tabs, and the open tab's content.

import { ask } from "./api.js";
import { charts, record } from "./charts.js";
import { evaluators, holders, subscriptions, waiters } from "./clients.js";
import { h } from "./dom.js";
import { badge, compact, link, number } from "./parts.js";
import { poll } from "./polling.js";
import { tail } from "./tail.js";
import { dead, tuples } from "./tuples.js";

const TABS = {
  tuples: { title: "Tuples", open: tuples, count: "tuples" },
  tail: { title: "Live tail", open: tail },
  waiters: { title: "Waiters", open: waiters, count: "waiters", tone: "warn" },
  holders: { title: "Holders", open: holders, count: "held", tone: "info" },
  subscriptions: { title: "Subscriptions", open: subscriptions, count: "subscriptions" },
  evaluators: { title: "Evaluators", open: evaluators },
  dead: { title: "Dead", open: dead, count: "dead", tone: "bad" },
};

/** Returns the page's nodes, and a function that opens a tab. The charts go on while tabs come and go. */
export function spacePage(space, signal) {
  const [top, panel, samples] = [h("div"), h("section.panel"), []];
  let [survey, tab, leaving, opening] = [null, null, null, null];

  const refresh = poll(top, 1, signal, async (signal) => {
    survey = await ask("survey", { space }, signal);
    record(samples, survey);
    opening?.();
    return [heading(space, survey), charts(samples), tabs(space, tab, survey)];
  });

  function open(name, search) {
    tab = Object.hasOwn(TABS, name) ? name : "tuples";
    leaving?.abort();
    leaving = new AbortController();
    const view = {
      space,
      search,
      signal: AbortSignal.any([signal, leaving.signal]),
      remember: (search) => history.replaceState(null, "", link(space, tab, search)),
      get survey() {
        return survey;
      },
    };
    opening = () => {
      opening = null;
      panel.replaceChildren(...[TABS[tab].open(view)].flat(Infinity));
    };
    refresh();
  }

  return { nodes: [top, panel], open };
}

function heading(space, { exists, capacity }) {
  const absent = !exists && badge("nobody has used this space yet", "warn");
  return h("div.heading", h("h1", space), absent, capacity !== null && badge(`capacity ${number(capacity)}`));
}

function tabs(space, open, survey) {
  const item = ([name, { title, count, tone }]) =>
    h("a", { href: link(space, name), "aria-current": name === open && "page" }, title, survey[count] > 0 && badge(compact(survey[count]), tone));
  return h("div.tabs", { role: "navigation", "aria-label": "Views of this space" }, Object.entries(TABS).map(item));
}
