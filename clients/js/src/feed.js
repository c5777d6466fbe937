/** A subscription's events that have arrived and are not yet consumed. The server sends no more than its buffer. No I/O. */

/** @import { LindaError } from "./errors.js" */
/** @import { Args } from "./session.js" */
/** @import { Stream } from "./stream.js" */
/** @import { Row } from "./templates.js" */
/** @typedef {{row: Row, token?: number, stale?: boolean, version: number, epoch: number}} Delivery */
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

  pop() {
    if (!this.#older.length) [this.#older, this.#newer] = [this.#newer.reverse(), this.#older];
    return this.#older.pop();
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
