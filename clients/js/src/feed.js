/** A subscription's events that have arrived and are not yet consumed. The server sends no more than its buffer. No I/O. */

/** @import { LindaError } from "./errors.js" */
/** @import { Args } from "./session.js" */
/** @import { Stream } from "./stream.js" */
/** @import { Row } from "./templates.js" */
/** @typedef {{row: Row, token?: number, stale?: boolean, version: number, epoch: number, life: number}} Delivery */
/** @typedef {{missed: number | null}} Gap */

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
  /** @type {(Delivery | Gap)[]} */
  #newer = [];
  /** @type {(Delivery | Gap)[]} */
  #older = [];

  /** @param {Args} args The request that would make the subscription as it is now. @param {Stream} stream */
  constructor(args, stream) {
    this.args = args;
    this.stream = stream;
  }

  /** @param {Delivery | Gap} item */
  push(item) {
    this.#newer.push(item);
    this.#wake();
  }

  peek() {
    if (!this.#older.length) [this.#older, this.#newer] = [this.#newer.reverse(), this.#older];
    return this.#older.at(-1);
  }

  pop() {
    return this.peek() && this.#older.pop();
  }

  /** Whether the next item is an event that passed an earlier guard. */
  isOutdated() {
    const item = this.peek();
    return item !== undefined && "row" in item && item.version < this.asked;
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

  /** A new subscription counts from nothing. A durable one is sent its unhandled events again. */
  beginAgain() {
    this.confirmed = false;
    this.marked = this.asked;
    this.consumed = this.reported = 0;
    this.life++;
    if (this.args.durable) this.clear();
    else this.push({ missed: null });
  }

  clear() {
    this.#newer.length = this.#older.length = 0;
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
