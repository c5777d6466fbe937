/**
 * Which node a call goes to. No I/O. A single server is a cluster that never sends a roster.
 *
 * The client has a link to every node, under one secret and one series of ids. So wherever a group goes, its holds and
 * outcomes find their client there, and a call can simply be sent again on another link. That happens when a node
 * answers *moved*, or drops out of the roster. A node that is merely silent is waited for.
 */

import { Link } from "./link.js";

/** @import { Call, Session } from "./session.js" */
/** @typedef {{node: string, nodes: string[], time: number}} Roster */

const MOST_ROUTES = 100_000;

export class Cluster {
  #session;
  /** @type {Map<string, Link>} By node. */
  #members = new Map();
  /** @type {Map<string, Link>} By place. */
  #routes = new Map();
  #rosterTime = 0;
  #turn = 0;

  /** @param {Session} session @param {number} now */
  constructor(session, now) {
    this.#session = session;
    /** It leads to the addresses that the user gave, and is kept even while its node is not in the roster. */
    this.seed = new Link(session, this, null, now);
    this.links = new Set([this.seed]);
  }

  /** A call with no place goes to each node in turn. @param {string | undefined} place @returns {Link} */
  route(place) {
    if (!this.#members.size) return this.seed;
    const known = place && this.#routes.get(place);
    if (known) return known;
    const members = [...this.#members.values()];
    const ready = members.filter((link) => link.ready);
    const choice = ready.length ? ready : members;
    // Even a guess is remembered, so that the calls for a place keep their order.
    return this.#remember(place, choice[++this.#turn % choice.length]);
  }

  /** @param {string | undefined} place @param {string} node @param {Call[]} calls @param {number} now */
  moved(place, node, calls, now) {
    const heir = this.#remember(place, this.#member(node, now));
    for (const call of calls) heir.takeOn(call);
  }

  /** @param {Roster} roster @param {number} now */
  hear({ nodes, time }, now) {
    if (time <= this.#rosterTime || !nodes.length) return;
    this.#rosterTime = time;
    for (const node of nodes) this.#member(node, now);
    const gone = [...this.links].filter((link) => link.node === null || !nodes.includes(link.node));
    for (const [node, link] of this.#members) if (gone.includes(link)) this.#members.delete(node);
    for (const [place, link] of this.#routes) if (gone.includes(link)) this.#routes.delete(place);
    for (const link of gone) {
      if (link !== this.seed) this.links.delete(link);
      for (const call of link.retire(now)) this.route(call.place).takeOn(call);
    }
  }

  /** @param {string | undefined} place @param {Link} link */
  #remember(place, link) {
    if (this.#routes.size >= MOST_ROUTES) this.#routes.clear();
    if (place) this.#routes.set(place, link);
    return link;
  }

  /** @param {string} node @param {number} now */
  #member(node, now) {
    const link =
      this.#members.get(node) ?? (this.seed.node === node ? this.seed : new Link(this.#session, this, node, now));
    this.#members.set(node, link);
    this.links.add(link);
    return link;
  }
}
