/** The consuming end of a subscription. */

import { decode, encode } from "./cbor.js";
import { LindaError, Overflow, checkSeconds, refuseUnknown, timedOut } from "./errors.js";
import { rowsOf } from "./templates.js";
import { Claim, describe, runClaims } from "./transaction.js";

/** @import { Pool } from "./pool.js" */
/** @import { Feed } from "./feed.js" */
/** @import { Waiting } from "./operations.js" */
/** @import { Match, Query } from "./templates.js" */
/** @import { Args } from "./session.js" */
/** @import { OnError } from "./transaction.js" */
/**
 * @typedef {object} ClaimingEvents
 * @property {number} [lease] Seconds of this client's silence after which the event returns.
 * @property {boolean} [untilEmpty] End when the backlog is empty.
 * @property {OnError} [onError] By default a warning. If it throws, the loop ends.
 */

const LONGEST_TIMER = 2 ** 31 - 1; // milliseconds; a longer one fires at once

export class Subscription {
  #pool;
  #feed;
  #query;
  #onOverflow;
  #closed = false;
  #isInLoop = false;
  /** Whether the server sends an event only when it is asked for one. */
  #pulls;
  /** @type {number | undefined} Of the stored event that the subscriber has in hand. */
  #token;
  /** Updates go one at a time, since one may have to be repeated. */
  #updated = Promise.resolve();

  /** @param {Pool} pool @param {Feed} feed @param {Query} query @param {(gap: Overflow) => void} onOverflow */
  constructor(pool, feed, query, onOverflow) {
    this.#pool = pool;
    this.#feed = feed;
    this.#query = query;
    this.#pulls = feed.isShared;
    this.#onOverflow = onOverflow;
  }

  /**
   * The next event. At a gap it rejects with `Overflow`, once. The stored event before it counts as handled.
   * @param {Waiting} [options] @returns {Promise<Match>}
   */
  async next({ timeout = Infinity, signal, ...rest } = {}) {
    refuseUnknown(rest);
    checkSeconds("timeout", timeout);
    this.#finish();
    if (this.#closed) void this.close(); // it may have waited for that event
    const feed = this.#feed;
    const deadline = performance.now() + (timeout ?? Infinity) * 1000;
    for (let isOver = false; ;) {
      signal?.throwIfAborted();
      if (feed.ended) throw feed.ended;
      const item = feed.stream.take(feed);
      if (feed.stream.due) this.#pool.flush();
      if (item && "missed" in item) throw new Overflow(item.missed);
      if (item) {
        this.#finish();
        this.#token = item.token;
        return this.#query.match(item.row, item);
      }
      if (this.#pulls ? isOver : performance.now() >= deadline) timedOut(timeout);
      if (this.#pulls) isOver = !(await this.#listen(deadline, signal));
      else await this.#change(deadline, signal);
    }
  }

  /**
   * The events until `close`, with gaps going to `onOverflow`. Leaving the loop closes the subscription. An iterator
   * cannot tell `break` from an exception, so the stored event in hand then counts as not handled.
   * @returns {AsyncGenerator<Match, void>}
   */
  async *[Symbol.asyncIterator]() {
    this.#isInLoop = true;
    try {
      while (!this.#closed) {
        try {
          yield await this.next();
          this.#finish();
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
   * Run `body` in a claim of each stored event, so that handling it and what that writes commit together. If it throws,
   * that is a failed attempt. The loop ends when the subscription is closed.
   * @param {(claim: Claim) => unknown} body @param {Waiting & ClaimingEvents} [options]
   */
  async claims(body, { lease, timeout, untilEmpty, onError, signal, ...rest } = {}) {
    refuseUnknown(rest);
    if (!this.#feed.isStored) {
      throw new LindaError("invalid_request", "only a stored event can be claimed: subscribe with group or durable");
    }
    const { space, id } = this.#feed.args;
    const args = { space, subscription: id, lease, timeout, until_empty: untilEmpty };
    this.#pulls = true; // from its first claim on, the server treats any subscriber so
    await runClaims(() => this.#claim(args, signal), body, { signal, onError, warn: this.#pool.session.warn });
  }

  /**
   * Give the guard's parameters new values. Events that are not yet consumed are dropped, and reported as a gap.
   * In a group they stay, and the values apply to the new events of all its members.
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

  /** Say that the stored event in hand has failed, so that it comes again. @param {unknown} error */
  async redeliver(error) {
    const token = this.#token;
    if (token === undefined)
      throw new LindaError("invalid_request", "no event of a durable subscription or a group is in hand");
    this.#token = undefined;
    await this.#pool.ask("redeliver", this.#feed.request({ token, error: describe(error) }));
  }

  /**
   * The stored event in hand counts as handled. A durable subscription or a group goes on storing events. A member whose
   * loop is at work on an event leaves when that work ends, or another member could overtake it.
   */
  async close() {
    this.#closed = true;
    const feed = this.#feed;
    if (feed.ended) return;
    if (feed.isShared && this.#isInLoop && this.#token !== undefined) {
      feed.stream.giveBack(feed);
      return this.#pool.flush();
    }
    this.#finish();
    feed.stream.end(feed, new LindaError("unavailable", "the subscription is closed"));
    const args = feed.request();
    await this.#pool.ask("unsubscribe", args).catch(() => this.#pool.post("unsubscribe", args));
  }

  /** The next claim, or null at the end of the loop. @param {Args} args @param {AbortSignal} [signal] */
  async #claim(args, signal) {
    const feed = this.#feed;
    while (!this.#closed) {
      if (feed.ended) throw feed.ended;
      this.#finish();
      feed.stream.giveBack(feed);
      for (let item; (item = feed.stream.take(feed));)
        if ("missed" in item) this.#onOverflow(new Overflow(item.missed));
      const [found, begun] = await this.#askWhileOpen("claim", args, signal);
      if (found === true) continue; // the subscription has ended, or is being made again
      if (found === false) break;
      if (found === null) timedOut(args.timeout);
      const [[, [notice, stale], , , notes]] = rowsOf(found[1]);
      const [[event], extra] = decode(notice);
      event[4] = { ...event[4], attempts: 0, ...notes };
      return new Claim(this.#pool, { ...begun, at: args.space }, this.#query.match(event, { ...extra, stale }));
    }
    return null;
  }

  /** Ask for an event, and say whether anything came in time. @param {number} deadline @param {AbortSignal} [signal] */
  async #listen(deadline, signal) {
    const { epoch, received } = this.#feed.stream;
    const timeout = Math.max(deadline - performance.now(), 0) / 1000;
    const [heard] = await this.#askWhileOpen("listen", this.#feed.request({ epoch, received, timeout }), signal);
    return heard !== null;
  }

  /**
   * Make a call that waits, and give its result and the call. If the subscription ends first, the result is true.
   * @param {string} op @param {Args} args @param {AbortSignal} [signal]
   * @returns {Promise<[any, import("./transaction.js").Beginning]>}
   */
  async #askWhileOpen(op, args, signal) {
    signal?.throwIfAborted();
    const [feed, controller] = [this.#feed, new AbortController()];
    const call = this.#pool.call(op, args, controller.signal);
    const check = () => (feed.ended || signal?.aborted) && controller.abort(signal?.reason);
    signal?.addEventListener("abort", check);
    feed.waiters.add(check);
    try {
      return [await call.result, call];
    } catch (error) {
      if (feed.ended && !signal?.aborted) return [true, call];
      throw error;
    } finally {
      signal?.removeEventListener("abort", check);
      feed.waiters.delete(check);
    }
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
