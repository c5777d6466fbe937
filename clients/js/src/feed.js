/** A subscription's events that have arrived and are not yet consumed. The server sends no more than its buffer. No I/O. */

/** @import { LindaError } from "./errors.js" */
/** @import { Args } from "./session.js" */
/** @import { Stream } from "./stream.js" */
/** @import { Extra, Row } from "./templates.js" */
/** @typedef {Extra & {row: Row, token?: number, version: number, epoch: number, life: number}} Delivery */
/** @typedef {{missed: number | null}} Gap */
/** @typedef {{unsettled: true}} Unsettled Here its consumer is done with what it was sent before a restart or a move. */
/** @typedef {Delivery | Gap | Unsettled} Item */

const STALLED = 1; // seconds after which a member gives back the events that it has not got round to

export class Feed {
  /** Whether the server has answered the `subscribe`. */
  confirmed = false;
  /** The version of the newest update. */
  asked = 0;
  /** The version that the stream last said was in effect. */
  marked = 0;
  /** How many events of the stream's epoch have been consumed. */
  consumed = 0;
  reported = 0;
  /** How often the subscription has had to be made again. */
  life = 0;
  /** How many events from before an update are yet to be reported as a gap. */
  dropped = 0;
  /** @type {LindaError | null} */
  ended = null;
  /** @type {Set<() => void>} */
  waiters = new Set();
  // Two stacks make a queue whose cost does not grow with its length.
  /** @type {Item[]} */
  #newer = [];
  /** @type {Item[]} */
  #older = [];
  /** When the next item was first seen to be waiting. */
  #waitingSince = Infinity;

  /** @param {Args} args The request that would make the subscription as it is now. @param {Stream} stream */
  constructor(args, stream) {
    this.args = args;
    this.stream = stream;
    /** Whether it is a member of a consumer group. */
    this.isShared = args.group != null;
    /** Whether the server keeps each event until it is handled. */
    this.isStored = this.isShared || args.durable != null;
  }

  /** @param {Item} item */
  push(item) {
    this.#newer.push(item);
    this.#wake();
  }

  peek() {
    if (!this.#older.length) [this.#older, this.#newer] = [this.#newer.reverse(), this.#older];
    return this.#older.at(-1);
  }

  pop() {
    this.#waitingSince = Infinity;
    return this.peek() && this.#older.pop();
  }

  /** Remove and return every event. The other items stay. */
  removeDeliveries() {
    const items = [...this.#older.reverse(), ...this.#newer];
    this.clear();
    this.#newer = items.filter((item) => !("row" in item));
    return items.filter((item) => "row" in item);
  }

  /** Whether an item has waited too long for the consumer. Its wait counts from the first such question. @param {number} now */
  hasStalled(now) {
    this.#waitingSince = this.peek() ? Math.min(this.#waitingSince, now) : Infinity;
    return now - this.#waitingSince >= STALLED;
  }

  /** Whether the next item is an event that passed an earlier guard. A group drops nothing that it has stored. */
  isOutdated() {
    const item = this.peek();
    return !this.isShared && item !== undefined && "row" in item && item.version < this.asked;
  }

  /** @param {number} version */
  mark(version) {
    this.marked = version;
    this.#wake();
  }

  /** The arguments of a request about this subscription. @param {Args} args */
  request(args = {}) {
    return { id: this.args.id, at: this.args.space, ...args };
  }

  /** A new subscription counts from nothing. A stored one is sent its unhandled events again. */
  beginAgain() {
    this.confirmed = false;
    this.marked = this.asked;
    this.consumed = this.reported = 0;
    this.life++;
    if (this.isStored) this.clear();
    else this.push({ missed: null });
  }

  clear() {
    this.#newer.length = this.#older.length = 0;
    this.#waitingSince = Infinity;
  }

  /** @param {LindaError} reason */
  end(reason) {
    this.ended ??= reason;
    this.clear();
    this.#wake();
  }

  #wake() {
    for (const wake of this.waiters) wake();
  }
}
