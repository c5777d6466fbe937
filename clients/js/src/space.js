/** A space outside any transaction: the tuple operations, and what only such a space can do. */

import { decode, encode } from "./cbor.js";
import { refuseUnknown, timedOut } from "./errors.js";
import { Feed } from "./feed.js";
import { Operations, wireOf } from "./operations.js";
import { Subscription } from "./subscription.js";
import { Query, rowsOf } from "./templates.js";
import { Claim, describe } from "./transaction.js";

/** @import { Pool } from "./pool.js" */
/** @import { Overflow } from "./errors.js" */
/** @import { Abortable, Probe, Search, Waiting } from "./operations.js" */
/** @import { Guard, Match, Template } from "./templates.js" */
/**
 * @typedef {object} Claiming
 * @property {number} [lease] Seconds of this client's silence after which the tuple returns.
 * @property {number} [attempts] After this many failures (5 by default) the tuple moves to the dead space.
 * @property {number} [backoff] Seconds until a failed tuple returns, doubled each time.
 * @property {string} [by] A formal, or a path into one, whose value is a tuple's key.
 * @property {number} [atOnce] A match is passed over while this many with its key are in progress (1 by default).
 */
/**
 * @typedef {object} Looping
 * @property {boolean} [untilEmpty] End when no match is left, in any state.
 * @property {Template} [until] End when, besides, this has a match.
 * @property {(error: unknown, claim: Claim) => void} [onError] By default a warning. If it throws, the loop ends.
 */
/**
 * @typedef {object} Subscribing
 * @property {("out" | "in" | "expire")[]} [on]
 * @property {boolean} [existing] First the tuples that are already there.
 * @property {string} [name] An address for `publish`'s `to`.
 * @property {string} [queue] Each event goes to one member of the queue.
 * @property {string} [durable] The server stores the events under this name until they are handled.
 * @property {number} [buffer]
 * @property {string} [by] Keep the guard's `prev` and `last` for each value of this formal.
 * @property {(gap: Overflow) => void} [onOverflow] Told of gaps during `for await`. By default a warning.
 */

export class Space extends Operations {
  #pool;

  /** @param {string} name @param {Pool} pool */
  constructor(name, pool) {
    super(name, pool.ask);
    this.#pool = pool;
  }

  /** Take a match in a new transaction, which the caller must end. @param {Template} template @param {Search & Claiming} [options] */
  async claim(template, options = {}) {
    return (await this.#claim(template, options, {})) ?? timedOut(options.timeout);
  }

  /**
   * Claim one match after another, and run `body` in each claim. If it throws, that is a failed attempt.
   * @param {Template} template @param {(claim: Claim) => unknown} body @param {Probe & Claiming & Looping} [options]
   */
  async claims(template, body, { untilEmpty, until, onError, ...options } = {}) {
    const ending = { until_empty: untilEmpty, until: wireOf(until) };
    const report = onError ?? ((error) => this.#pool.session.warn(`a claim failed: ${describe(error)}`));
    for (let claim; (claim = await this.#claim(template, options, ending));) {
      try {
        await claim.run(body);
      } catch (error) {
        if (options.signal?.aborted && error === options.signal.reason) throw error;
        report(error, claim);
      }
    }
  }

  /**
   * Hold a match while `body` runs, and always put it back: a lock.
   * @template T @param {Template} template @param {(match: Match) => T | Promise<T>} body
   * @param {Search & {lease?: number}} [options] @returns {Promise<T>}
   */
  async hold(template, body, options = {}) {
    const claim = (await this.#claim(template, options, { hold: true })) ?? timedOut(options.timeout);
    try {
      return await body(claim.match);
    } finally {
      await claim.release();
    }
  }

  /** It is active when this resolves. `signal` closes it. @param {Template} template @param {Guard & Abortable & Subscribing} [options] */
  async subscribe(template, options = {}) {
    const {
      where,
      params,
      on,
      existing,
      name,
      queue,
      durable,
      buffer = 10_000,
      by,
      onOverflow,
      signal,
      ...rest
    } = options;
    refuseUnknown(rest);
    const { session } = this.#pool;
    const query = new Query(template, { where, params });
    const [id, names] = [session.nextId(), name === undefined ? [] : [name]];
    const args = {
      space: this.name,
      id,
      query: decode(encode(query.wire)),
      on,
      existing,
      names,
      queue,
      durable,
      buffer,
      by,
    };
    const feed = new Feed(args, this.#pool.connectionFor(args).stream);
    const subscription = new Subscription(this.#pool, feed, query, onOverflow ?? ((gap) => session.warn(gap.message)));
    session.feeds.set(id, feed);
    try {
      await this.#pool.ask("subscribe", args, signal);
    } catch (error) {
      void subscription.close();
      throw error;
    }
    const close = () => void subscription.close();
    signal?.addEventListener("abort", close);
    feed.waiters.add(() => feed.ended && signal?.removeEventListener("abort", close));
    return subscription;
  }

  /** End a durable subscription and drop its backlog. @param {string} durable @returns {Promise<boolean>} */
  async unsubscribe(durable) {
    return this.#pool.ask("unsubscribe", { space: this.name, durable });
  }

  /** Wait until no match is left, in any state. @param {Template} template @param {Guard & Waiting} [options] */
  async waitEmpty(template, { where, params, timeout, signal, ...rest } = {}) {
    refuseUnknown(rest);
    const args = { space: this.name, query: wireOf(template, { where, params }), timeout };
    if (!(await this.#pool.ask("wait_empty", args, signal))) timedOut(timeout);
  }

  /** Release a `once` key. @param {unknown} key @returns {Promise<boolean>} Whether it was in use. */
  async forget(key) {
    return this.#pool.ask("forget", { space: this.name, key });
  }

  /** The index that would serve a search, and its nearest misses. @param {Template} template @param {Guard} [guard] @returns {Promise<Record<string, any>>} */
  async explain(template, guard) {
    return this.#pool.ask("explain", { space: this.name, query: wireOf(template, guard) });
  }

  /** @param {{capacity: number | null}} settings */
  async configure({ capacity, ...rest }) {
    refuseUnknown(rest);
    await this.#pool.ask("configure", { space: this.name, capacity });
  }

  /** @returns {Promise<Record<string, any>>} */
  async stats() {
    return this.#pool.ask("stats", { space: this.name });
  }

  async drop() {
    await this.#pool.ask("drop", { space: this.name });
  }

  /** @param {Template} template @param {Search & Claiming} options @param {object} extra */
  async #claim(template, options, extra) {
    const { where, params, orderBy, timeout, signal, lease, attempts, backoff, by, atOnce, ...rest } = options;
    refuseUnknown(rest);
    const query = new Query(template, { where, params });
    const search = { space: this.name, queries: [query.wire], order_by: orderBy, timeout };
    const terms = { lease, attempts: attempts === Infinity ? 0 : attempts, backoff, by, at_once: atOnce };
    const begun = this.#pool.call("claim", { ...search, ...terms, ...extra }, signal);
    const found = await begun.result;
    return found ? new Claim(this.#pool, { ...begun, at: this.name }, query.match(rowsOf(found[1])[0])) : null;
  }
}
