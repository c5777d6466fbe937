// The first page, and the list of spaces beside every page.

import { ask } from "./api.js";
import { h } from "./dom.js";
import { groupsPicture } from "./groups.js";
import { nodesPanel, spaceLink } from "./nodes.js";
import { badge, compact, link, muted, number, plural, table } from "./parts.js";
import { poll } from "./polling.js";

/** `current()` names the open space. Returns a function that draws the list again. */
export function sidebar(node, filter, current) {
  const item = ({ name, tuples, waiters, dead, node }) =>
    h(
      "a",
      { href: spaceLink({ name, node }), "data-key": name, "aria-current": name === current() && "page" },
      h("span.name", { title: name }, name),
      waiters > 0 && badge(`${compact(waiters)} waiting`, "warn"),
      dead > 0 && badge(`${compact(dead)} dead`, "bad"),
      muted(node === undefined ? compact(tuples) : "elsewhere"),
    );
  const refresh = poll(node, 2, new AbortController().signal, async (signal) => {
    const { spaces, total } = await ask("spaces", { containing: filter.value.trim() }, signal);
    const rest = total > spaces.length && h("p.muted", `${number(total - spaces.length)} more. Filter to find them.`);
    return total ? [spaces.map(item), rest] : h("p.muted", filter.value ? "No space has that in its name." : "No spaces yet.");
  });
  filter.oninput = refresh;
  filter.onkeydown = (event) => event.key === "Enter" && node.querySelector("a")?.click();
  return refresh;
}

export function overviewPage(signal) {
  const node = h("div");
  let page = 0;
  const refresh = poll(node, 2, signal, async (signal) => {
    const [listed, groups, nodes] = await Promise.all([ask("spaces", { page }, signal), ask("groups", {}, signal), ask("nodes", {}, signal)]);
    if (!listed.total) return [nodesPanel(nodes), welcome()];
    page = listed.page;
    return [
      h("div.heading", h("h1", "Overview"), muted(plural(listed.total, "space"))),
      nodesPanel(nodes),
      h("section.panel", spaces(listed.spaces, nodes.length > 0), listed.pages > 1 && pager(listed.pages)),
      groupsPicture(groups),
    ];
  });
  const turn = (label, step, disabled) => h("button", { disabled, onclick: () => refresh((page += step)) }, label);
  const pager = (pages) =>
    h("div.pager", turn("Previous", -1, page === 0), muted(`Page ${page + 1} of ${pages}`), turn("Next", 1, page + 1 === pages));
  return { nodes: [node], open() {} };
}

function spaces(items, clustered) {
  const ifHere = (cell) => (item) => (item.node === undefined ? cell(item) : muted("–"));
  const count = (name, tab, tone) =>
    ifHere((item) => (item[name] ? h("a", { href: link(item.name, tab) }, badge(number(item[name]), tone)) : muted(0)));
  return table(items, {
    Space: (item) => h("a", { href: spaceLink(item) }, item.name),
    ...(clustered && { Node: ({ node }) => node ?? muted(node === null ? "moving" : "this one") }),
    Tuples: ifHere((item) => number(item.tuples)),
    Written: ifHere((item) => number(item.written)),
    Held: count("held", "holders", "info"),
    Waiters: count("waiters", "waiters", "warn"),
    Subscriptions: count("subscriptions", "subscriptions"),
    Dead: count("dead", "dead", "bad"),
  });
}

function welcome() {
  const url = new URL(".", location.href).href.slice(0, -1);
  const ways = {
    "In Python": `import linda_client\n\nwith linda_client.connect("${url}") as client:\n    client.space("demo").out("hello", 1)`,
    "With curl": `curl ${url}/v1/spaces/demo/out \\\n  --json '{"tuple": ["hello", 1]}'`,
  };
  return h(
    "div.welcome",
    h("h1", "No spaces yet"),
    h("p.muted", "A space appears here as soon as a program uses it, if you may read it. Write a first tuple:"),
    Object.entries(ways).map(([title, code]) => h("section.card", h("h2", title), h("pre", { tabindex: 0 }, code))),
  );
}
