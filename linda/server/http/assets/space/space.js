// One space's page: its charts, its tabs, and the open tab's content.

import { link, place } from "../common/address.js";
import { ask } from "../common/api.js";
import { h, patch } from "../common/dom.js";
import { badge, compact, number } from "../common/parts.js";
import { poll } from "../common/polling.js";
import { attentionHere } from "../front/attention.js";
import { charts, record } from "./charts.js";
import { holders, waiters } from "./clients.js";
import { dead } from "./dead.js";
import { jobs, schedules } from "./jobs.js";
import { groups, subscriptions } from "./subscribers.js";
import { tail } from "./tail.js";
import { tuples } from "./tuples.js";

/** `alerts` are the kinds of finding that are shown above a tab's content. */
const TABS = {
  tuples: { title: "Tuples", open: tuples, count: (survey) => survey.tuples },
  tail: { title: "Live tail", open: tail },
  waiters: { title: "Waiters", open: waiters, count: (survey) => survey.waiters, alerts: ["deadlocks"] },
  holders: { title: "Holders", open: holders, count: (survey) => survey.held, alerts: ["deadlocks"] },
  subscriptions: { title: "Subscriptions", open: subscriptions, count: (survey) => survey.subscriptions - survey.groups },
  groups: { title: "Groups", open: groups, count: (survey) => survey.groups },
  jobs: { title: "Jobs", open: jobs, count: ({ evals }) => evals.pending + evals.running, alerts: ["unserved"] },
  schedules: { title: "Schedules", open: schedules, count: (survey) => survey.schedules },
  dead: { title: "Dead", open: dead, count: (survey) => survey.dead, tone: "bad" },
};

const openTab = () => (Object.hasOwn(TABS, place().tab) ? place().tab : "tuples");

/** The charts go on while tabs come and go, and a tab stays while its search changes. */
export function spacePage(space, signal) {
  const [top, bar, samples] = [h("div"), h("div.tabs", { role: "navigation", "aria-label": "Views of this space" }), []];
  const panel = h("section.panel", { tabindex: -1 });
  let [survey, tab, view] = [null, null, null];

  poll(top, 1, signal, async (signal) => {
    survey = await ask("survey", { space }, signal);
    record(samples, survey);
    patch(bar, tabs(space, survey));
    if (!view) update();
    return [heading(space, survey), charts(samples)];
  });

  function update() {
    if (!survey) return;
    if (tab === openTab()) return view.searchChanged();
    view?.close();
    [tab, view] = [openTab(), new View(space, () => survey, signal)];
    const { open, alerts } = TABS[tab];
    const found = alerts && view.live(async (signal) => attentionHere(await ask("attention", { only: space }, signal), alerts));
    panel.replaceChildren(...[found ?? [], open(view)].flat(Infinity));
    patch(bar, tabs(space, survey));
  }

  return { nodes: [top, bar, panel], update };
}

/** What a tab is given. All that it starts ends when it is closed. */
class View {
  #closing = new AbortController();
  #followers = [];
  #survey;

  constructor(space, survey, signal) {
    [this.space, this.#survey, this.signal] = [space, survey, AbortSignal.any([signal, this.#closing.signal])];
  }

  get survey() {
    return this.#survey();
  }

  get search() {
    return place().search;
  }

  ask(route, args, signal) {
    return ask(route, { space: this.space, ...args }, signal);
  }

  /** A node that is kept filled with what `draw(signal)` gives. */
  live(draw, selector = "div") {
    const node = h(selector);
    this.onSearch(poll(node, 2, this.signal, draw));
    return node;
  }

  onSearch(follower) {
    this.#followers.push(follower);
  }

  searchChanged() {
    for (const follower of this.#followers) follower();
  }

  close() {
    this.#closing.abort();
  }
}

function heading(space, { exists, capacity, dead }) {
  const absent = !exists && !dead && badge("nobody has used this space yet", "warn");
  return h("div.heading", h("h1", space), absent, capacity !== null && badge(`capacity ${number(capacity)}`));
}

function tabs(space, survey) {
  return Object.entries(TABS).map(([name, { title, count, tone }]) =>
    h("a", { href: link(space, name), "aria-current": name === openTab() && "page" }, title, count?.(survey) > 0 && badge(compact(count(survey)), tone)),
  );
}
