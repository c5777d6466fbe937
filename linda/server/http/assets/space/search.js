// Searching by template and guard, and paging through what is found.

import { changed, starts } from "../common/address.js";
import { h } from "../common/dom.js";
import { empty, expandable, notation, pager, quoted, table } from "../common/parts.js";

const EVERYTHING = "(...)";

export const queryOf = (search) => [search.template ?? EVERYTHING, {}, search.where ?? null];

/** A form that puts its fields into the address, and follows the address. */
export function queryForm(view, verb, ...more) {
  const field = (label, name, placeholder) =>
    h("label", label, h("input", { name, placeholder, spellcheck: "false", autocapitalize: "off", autocomplete: "off" }));
  const fields = [field("Template", "template", "job(?n:int, ...)"), field("Guard", "where", "n > 10")];
  const form = h("form.query", { onsubmit }, fields, more, h("button.primary", verb));
  function onsubmit(event) {
    event.preventDefault();
    const given = [...new FormData(form)].map(([name, value]) => [name, value.trim() || undefined]);
    location.hash = changed(Object.fromEntries(given));
  }
  function follow() {
    for (const input of form.querySelectorAll("[name]")) input.value = view.search[input.name] ?? input.options?.[0].value ?? "";
  }
  follow();
  view.onSearch(follow);
  return form;
}

/** A row's tuple, which can be expanded if it was clipped. */
export function tupleOf(view, space, row) {
  const args = { space, query: queryOf({}), state: "any", seq: row.seq };
  return expandable(row.tuple, async () => (await view.ask("browse", args)).rows[0]?.tuple ?? null);
}

/** The matches in `space`. A page starts after a seq, so the millionth costs no more than the first. */
export function results(view, space, columns, none) {
  return view.live(async (signal) => {
    const { state, cause } = view.search;
    const args = { space, query: queryOf(view.search), state, cause, after: +(starts().at(-1) ?? 0) };
    const { rows, more, after } = await view.ask("browse", args, signal);
    const found = rows.length ? table(rows, columns, (row) => row.seq) : await whyNone(view, args, more, none, signal);
    return [found, pager(more && (after ?? rows.at(-1).seq), "oldest first")];
  }, "div.paged");
}

async function whyNone(view, { space, query, state = "visible", cause, after }, more, none, signal) {
  if (more) return empty("None on this page", "Later pages may have some.");
  if (after) return empty("No more matches", "The tuples of this page have gone.");
  if (cause !== undefined) return empty("No matches", "None of these has that cause.");
  if (query[0] === EVERYTHING && !query[2]) return state === "held" || state === "delayed" ? empty(`No ${state} tuples`) : none;
  const { matches, miss } = await view.ask("explain", { space, query }, signal);
  if (matches) return empty(`No ${state} matches`, "Some visible tuples match.");
  return miss ? empty("No matches", "The nearest is ", notation(miss.tuple), ": ", quoted(miss.message)) : none;
}
