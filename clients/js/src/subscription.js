/** The consuming end of a subscription. */

import { decode, encode } from "./cbor.js";
import { LindaError, Overflow, checkSeconds, refuseUnknown, timedOut } from "./errors.js";
import { describe } from "./transaction.js";

/** @import { Pool } from "./pool.js" */
/** @import { Feed } from "./feed.js" */
/** @import { Waiting } from "./operations.js" */
/** @import { Match, Query } from "./templates.js" */

const LONGEST_TIMER = 2 ** 31 - 1; // milliseconds; a longer one fires at once

export class Subscription {
  #pool;
  #feed;
  #query;
  #onOverflow;
  #closed = false;
  /** @type {number | undefined} Of the durable event that the subscriber has in hand. */
  #token;
  /** Updates go one at a time, since one may have to be repeated. */
  #updated = Promise.resolve();

  /** @param {Pool} pool @param {Feed} feed @param {Query} query @param {(gap: Overflow) => void} onOverflow */
  constructor(pool, feed, query, onOverflow) {
    this.#pool = pool;
    this.#feed = feed;
    this.#query = query;
    this.#onOverflow = onOverflow;
  }

  /**
   * The next event. At a gap it rejects with `Overflow`, once. The durable event before it counts as handled.
   * @param {Waiting} [options] @returns {Promise<Match>}
   */
  async next({ timeout = Infinity, signal, ...rest } = {}) {
    refuseUnknown(rest);
    checkSeconds("timeout", timeout);
    this.#finish();
    const feed = this.#feed;
    const deadline = performance.now() + (timeout ?? Infinity) * 1000;
    for (;;) {
      signal?.throwIfAborted();
      if (feed.ended) throw feed.ended;
      const item = feed.stream.take(feed);
      if (feed.stream.due) this.#pool.flush();
      if (item && "missed" in item) throw new Overflow(item.missed);
      if (item) {
        this.#finish();
        this.#token = item.token;
        return this.#query.match(item.row, item.stale);
      }
      if (performance.now() >= deadline) timedOut(timeout);
      await this.#change(deadline, signal);
    }
  }

  /**
   * The events until `close`, with gaps going to `onOverflow`. Leaving the loop closes the subscription. An iterator
   * cannot tell `break` from an exception, so the durable event in hand then counts as not handled.
   * @returns {AsyncGenerator<Match, void>}
   */
  async *[Symbol.asyncIterator]() {
    try {
      while (!this.#closed) {
        try {
          yield await this.next();
        } catch (error) {
          if (error instanceof Overflow) this.#onOverflow(error);
          else if (!this.#closed) throw error;
        }
      }
    } finally {
      this.#token = undefined;
      await this.close();
    }
  }

  /**
   * Give the guard's parameters new values. Events that are not yet consumed are dropped, and reported as a gap.
   * @param {Record<string, unknown>} params
   */
  async update(params) {
    if (this.#feed.args.durable) {
      const advice = "close it, and subscribe again with the new params";
      throw new LindaError("invalid_request", `an update would drop a durable subscription's backlog: ${advice}`);
    }
    const changes = decode(encode(params));
    const updated = this.#updated.then(() => this.#update(changes));
    this.#updated = updated.catch(() => {});
    await updated;
  }

  /** Say that the durable event in hand has failed, so that it comes again. @param {unknown} error */
  async redeliver(error) {
    const token = this.#token;
    if (token === undefined) throw new LindaError("invalid_request", "no durable event is in hand");
    this.#token = undefined;
    await this.#pool.ask("redeliver", this.#feed.request({ token, error: describe(error) }));
  }

  /** The durable event in hand counts as handled. A durable subscription goes on storing events. */
  async close() {
    this.#closed = true;
    const feed = this.#feed;
    if (feed.ended) return;
    this.#finish();
    feed.stream.end(feed, new LindaError("unavailable", "the subscription is closed"));
    const args = feed.request();
    await this.#pool.ask("unsubscribe", args).catch(() => this.#pool.post("unsubscribe", args));
  }

  /** A renewal that overlaps the update may carry the old values, so then it is repeated. @param {Record<string, unknown>} params */
  async #update(params) {
    const feed = this.#feed;
    for (let steady = false; !steady;) {
      if (feed.ended) throw feed.ended;
      const [{ confirmed, life }, version] = [feed, this.#pool.session.nextId()];
      await this.#pool.ask("update", feed.request({ params, version }));
      Object.assign(feed.args.query[1], params);
      feed.asked = version;
      steady = confirmed && life === feed.life;
    }
  }

  #finish() {
    if (this.#token === undefined) return;
    this.#feed.stream.handled(this.#feed, this.#token);
    this.#token = undefined;
    this.#pool.flush();
  }

  /** Wait until there may be something to do. @param {number} deadline @param {AbortSignal} [signal] @returns {Promise<void>} */
  #change(deadline, signal) {
    return new Promise((resolve) => {
      const wake = () => {
        clearTimeout(timer);
        signal?.removeEventListener("abort", wake);
        this.#feed.waiters.delete(wake);
        resolve();
      };
      const timer = setTimeout(wake, Math.min(deadline - performance.now(), LONGEST_TIMER));
      signal?.addEventListener("abort", wake);
      this.#feed.waiters.add(wake);
    });
  }
}
