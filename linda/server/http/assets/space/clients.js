// The tabs about who waits and who holds.

import { action } from "../common/actions.js";
import { link } from "../common/address.js";
import { h } from "../common/dom.js";
import { age, badge, client, empty, lines, list, muted, notation, period, plural, quoted, wanted, who } from "../common/parts.js";
import { untemplated } from "../front/attention.js";

const VERBS = { take: "in", read: "rd" };

export function waiters(view) {
  const none = empty("Nobody is waiting", "A call that blocks appears here, beside the tuple that comes nearest to matching.");
  const columns = {
    Client: client,
    Call: (item) => badge(VERBS[item.op] ?? item.op, "info"),
    "Waits for": (item) => (item.template ? wanted(item) : muted(untemplated(item.op))),
    Waited: (item) => [age(item.since, view.survey.now), item.timeout !== null && muted(` of ${period(item.timeout)}`)],
    "Nearest miss": ({ miss }) => (miss ? [notation(miss.tuple), h("div.why", quoted(miss.message))] : muted("–")),
  };
  return view.live(async (signal) => list(await view.ask("waiters", {}, signal), none, columns));
}

export function holders(view) {
  const none = empty("Nothing is held", "A claim or a transaction holds what it has taken until it ends.");
  function release(item) {
    const text = [h("p", "The transaction of ", who(item.client), " is aborted. What it holds goes back, and what it wrote is discarded."), lines(item.tuples.map(notation))];
    const question = { title: `Release ${plural(item.held, "tuple")}?`, text, verb: "Release" };
    return action("Release", { has: view.survey.right, needs: "admin", question }, async () =>
      (await view.ask("release", { holder: item.id })) ? `Released ${plural(item.held, "tuple")}.` : "That transaction had already ended.",
    );
  }
  const isCut = ({ held, tuples }) => held > tuples.length || tuples.some((tuple) => tuple.endsWith("…"));
  const columns = {
    Client: client,
    Holds: (item) => [lines(item.tuples.map(notation)), isCut(item) && h("a", { href: link(view.space, "tuples", { state: "held" }) }, `${plural(item.held, "tuple")}: see all that is held`)],
    "Held for": (item) => age(item.since, view.survey.now),
    Attempt: (item) => item.attempt ?? muted("–"),
    Lease: (item) => (item.lease === null ? muted("none") : period(item.lease)),
    Actions: (item) => h("div.buttons", release(item)),
  };
  return view.live(async (signal) => list(await view.ask("holders", {}, signal), none, columns, (item) => item.id));
}
