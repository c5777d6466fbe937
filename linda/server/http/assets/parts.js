// The small things that every view is made of.

import { h, patch } from "./dom.js";

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const LITERAL = /(b?"(?:[^"\\]|\\.)*"?|\?[\w:]*|(?<![\w.])-?\d[\d.]*(?:e[+-]?\d+)?)/;
const KINDS = [[/^b?"/, "span.string"], [/^\?/, "span.formal"], [/./, "span.numeral"]];

export const number = (value) => value.toLocaleString("en");
export const compact = (value) => COMPACT.format(value);
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const clock = (time) => new Date(time * 1000).toLocaleTimeString("en-GB");
export const badge = (text, tone = "plain") => h(`span.badge.${tone}`, text);
export const muted = (...text) => h("span.muted", ...text);
export const empty = (title, ...advice) => h("div.empty", h("strong", title), h("p", ...advice));
export const who = (name) => name || muted("unnamed");

export function link(space, tab = "tuples", search = {}) {
  const query = String(new URLSearchParams(search));
  return `#/${space}/${tab}${query && `?${query}`}`;
}

export function refused({ message, node }) {
  if (!node) return h("pre.error", { role: "alert" }, message);
  return empty("This space lives on another node", h("a", { href: `${node}/${location.hash}` }, `Open it on ${node}`));
}

/** In its largest unit, and the next. */
export function duration(seconds) {
  const whole = Math.max(Math.floor(seconds), 0);
  const amounts = { d: whole / 86400, h: (whole / 3600) % 24, min: (whole / 60) % 60, s: whole % 60 };
  const units = Object.entries(amounts).map(([unit, amount]) => amount >= 1 && `${Math.floor(amount)}\u00a0${unit}`);
  const first = units.findIndex(Boolean);
  return first < 0 ? "0\u00a0s" : units.slice(first, first + 2).filter(Boolean).join(" ");
}

/** `now` is the server's, since the two clocks may differ. */
export const age = (time, now) => h("time", { title: new Date(time * 1000).toLocaleString() }, duration(now - time));

/** A tuple or a template, coloured. */
export function notation(text) {
  const coloured = (piece) => h(KINDS.find(([start]) => start.test(piece))[1], piece);
  return h("code", text.split(LITERAL).map((piece, place) => (place % 2 ? coloured(piece) : piece)));
}

/** `columns` maps each heading to a function from an item to its cell. On a narrow screen the rows become cards. */
export function table(items, columns, keyOf = () => null) {
  const entries = Object.entries(columns);
  const cells = (item) => entries.map(([name, cell]) => h("td", { "data-label": name }, h("div", cell(item))));
  return h(
    "table",
    h("thead", h("tr", entries.map(([name]) => h("th", { scope: "col" }, name)))),
    h("tbody", items.map((item) => h("tr", { "data-key": keyOf(item) }, cells(item)))),
  );
}

/** A form for a template and a guard. */
export function queryForm(search, verb, submit, ...more) {
  const field = (label, name, placeholder) =>
    h("label", label, h("input", { name, placeholder, value: search[name], spellcheck: "false", autocapitalize: "off" }));
  function onsubmit(event) {
    event.preventDefault();
    submit(Object.fromEntries([...new FormData(event.target)].filter(([, value]) => value.trim())));
  }
  const fields = [field("Template", "template", "job(?n:int, ...)"), field("Guard", "where", "n > 10")];
  return h("form.query", { onsubmit }, fields, more, h("button.primary", verb));
}

export const queryOf = (search) => [search.template ?? "(...)", {}, search.where ?? null];

/** A button that changes something, and says in `notice` what came of it. */
export function action(label, refusal, notice, perform) {
  async function onclick() {
    try {
      patch(notice, await perform());
    } catch (error) {
      patch(notice, h("span.error", error.message));
    }
  }
  return h("button", { onclick, disabled: Boolean(refusal), title: refusal }, label);
}
