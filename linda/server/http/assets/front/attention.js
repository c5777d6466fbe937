// What needs attention, with the gravest kinds first. Each finding leads to the tab where it can be mended.

import { link } from "../common/address.js";
import { h } from "../common/dom.js";
import { age, badge, lines, muted, notation, note, number, plural, quoted, who } from "../common/parts.js";

const SHOWN = 3; // of each kind, until the rest are opened
const UNTEMPLATED = { out: "room in the space", eval_result: "an eval", eval_ends: "evals", eval_watch: "an eval", answer: "an answer" };

export const untemplated = (op) => UNTEMPLATED[op] ?? op;

/** A module's name comes from a client, and here it goes into a command that an operator may paste. */
const shellWord = (text) => (/^[\w.]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

/** Each kind `says` what is wrong in a line, and may go on to a second. */
const KINDS = {
  nodes: {
    title: "Silent node",
    tone: "bad",
    says: ({ reason }) => ["Its spaces are missing from this page.", reason],
  },
  deadlocks: {
    title: "Deadlock",
    tone: "bad",
    tab: () => "holders",
    says: ({ cycle }) => ["Each of these holds what another waits for. Release one.", lines(cycle.map(blocked))],
  },
  unserved: {
    title: "No worker",
    tone: "bad",
    tab: () => "jobs",
    says: ({ space, module, count, since, outdated }, now) => [
      [plural(count, "job"), " that nobody can run, for ", age(since, now)],
      [outdated ? "The workers are too old for them. Upgrade, and start " : "Start ", h("code", `linda-worker ${module ? `--allow ${shellWord(module)}` : "--allow-pickle"} --space ${space}`)],
    ],
  },
  dead: {
    title: "Dead",
    tone: "bad",
    tab: () => "dead",
    says: ({ count, since, cause }, now) => [[plural(count, "dead tuple"), count > 1 ? ", the oldest for " : ", for ", age(since, now)], cause && quoted(cause)],
  },
  lag: {
    title: "Lag",
    tone: "warn",
    tab: ({ group }) => (group ? "groups" : "subscriptions"),
    says: ({ name, group, count, since, members }, now) => [
      [group ? "The group " : name ? "The subscription " : "A subscription", name && h("b", quoted(name)), ` is ${plural(count, "event")} behind`],
      [since !== null && ["The oldest has waited ", age(since, now), ". "], !members && "Nobody is connected to it."],
    ],
  },
  schedules: {
    title: "Schedule",
    tone: "warn",
    tab: () => "schedules",
    says: ({ name, suspended, error }) => [[h("b", quoted(name)), suspended ? " is suspended" : " missed its latest tick"], suspended ? "Its token may no longer write here." : quoted(error)],
  },
  waits: {
    title: "Long wait",
    tone: "info",
    tab: () => "waiters",
    says: ({ client, op, template, count, since }, now) => [
      [who(client), " has waited ", age(since, now), " for ", template ? notation(template) : untemplated(op)],
      count > 1 && `${plural(count - 1, "other call")} here ${count > 2 ? "have" : "has"} waited long too.`,
    ],
  },
};

function blocked({ client, space, template, holds }) {
  return [who(client), " holds ", holds.length ? notation(holds.join(", ")) : "something", " and waits for ", notation(template), ` in ${space}`];
}

export function attentionPanel({ findings, now }) {
  const kinds = Object.keys(KINDS).filter((kind) => findings[kind].total);
  if (!kinds.length) return h("p.calm", h("b", "Nothing needs attention."), " ", muted("No dead tuples, deadlocks, stranded jobs, lag or long waits."));
  const total = kinds.reduce((sum, kind) => sum + findings[kind].total, 0);
  return h("section.panel", h("div.heading", h("h2", "Needs attention"), muted(number(total))), kinds.map((kind) => section(kind, findings[kind], now)));
}

/** The findings of some kinds, for the page of the one space that they are about. */
export function attentionHere({ findings, now }, kinds) {
  const found = kinds.filter((kind) => findings[kind].total);
  return found.length > 0 && h("div.alerts", found.map((kind) => section(kind, findings[kind], now)));
}

function section(kind, { total, worst }, now) {
  const { title, tone, tab, says } = KINDS[kind];
  const row = (finding) => {
    const [first, second] = says(finding, now);
    const where = finding.node ? h("span", finding.node) : h("a", { href: link(finding.space, tab(finding)) }, finding.space);
    return h("div.finding", { "data-key": [finding.node, finding.space, finding.name, finding.module].join("/") }, h("div", badge(title, tone)), where, h("div", h("div", first), second && note(second)));
  };
  const unlisted = total > worst.length && h("p.muted", `${number(total - worst.length)} more are not listed.`);
  const rest = total > SHOWN && h("details", h("summary", `${number(total - SHOWN)} more like these`), worst.slice(SHOWN).map(row), unlisted);
  return h("div.findings", { "data-key": kind }, worst.slice(0, SHOWN).map(row), rest);
}
