/**
 * What a client has, whichever servers it talks to: its ids, its unanswered calls and its subscriptions. No I/O.
 *
 * A call is here from its start until its caller has the result or has left. JavaScript runs one thing at a time, so
 * exactly one of those happens.
 */

import { decode, encode, hex } from "./cbor.js";
import { checkSeconds } from "./errors.js";

/** @import { Feed } from "./feed.js" */
/** @import { Connection } from "./connection.js" */
/** @typedef {Record<string, any>} Args */
/** @typedef {{resolve(result: any): void, reject(error: unknown): void}} Caller */

const IDLE_PING = 20; // seconds; proxies close connections that are quiet for longer
const PAUSES = new Set(["delay", "backoff", "once_for"]); // the times whose absence does not mean for ever
const FOR_EVER = 1e10; // seconds; the most that a server takes

/** The space whose node must have a request, if any. @param {Args} args @returns {string | undefined} */
export const placeOf = (args) => args.at ?? args.space;

/** A name that nobody can guess. */
export const randomId = () => hex(crypto.getRandomValues(new Uint8Array(16)));

/** The revision that brought `retry`, `clear`, `deadlocks`, and `aside` on takes and reads. */
export const OPERATING = 5;

/** The revisions of the protocol that some requests need, each with what it brought. */
export const REVISIONS = new Map([
  [2, "jobs and for claims by key"],
  [4, "groups, aggregates, claims of events, and a subscription's attempts and backoff"],
  [OPERATING, "retry, clear and deadlocks"],
]);

/** The revision of the protocol that a server must have for a request. @param {string} op @param {Args} args */
function revisionFor(op, args) {
  if (op === "subscribe") return (args.group ?? args.attempts ?? args.backoff ?? args.aggregate) == null ? 0 : 4;
  if (op === "retry" || op === "clear" || op === "deadlocks") return OPERATING;
  if (op === "claim" && args.subscription) return 4;
  return op.startsWith("eval") || (op === "claim" && (args.by ?? args.at_once)) ? 2 : 0;
}

export class Call {
  /** Whether a server may have seen it. */
  sent = false;
  /** Whether the present socket has carried it, and has not returned it. */
  out = false;
  /** The id of the abandoned call that this one cancels. */
  undoes = 0;
  /** @type {Feed | undefined} What a `subscribe` is for. */
  feed;
  #encoded;

  /**
   * @param {number} id @param {string} op @param {Args} args @param {Connection} connection @param {number} now
   * @param {Caller | null} caller With none, the call is retried for as long as it takes.
   */
  constructor(id, op, args, connection, now, caller) {
    checkSeconds("timeout", args.timeout);
    const given = Object.entries(args)
      .map(([name, value]) => [name, value === Infinity && PAUSES.has(name) ? FOR_EVER : value])
      .filter(([, value]) => value !== undefined && value !== Infinity);
    this.id = id;
    this.op = op;
    this.place = placeOf(args);
    this.revision = revisionFor(op, args);
    this.connection = connection;
    this.caller = caller;
    this.started = now;
    /** @type {number} */
    this.deadline = now + (args.timeout ?? Infinity);
    this.#encoded = encode([id, op, Object.fromEntries(given)]);
    this.size = this.#encoded.length;
  }

  /** The request as it was made, whatever its caller has changed since, with what is left of its timeout. @param {number} now */
  bytes(now) {
    if (this.deadline === Infinity || now - this.started < 0.01) return this.#encoded;
    return encode([this.id, this.op, { ...decode(this.#encoded)[2], timeout: Math.max(this.deadline - now, 0) }]);
  }
}

export class Session {
  /** @type {Map<number, Call>} */
  calls = new Map();
  /** @type {Map<number, Feed>} */
  feeds = new Map();
  /** The longest silence towards any node, since a hold may move to any. */
  heartbeat = IDLE_PING;
  /** The size of the largest request. */
  room = Infinity;
  /** How many sockets have been opened. */
  connections = 0;
  #lastId = 0;

  /**
   * @param {string} secret Names the client across sockets.
   * @param {{name: string, grace: number, reconnect: number, onWarning(text: string): void}} settings
   */
  constructor(secret, { name, grace, reconnect, onWarning }) {
    this.patience = reconnect;
    this.warn = onWarning;
    /** How long a server is asked to remember outcomes: well past the last retry, and at most a day. */
    this.keep = Math.min(Math.max(600, 2 * reconnect), 86_400);
    this.hello = { client: secret, protocol: 1, name, grace, keep: this.keep };
  }

  /** How long the shell may go without a `tick`. */
  get glance() {
    return Math.min(0.25, this.heartbeat / 2);
  }

  /** The ids whose outcomes the servers must keep. */
  get unsettled() {
    return [...this.calls.values()].flatMap((call) => (call.undoes ? [call.id, call.undoes] : [call.id]));
  }

  nextId() {
    return ++this.#lastId;
  }

  /** @param {Connection} connection */
  callsOn(connection) {
    return [...this.calls.values()].filter((call) => call.connection === connection);
  }
}
