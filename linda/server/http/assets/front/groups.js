// Causal groups as a picture: each is one line of events, on which its spaces are the stops.

import { link } from "../common/address.js";
import { h } from "../common/dom.js";
import { muted, number, plural } from "../common/parts.js";

export function groupsPicture({ groups, joined }) {
  if (!joined) return null;
  return h(
    "section.panel",
    { "data-key": "groups" },
    h("h2", "Causal groups"),
    h("p.muted", "Events in the spaces of one group reach subscribers in one order. Every other space is a group by itself."),
    h("div.groups", groups.map(group)),
    joined > groups.length && h("p.muted", `${plural(joined - groups.length, "smaller group")} not drawn.`),
  );
}

function group({ spaces, size }, place) {
  const stops = spaces.map((name) => h("li", h("a", { href: link(name) }, name)));
  const rest = size > spaces.length && h("li", muted(`${number(size - spaces.length)} more`));
  return h(`ul.group.series${place % 3}`, { "aria-label": `A group of ${plural(size, "space")}` }, stops, rest);
}
