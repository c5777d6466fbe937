// A cluster's nodes. Each serves a dashboard of its own, which alone can show the inside of its spaces.

import { h } from "./dom.js";
import { badge, link, muted, number, table } from "./parts.js";

const TONES = { up: "info", leaving: "warn", silent: "bad" };

export function nodesPanel(nodes) {
  if (!nodes.length) return null;
  const load = (name) => (node) => number(node.load[name] ?? 0);
  const columns = {
    Node: ({ url, here }) => [h("a", { href: here ? "#/" : `${url}/` }, url), here && muted(" (this one)")],
    State: ({ state }) => badge(state, TONES[state]),
    Tuples: load("tuples"),
    Written: load("written"),
    Waiters: load("waiters"),
    Clients: load("clients"),
    Groups: groups,
  };
  return h("section.panel", h("h2", "Nodes"), table(nodes, columns, (node) => node.url));
}

function groups({ url, here, groups, total }) {
  const item = ({ name, size }, place) => [
    place > 0 && ", ",
    h("a", { href: spaceLink({ name, node: !here && url }) }, name),
    size > 1 && muted(`\u00a0+${number(size - 1)}`),
  ];
  return total ? [groups.map(item), total > groups.length && muted(` and ${number(total - groups.length)} more`)] : muted("none");
}

/** `node` is the address of the space's node, if that is another. */
export const spaceLink = ({ name, node }) => (node ? `${node}/` : "") + link(name);
