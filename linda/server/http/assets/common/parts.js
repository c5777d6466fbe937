// The small things that every view is made of.

import { changed, starts } from "./address.js";
import { h, patch } from "./dom.js";

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const LITERAL = /(b?"(?:[^"\\]|\\.)*"?|\?[\w:]*|(?<![\w.])-?\d[\d.]*(?:e[+-]?\d+)?)/;
const KINDS = [[/^b?"/, "span.string"], [/^\?/, "span.formal"], [/./, "span.numeral"]];
const MOST_COLOURED = 20_000; // characters
const LISTED = 200;

export const number = (value) => value.toLocaleString("en");
export const compact = (value) => COMPACT.format(value);
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const clock = (time) => new Date(time * 1000).toLocaleTimeString("en-GB");
export const badge = (text, tone = "plain") => h(`span.badge.${tone}`, text);
export const muted = (...text) => h("span.muted", ...text);
export const note = (...text) => h("div.note", ...text);
export const lines = (items) => items.map((item) => h("div", item));
export const empty = (title, ...advice) => h("div.empty", h("strong", title), h("p", ...advice));
export const refused = ({ message }) => h("pre.error", { role: "alert" }, message);

/** Somebody's own text. If it runs from right to left, it reorders nothing around it. */
export const quoted = (text) => h("bdi", text);
export const who = (name) => (name ? quoted(name) : muted("unnamed"));
export const client = ({ client, connected }) => [who(client), connected === false && [" ", badge("away", "warn")]];

/** In its largest unit, and the next. */
export function duration(seconds) {
  const whole = Math.max(Math.floor(seconds), 0);
  const amounts = { d: whole / 86400, h: (whole / 3600) % 24, min: (whole / 60) % 60, s: whole % 60 };
  const units = Object.entries(amounts).map(([unit, amount]) => amount >= 1 && `${Math.floor(amount)}\u00a0${unit}`);
  const first = units.findIndex(Boolean);
  return first < 0 ? "0\u00a0s" : units.slice(first, first + 2).filter(Boolean).join(" ");
}

/** A length of time that somebody chose, and so is not rounded. */
export const period = (seconds) => (seconds >= 60 && seconds % 60 === 0 && seconds < 86400 ? duration(seconds) : `${number(seconds)}\u00a0s`);

const moment = (time, seconds) => h("time", { title: new Date(time * 1000).toLocaleString() }, duration(seconds));

/** `now` is the server's, since the two clocks may differ. */
export const age = (time, now) => moment(time, now - time);
export const until = (time, now) => moment(time, time - now);

/** A tuple or a template, coloured. */
export function notation(text) {
  const coloured = (piece) => h(KINDS.find(([start]) => start.test(piece))[1], piece);
  const pieces = text.slice(0, MOST_COLOURED).split(LITERAL);
  return h("code", pieces.map((piece, place) => (place % 2 ? coloured(piece) : piece)), text.slice(MOST_COLOURED));
}

export const wanted = ({ template, where }) => [notation(template), where && h("div", muted("where "), notation(where))];

/** A tuple. If it was clipped, it has a button that shows what `whole()` gives. */
export function expandable(clipped, whole) {
  if (!clipped.endsWith("…")) return notation(clipped);
  const [text, button] = [h("span", notation(clipped)), h("button.link", { "aria-expanded": "false", onclick }, "Show all")];
  async function onclick() {
    const isOpening = button.ariaExpanded === "false";
    const shown = isOpening ? await whole().catch(() => null) : clipped;
    const why = shown === null ? "The whole tuple is no longer to be had." : "It is too large to show here. A client can read it.";
    patch(text, notation(shown ?? clipped), isOpening && (shown ?? clipped) === clipped && note(why));
    patch(button, isOpening ? "Show less" : "Show all");
    button.ariaExpanded = isOpening;
  }
  return h("div", { "data-own": true }, text, " ", button);
}

/** One line that opens to the whole text, if there is more. */
export const failure = (line, text) =>
  text.trim() === line ? h("div.error", quoted(line)) : h("details", h("summary.error", quoted(line)), h("pre", text));

/** `columns` maps each heading to a function from an item to its cell. On a narrow screen the rows become cards. */
export function table(items, columns, keyOf = () => null, heading = (name) => h("th", { scope: "col" }, name)) {
  const entries = Object.entries(columns);
  const cells = (item) => entries.map(([name, cell]) => h("td", { "data-label": name }, h("div", [cell(item)])));
  return h(
    "table",
    h("thead", h("tr", entries.map(([name]) => heading(name)))),
    h("tbody", items.map((item) => h("tr", { "data-key": keyOf(item) }, cells(item)))),
  );
}

/** A table of a list that the server cuts short, or `none` if it is empty. */
export function list(items, none, columns, keyOf) {
  const cut = items.length === LISTED && h("p.muted", `Only the first ${LISTED} are listed.`);
  return items.length ? [table(items, columns, keyOf), cut] : none;
}

/** Links to the pages before and after. `next` is where the next one starts, if there is one. */
export function pager(next, order) {
  const trail = starts();
  const turn = (label, to) => h("a.button", to ? { href: changed({ after: to.join() || undefined }) } : { "aria-disabled": "true" }, label);
  return (
    (next || trail.length > 0) &&
    h(
      "div.pager",
      { "data-key": "pager" },
      turn("Previous", trail.length > 0 && trail.slice(0, -1)),
      muted(`Page ${trail.length + 1}, ${order}`),
      turn("Next", next && [...trail, next]),
    )
  );
}
