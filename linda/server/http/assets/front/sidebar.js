// The list of spaces beside every page, and the box that filters it. On the front page the box filters the table too.

import { changed, link, place } from "../common/address.js";
import { ask } from "../common/api.js";
import { h } from "../common/dom.js";
import { badge, compact, muted, number } from "../common/parts.js";
import { poll } from "../common/polling.js";

/** `route()` opens the address. Returns a function for when the address has changed. */
export function setUpSidebar(node, filter, main, route) {
  const text = () => filter.value.trim();
  const search = (signal) => ask("spaces", { containing: text(), sort: "name" }, signal);
  const refresh = poll(node, 2, new AbortController().signal, async (signal) => {
    const { spaces, totals } = await search(signal);
    if (!spaces.length) return h("p.muted", text() ? "No space has that in its name." : "No spaces yet.");
    const rest = totals.spaces - spaces.length;
    return [spaces.map(item), rest > 0 && h("p.muted", `${number(rest)} more. Filter to find them.`)];
  });

  /** The list on the screen may be for what was typed a moment ago, so this asks afresh. */
  async function openBest() {
    const typed = text();
    const { spaces, exact } = await search().catch(() => ({ spaces: [] }));
    if (!spaces.length || typed !== text()) return;
    location.hash = link(exact ? typed : spaces[0].name);
    main.focus({ preventScroll: true });
  }

  filter.addEventListener("input", () => {
    if (!place().space) {
      history.replaceState(null, "", changed({ filter: text() || undefined }));
      route();
    }
    refresh();
  });
  filter.addEventListener("keydown", (event) => event.key === "Enter" && !event.isComposing && openBest());
  node.parentNode.addEventListener("keydown", (event) => {
    const [stops, step] = [[filter, ...node.querySelectorAll("a")], { ArrowDown: 1, ArrowUp: -1 }[event.key]];
    if (!step) return;
    event.preventDefault();
    stops[stops.indexOf(event.target) + step]?.focus();
  });

  return (isNewPage) => {
    const { space, search } = place();
    const isBehind = !space && (search.filter ?? "") !== text();
    if (isBehind) filter.value = search.filter ?? "";
    if (isBehind || isNewPage) refresh();
  };
}

/** The list is one stop for Tab, and the arrows move within it. */
function item({ name, tuples, waiters, dead }, position) {
  const badges = [dead > 0 && badge(`${compact(dead)} dead`, "bad"), waiters > 0 && badge(`${compact(waiters)} waiting`)];
  return h(
    "a",
    { href: link(name), "data-key": name, tabindex: position ? -1 : 0, "aria-current": name === place().space && "page" },
    h("span.name", name),
    muted(compact(tuples)),
    badges.some(Boolean) && h("div.badges", badges),
  );
}
