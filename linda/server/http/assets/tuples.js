// The tabs that page through tuples: the space's own, with their kinds, and its dead ones.

import { ask } from "./api.js";
import { h, patch } from "./dom.js";
import { action, age, badge, compact, empty, link, muted, notation, plural, queryForm, queryOf, table, who } from "./parts.js";
import { poll } from "./polling.js";

const STATES = ["visible", "held", "delayed", "any"];

export function tuples(view) {
  const { space, search, signal } = view;
  const options = STATES.map((state) => h("option", { selected: state === search.state }, state));
  const kinds = h("div.kinds");
  poll(kinds, 3, signal, async (signal) => kindsOf(space, await ask("kinds", { space }, signal)));
  const columns = () => ({
    Tuple: (row) => [notation(row.tuple), row.attempts > 0 && badge(plural(row.attempts, "failed attempt"), "warn")],
    Writer: (row) => who(row.source),
    Age: (row) => age(row.time, view.survey.now),
  });
  const none = empty("No tuples here", "Those that are written, and not yet taken, appear in this list.");
  return [kinds, pages(view, space, columns, none, h("label.short", "State", h("select", { name: "state" }, options)))];
}

export function dead(view) {
  const [space, notice] = [`${view.space}.dead`, h("p.notice", { role: "status" })];
  const retry = (row, refresh) =>
    action("Retry", view.survey.right === "read" && "This needs the write right", notice, async () => {
      const moved = await ask("revive", { space: view.space, seq: row.seq });
      refresh();
      return moved ? `${row.tuple} is back in ${view.space}.` : "That tuple had already gone.";
    });
  const columns = (refresh) => ({
    "Tuple and cause": (row) => [notation(row.tuple), row.error && traceback(row.error)],
    "Dead for": (row) => age(row.time, view.survey.now),
    Action: (row) => (row.unfinished ? muted("Repeat the eval") : retry(row, refresh)),
  });
  const none = empty("No dead tuples", "A tuple comes here when its claims keep failing, or its eval raises.");
  return [pages(view, space, columns, none), notice];
}

const traceback = (error) => h("details", h("summary", error.trimEnd().split("\n").at(-1).slice(0, 200)), h("pre", error));

function kindsOf(space, { kinds, exact }) {
  const chip = ({ template, tuples }) =>
    h("a.chip", { href: link(space, "tuples", { template }) }, notation(template), muted(exact ? "" : "≈ ", compact(tuples)));
  return kinds.length > 0 && [h("h2", "Kinds"), kinds.map(chip)];
}

/** A search form and its results. A page starts after a seq, so the millionth costs no more than the first. */
function pages(view, space, columns, none, ...fields) {
  const results = h("div");
  let [search, starts] = [view.search, [0]];
  const refresh = poll(results, 2, view.signal, async (signal) => {
    const args = { space, query: queryOf(search), state: search.state, after: starts.at(-1) };
    const { rows, more } = await ask("browse", args, signal);
    const narrowed = search.template || search.where || starts.length > 1;
    const nothing = narrowed ? empty("No matches", "Types must agree exactly: 1 is not 1.0.") : none;
    const list = rows.length ? table(rows, columns(refresh), (row) => row.seq) : nothing;
    return [h("div", list), (more || starts.length > 1) && pager(more && rows.at(-1).seq)];
  });
  function turn(to) {
    starts = to;
    refresh();
  }
  const pager = (next) =>
    h(
      "div.pager",
      h("button", { disabled: starts.length === 1, onclick: () => turn(starts.slice(0, -1)) }, "Previous"),
      muted(`Page ${starts.length}, oldest first`),
      h("button", { disabled: !next, onclick: () => turn([...starts, next]) }, "Next"),
    );
  function submit(given) {
    view.remember((search = given));
    patch(results, h("p.muted", "Searching…"));
    turn([0]);
  }
  return [queryForm(search, "Search", submit, fields), results];
}
