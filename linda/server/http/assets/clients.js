// The tabs about a space's clients: who waits, holds, subscribes and evaluates.

import { ask } from "./api.js";
import { h } from "./dom.js";
import { action, age, badge, duration, empty, muted, notation, number, plural, table, who } from "./parts.js";
import { poll } from "./polling.js";

const LISTED = 200;
const VERBS = { take: "in", read: "rd" };
const UNTEMPLATED = { out: "room in the space", eval_result: "an eval to finish" };

const lines = (items) => items.map((item) => h("div", item));
const away = (item) => !item.connected && badge("away", "warn");
const wanted = ({ template, where }) => [notation(template), where && h("div", muted("where "), notation(where))];

function listing(view, route, draw) {
  const node = h("div");
  const refresh = poll(node, 2, view.signal, async (signal) => draw(await ask(route, { space: view.space }, signal), refresh));
  return node;
}

function list(items, none, columns, keyOf) {
  const cut = items.length === LISTED && h("p.muted", `Only the first ${LISTED} are listed.`);
  return items.length ? [table(items, columns, keyOf), cut] : none;
}

export function waiters(view) {
  const none = empty("Nobody is waiting", "A call that blocks appears here, beside the tuple that comes nearest to matching.");
  return listing(view, "waiters", (items) =>
    list(items, none, {
      Client: (item) => who(item.client),
      Call: (item) => badge(VERBS[item.op] ?? item.op, "info"),
      "Waits for": (item) => (item.template ? wanted(item) : muted(UNTEMPLATED[item.op])),
      Waited: (item) => [age(item.since, view.survey.now), item.timeout !== null && muted(` of ${duration(item.timeout)}`)],
      "Nearest miss": ({ miss }) => (miss ? [notation(miss.tuple), h("div.why", miss.message)] : muted("–")),
    }),
  );
}

export function holders(view) {
  const none = empty("Nothing is held", "A claim or a transaction holds what it has taken until it ends.");
  const notice = h("p.notice", { role: "status" });
  const release = (item, refresh) =>
    action("Release", view.survey.right !== "admin" && "This needs the admin right", notice, async () => {
      if (!confirm("Abort this transaction? What it holds goes back, and what it wrote is discarded.")) return null;
      const released = await ask("release", { space: view.space, holder: item.id });
      refresh();
      return released ? `Released ${plural(item.held, "tuple")}.` : "That transaction had already ended.";
    });
  const rest = ({ held, tuples }) => held > tuples.length && muted(`and ${number(held - tuples.length)} more`);
  const columns = (refresh) => ({
    Client: (item) => [who(item.client), away(item)],
    Holds: (item) => [lines(item.tuples.map(notation)), rest(item)],
    "Held for": (item) => age(item.since, view.survey.now),
    Attempt: (item) => item.attempt ?? muted("–"),
    Lease: (item) => (item.lease === null ? muted("none") : `${item.lease} s`),
    Action: (item) => release(item, refresh),
  });
  return [listing(view, "holders", (items, refresh) => list(items, none, columns(refresh), (item) => item.id)), notice];
}

export function subscriptions(view) {
  const none = empty("No subscriptions", "Subscribers and sinks appear here, with how far behind they are.");
  const terms = (item) =>
    (item.group ? ["group"] : ["durable", "queue"]).map((term) => item[term] && badge(`${term} ${item[term]}`, "info"));
  const members = (item) => (item.members ? muted(` ${plural(item.members, "member")}`) : badge("no members", "warn"));
  return listing(view, "subscriptions", (items) =>
    list(items, none, {
      Subscriber: (item) => [item.name ?? (item.durable || item.queue ? null : who(null)), terms(item), item.group ? members(item) : away(item)],
      Wants: wanted,
      Parameters: (item) => (item.params.length ? lines(item.params.map(notation)) : muted("–")),
      On: (item) => item.on.join(", "),
      Lag: (item) => [number(item.lag), item.pending > 0 && h("div", muted(`${number(item.pending)} not yet due`))],
      Dropped: (item) => (item.dropped ? badge(number(item.dropped), "bad") : 0),
    }),
  );
}

export function evaluators(view) {
  const command = h("code", `linda-worker --allow MODULE --space ${view.space}`);
  const none = empty("No evaluators", "To have the functions of evals run, start ", command);
  return listing(view, "evaluators", ({ pending, evaluators }) => [
    h("p.muted", `Waiting to run: ${plural(pending, "eval")}.`),
    list(evaluators, none, {
      Client: (item) => [who(item.client), away(item)],
      Allows: (item) => item.modules.map((name) => name || "pickles").join(", ") || muted("its own client's evals"),
      Running: (item) => lines(item.running.map((job) => [h("code", job.function), muted(" for ", age(job.since, view.survey.now))])),
    }),
  ]);
}
