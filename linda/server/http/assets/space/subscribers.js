// The tabs of subscriptions and of consumer groups.

import { link } from "../common/address.js";
import { h } from "../common/dom.js";
import { badge, client, empty, lines, list, muted, notation, note, number, period, plural, quoted, wanted } from "../common/parts.js";

const MEMBERS = 8; // shown until the rest are opened

function terms(item) {
  const options = [item.by && `by ${item.by}`, item.within !== null && `within ${period(item.within)}`, `on ${item.on.join(", ")}`];
  return [wanted(item), lines([...item.aggregate, ...item.params].map(notation)), note(options.filter(Boolean).join(" · "))];
}

const lag = (item) => [number(item.lag), item.pending > 0 && note(`${number(item.pending)} not yet due`)];

export function subscriptions(view) {
  const none = empty("No subscriptions", "Subscribers and sinks appear here, with how far behind they are.");
  const named = (item) => ["name", "durable", "queue"].map((term) => item[term] && h("div", badge([term !== "name" && `${term} `, quoted(item[term])], "info")));
  const columns = {
    Subscriber: (item) => [item.subscribers.length ? item.subscribers.map(client) : badge("nobody", "warn"), named(item)],
    Wants: terms,
    Lag: lag,
    Dropped: (item) => (item.dropped ? badge(number(item.dropped), "bad") : 0),
  };
  const others = ({ groups }) => groups > 0 && h("p.muted", "This space also has ", h("a", { href: link(view.space, "groups") }, plural(groups, "consumer group")), ".");
  return view.live(async (signal) => [list(await view.ask("subscriptions", {}, signal), none, columns), others(view.survey)]);
}

export function groups(view) {
  const none = empty("No consumer groups", "Subscribers that give the same ", h("code", "group="), " share its events, and appear here.");
  const member = (each) => h("div", client(each), muted(each.unfinished ? ` · ${number(each.unfinished)} in hand` : " · idle"));
  function members({ subscribers }) {
    const rest = subscribers.slice(MEMBERS);
    if (!subscribers.length) return badge("no members", "warn");
    return [subscribers.slice(0, MEMBERS).map(member), rest.length > 0 && h("details", h("summary", `${rest.length} more`), rest.map(member))];
  }
  const columns = { Group: (item) => h("b", quoted(item.group)), Wants: terms, Members: members, Lag: lag };
  return view.live(async (signal) => list(await view.ask("subscriptions", { groups: true }, signal), none, columns, (item) => item.group));
}
