// The tab of dead tuples: their causes, and then the tuples. A button acts only on those that match the search.

import { action } from "../common/actions.js";
import { changed } from "../common/address.js";
import { Refusal } from "../common/api.js";
import { h } from "../common/dom.js";
import { age, badge, empty, failure, muted, notation, note, number, plural, quoted, table, wanted, who } from "../common/parts.js";
import { queryForm, queryOf, results, tupleOf } from "./search.js";

const inSubscription = (name) => badge(["subscription ", quoted(name)], "info");
const causeOf = (cause) => (cause ? quoted(cause) : muted("No cause was recorded"));

export function dead(view) {
  const space = `${view.space}.dead`;
  const columns = {
    "Tuple and cause": (row) => [tupleOf(view, space, row), row.error && failure(row.headline, row.error)],
    From: (row) => (row.subscription ? inSubscription(row.subscription) : row.unfinished ? badge("eval", "info") : who(row.source)),
    "Dead for": (row) => age(row.time, view.survey.now),
    Actions: (row) => buttons(view, { seq: row.seq }, "", "this dead tuple", notation(row.tuple)),
  };
  const none = empty("No dead tuples", "A tuple comes here when its claims keep failing, or its eval raises.");
  const causes = view.live(async (signal) => causesOf(view, await view.ask("causes", { query: queryOf(view.search) }, signal)), "div.causes");
  return [queryForm(view, "Search"), causes, results(view, space, columns, none)];
}

function causesOf(view, { causes, total, tuples, exact }) {
  const [chosen, count] = [view.search.cause, (tuples) => `${exact ? "" : "≈\u00a0"}${number(tuples)}`];
  const many = (tuples) => `${exact ? "" : "about "}${plural(tuples, "dead tuple")}`;
  const meanwhile = (what) => h("p.muted", `Any that die ${what} before you confirm are discarded too.`);
  const columns = {
    Count: ({ tuples }) => h("b", count(tuples)),
    Cause: ({ cause, headline, evals, subscriptions }) => [
      h("a", { href: changed({ cause }), "aria-current": cause === chosen && "true" }, causeOf(cause)),
      evals > 0 && [" ", badge(plural(evals, "eval"), "info")],
      subscriptions.map((name) => [" ", inSubscription(name)]),
      headline !== cause && note("Latest: ", quoted(headline)),
    ],
    "Last died": ({ last }) => [age(last, view.survey.now), " ago"],
    Actions: ({ cause, tuples }) => buttons(view, { cause }, " these", many(tuples), [h("p", causeOf(cause)), meanwhile("of this cause")]),
  };
  const title = h("h2", plural(total, "cause"));
  const all = total > 1 && buttons(view, {}, " all", many(tuples), meanwhile("in this space"));
  const unlisted = total > causes.length && h("p.muted", `Only the ${causes.length} commonest are listed.`);
  const shown = chosen === undefined ? h("h2", "Tuples") : [h("h2", "Tuples of one cause"), causeOf(chosen), h("a", { href: changed({ cause: undefined }) }, "Show every cause")];
  return [
    total > 0 && [h("div.heading", title, muted(`of ${many(tuples)}`), all), table(causes, columns, ({ cause }) => `/${cause}`), unlisted],
    (total > 0 || chosen !== undefined) && h("div.heading.next", { "data-key": "tuples" }, shown),
  ];
}

/** Retry and Discard, for the matches that `choice` picks: by their `cause`, by one `seq`, or all. */
function buttons(view, choice, suffix, what, about) {
  const [has, { template = "(...)", where }] = [view.survey.right, view.search];
  const args = { query: queryOf(view.search), ...choice };
  const narrowed = !choice.seq && (view.search.template || where) && h("div", "Only those that match ", wanted({ template, where }));
  const question = { title: `Discard ${what}?`, text: [about, narrowed, h("p", "This cannot be undone.")], verb: "Discard" };
  async function retry() {
    const [count, left, why] = await view.ask("retry", args);
    if (left) throw new Refusal(`Retried ${plural(count, "tuple")}, and ${number(left)} stayed dead: ${why}`);
    return count ? `Retried ${plural(count, "tuple")}.` : "There was nothing left to retry.";
  }
  async function discard() {
    const count = await view.ask("clear", { ...args, space: `${view.space}.dead` });
    return count ? `Discarded ${plural(count, "tuple")}.` : "There was nothing left to discard.";
  }
  return h("div.buttons", action(`Retry${suffix}`, { has }, retry), action(`Discard${suffix}`, { has, question }, discard));
}
