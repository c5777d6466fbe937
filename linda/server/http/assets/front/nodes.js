// A cluster's nodes.

import { h } from "../common/dom.js";
import { badge, muted, number, table } from "../common/parts.js";

const TONES = { up: "good", leaving: "warn", silent: "bad" };

export function nodesPanel(nodes) {
  if (!nodes.length) return null;
  const load = (name) => (node) => number(node.load[name] ?? 0);
  const columns = {
    Node: ({ url, here }) => [url, here && muted(" (this one)")],
    State: ({ state }) => badge(state, TONES[state]),
    Spaces: ({ spaces }) => (spaces === null ? muted("no answer") : number(spaces)),
    Tuples: load("tuples"),
    Written: load("written"),
    Waiters: load("waiters"),
    Clients: load("clients"),
  };
  return h("section.panel", { "data-key": "nodes" }, h("h2", "Nodes"), table(nodes, columns, (node) => node.url));
}
