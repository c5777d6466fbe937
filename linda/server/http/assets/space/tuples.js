// The tab of the space's own tuples, with their kinds.

import { link } from "../common/address.js";
import { h } from "../common/dom.js";
import { age, badge, compact, empty, muted, notation, note, plural, until, who } from "../common/parts.js";
import { queryForm, results, tupleOf } from "./search.js";

const STATES = ["visible", "held", "delayed", "any"];

export function tuples(view) {
  const kinds = view.live(async (signal) => kindsOf(view.space, await view.ask("kinds", {}, signal)), "div.chips");
  const state = h("label.short", "State", h("select", { name: "state" }, STATES.map((state) => h("option", state))));
  const columns = {
    Tuple: (row) => [tupleOf(view, view.space, row), row.attempts > 0 && [" ", badge(plural(row.attempts, "failed attempt"), "warn")]],
    Writer: (row) => who(row.source),
    Age: ({ time, due, expires }) => {
      const { now } = view.survey;
      return [age(time, now), due > now && note("due in ", until(due, now)), expires !== null && note("expires in ", until(expires, now))];
    },
  };
  const none = empty("No tuples here", "Those that are written, and not yet taken, appear in this list.");
  return [kinds, queryForm(view, "Search", state), results(view, view.space, columns, none)];
}

function kindsOf(space, { kinds, exact }) {
  const chip = ({ template, tuples }) =>
    h("a.chip", { href: link(space, "tuples", { template }), "data-key": template }, notation(template), muted(exact ? "" : "≈ ", compact(tuples)));
  return kinds.length > 0 && [h("h2", "Kinds"), kinds.map(chip)];
}
