/**
 * Which node a call goes to. No I/O. A single server is a cluster that never sends a roster.
 *
 * The client has a connection to every node, under one secret and one series of ids. So wherever a group goes, its
 * holds and outcomes find their client there, and a call can simply be sent again on another connection. That happens
 * when a node answers *moved*, or drops out of the roster. A node that is merely silent is waited for.
 */

import { Connection } from "./connection.js";

/** @import { Call, Session } from "./session.js" */
/** @typedef {{node: string, nodes: string[], time: number}} Roster */

const MOST_ROUTES = 100_000;

export class Cluster {
  #session;
  /** @type {Map<string, Connection>} By node. */
  #members = new Map();
  /** @type {Map<string, Connection>} By place. */
  #routes = new Map();
  #rosterTime = 0;
  #turn = 0;

  /** @param {Session} session @param {number} now */
  constructor(session, now) {
    this.#session = session;
    /** It leads to the addresses that the user gave, and is kept even while its node is not in the roster. */
    this.seed = new Connection(session, this, null, now);
    this.connections = new Set([this.seed]);
  }

  /** One connection for each node. */
  get nodes() {
    return this.#members.size ? [...this.#members.values()] : [this.seed];
  }

  /** A call with no place goes to each node in turn. @param {string | undefined} place @returns {Connection} */
  route(place) {
    if (!this.#members.size) return this.seed;
    const known = place && this.#routes.get(place);
    if (known) return known;
    const members = [...this.#members.values()];
    const ready = members.filter((connection) => connection.ready);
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
    const gone = [...this.connections].filter(
      (connection) => connection.node === null || !nodes.includes(connection.node),
    );
    for (const [node, connection] of this.#members) if (gone.includes(connection)) this.#members.delete(node);
    for (const [place, connection] of this.#routes) if (gone.includes(connection)) this.#routes.delete(place);
    for (const connection of gone) {
      if (connection !== this.seed) this.connections.delete(connection);
      for (const call of connection.retire(now)) this.route(call.place).takeOn(call);
    }
  }

  /** @param {string | undefined} place @param {Connection} connection */
  #remember(place, connection) {
    if (this.#routes.size >= MOST_ROUTES) this.#routes.clear();
    if (place) this.#routes.set(place, connection);
    return connection;
  }

  /** @param {string} node @param {number} now */
  #member(node, now) {
    const connection =
      this.#members.get(node) ?? (this.seed.node === node ? this.seed : new Connection(this.#session, this, node, now));
    this.#members.set(node, connection);
    this.connections.add(connection);
    return connection;
  }
}
