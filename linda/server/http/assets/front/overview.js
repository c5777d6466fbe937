// The front page: what needs attention, and then all the spaces with their totals.

import { changed, link, place, starts } from "../common/address.js";
import { ask } from "../common/api.js";
import { h } from "../common/dom.js";
import { empty, muted, number, pager, plural, quoted, table } from "../common/parts.js";
import { poll } from "../common/polling.js";
import { attentionPanel } from "./attention.js";
import { groupsPicture } from "./groups.js";
import { nodesPanel } from "./nodes.js";
import { welcome } from "./welcome.js";

/** For each heading: the count, and the tab that shows what it counts. */
const COUNTS = {
  Tuples: ["tuples", "tuples"],
  Written: ["written", "tail"],
  Held: ["held", "holders"],
  Waiters: ["waiters", "waiters"],
  Jobs: ["jobs", "jobs"],
  Schedules: ["schedules", "schedules"],
  Subscriptions: ["subscriptions", "subscriptions"],
  Lag: ["lag", "subscriptions"],
  Dead: ["dead", "dead"],
};
const SORTS = { Space: "name", ...Object.fromEntries(Object.entries(COUNTS).map(([heading, [count]]) => [heading, count])) };

export function overviewPage(signal) {
  const [attention, rest] = [h("div.attention"), h("div.stack")];
  poll(attention, 2, signal, async (signal) => attentionPanel(await ask("attention", {}, signal)));
  const update = poll(rest, 2, signal, async (signal) => {
    const { filter = "", sort = "name" } = place().search;
    const [below, after] = starts().at(-1)?.split(":") ?? [];
    const found = await ask("spaces", { containing: filter, sort, ...(after && { after, below: +below }) }, signal);
    if (!found.totals.spaces && !filter) return [nodesPanel(found.nodes), welcome()];
    return [spacesPanel(found, filter, sort), nodesPanel(found.nodes), groupsPicture(found)];
  });
  return { nodes: [h("div.heading", h("h1", "Overview")), attention, rest], update };
}

function spacesPanel({ spaces, more, totals, nodes }, filter, sort) {
  const last = spaces.at(-1);
  const title = h("div.heading", h("h2", plural(totals.spaces, "space"), filter && [" with “", quoted(filter), "”"]));
  const none = empty("No spaces here", filter ? "No space has that in its name." : "This page is past the last.");
  const chips = Object.keys(SORTS).map((name) => h("a.chip", { href: sorting(name), "aria-current": SORTS[name] === sort && "true" }, name));
  return h(
    "section.panel.spaces.paged",
    { "data-key": "spaces" },
    title,
    h("div.sorts", muted("Sort by"), chips),
    last ? spacesTable(spaces, totals, sort, nodes.length > 0) : none,
    pager(more && `${sort === "name" ? 0 : last[sort]}:${last.name}`, sort === "name" ? "by name" : "largest first"),
  );
}

const sorting = (heading) => changed({ sort: heading === "Space" ? undefined : SORTS[heading] });

/** The first row has the totals, which are of all pages. */
function spacesTable(spaces, totals, sort, isCluster) {
  const cell = ([count, tab]) => (item) => {
    if (!item[count]) return h("span.zero", 0);
    const text = number(item[count]);
    return item === totals ? text : h(`a.count.${count}`, { href: link(item.name, tab), tabindex: -1 }, text);
  };
  const name = (item) => [h("a", { href: link(item.name) }, item.name), isCluster && h("div.note", item.node)];
  const columns = {
    Space: (item) => (item === totals ? "Total" : name(item)),
    ...Object.fromEntries(Object.entries(COUNTS).map(([heading, count]) => [heading, cell(count)])),
  };
  const heading = (name) =>
    h("th", { scope: "col", "aria-sort": SORTS[name] === sort && (sort === "name" ? "ascending" : "descending") }, h("a", { href: sorting(name) }, name));
  return table([totals, ...spaces], columns, (item) => item.name ?? "/total", heading);
}
