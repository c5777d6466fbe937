// Causal groups as a picture: each is one line of events, on which its spaces are the stops.

import { h } from "./dom.js";
import { link, muted, number, plural } from "./parts.js";

export function groupsPicture({ groups, joined, alone }) {
  const rest = joined > groups.length ? `${plural(joined - groups.length, "smaller group")} not drawn. ` : "";
  return h(
    "section.panel",
    h("h2", "Causal groups"),
    h("p.muted", "Events in the spaces of one group reach subscribers in one order. Groups are independent."),
    h("div.groups", groups.map(group)),
    h("p.muted", rest, `${plural(alone, "space")} in no group with others.`),
  );
}

function group({ spaces, size }, place) {
  const stops = spaces.map((name) => h("li", h("a", { href: link(name) }, name)));
  const rest = size > spaces.length && h("li", muted(`${number(size - spaces.length)} more`));
  return h(`ul.group.series${place % 3}`, { "aria-label": `A group of ${plural(size, "space")}` }, stops, rest);
}
