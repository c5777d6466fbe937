/** A space outside any transaction: the tuple operations, and what only such a space can do. */

import { decode, encode } from "./cbor.js";
import { LindaError, refuseUnknown, timedOut } from "./errors.js";
import { Feed } from "./feed.js";
import { Operations, wireOf } from "./operations.js";
import { Subscription } from "./subscription.js";
import { Query, rowsOf } from "./templates.js";
import { Float } from "./values.js";
import { Claim, Hold, runClaims } from "./transaction.js";

/** @import { Pool } from "./pool.js" */
/** @import { Overflow } from "./errors.js" */
/** @import { Abortable, Probe, Search, Waiting } from "./operations.js" */
/** @import { Guard, Match, Template } from "./templates.js" */
/** @import { OnError } from "./transaction.js" */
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
 * @property {OnError} [onError] By default a warning. If it throws, the loop ends.
 */
/**
 * @typedef {object} Subscribing
 * @property {("out" | "in" | "expire")[]} [on]
 * @property {boolean} [existing] First the tuples that are already there.
 * @property {string} [name] An address for `publish`'s `to`.
 * @property {string} [queue] Each event goes to one member of the queue.
 * @property {string} [durable] The server stores the events under this name until they are handled.
 * @property {string} [group] The same, for any number of members. Each event is handled by one of them.
 * @property {number} [attempts] After this many failures (5 by default) a stored event moves to the dead space.
 * @property {number} [backoff] Seconds until a failed event returns, doubled each time: by default 1 in a group, else 0.
 * @property {number} [buffer]
 * @property {string} [by] The formal whose value is an event's key. Aggregates, `prev` and `last` are kept for each key,
 *   and a group handles one key's events one at a time, in order.
 * @property {Record<string, string>} [aggregate] More names for the guard and the bindings, as in `{ avg: "mean(ms)" }`.
 * @property {number} [within] Seconds over which the aggregates are taken.
 * @property {(gap: Overflow) => void} [onOverflow] Told of gaps during `for await`. By default a warning.
 */
/**
 * @typedef {object} Waiter Templates and tuples are text in the notation, and may be cut short.
 * @property {string} client
 * @property {string} op
 * @property {string | null} template
 * @property {string | null} where
 * @property {number} since Seconds since the epoch.
 * @property {number | null} timeout
 * @property {{tuple: string, field: number | null, cause: string, message: string} | null} miss
 */
/**
 * @typedef {object} Holder
 * @property {string} id
 * @property {string} client
 * @property {boolean} connected
 * @property {number} held
 * @property {string[]} tuples The first few, as text in the notation.
 * @property {number} since Seconds since the epoch.
 * @property {number | null} attempt
 * @property {number | null} lease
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
    return (await this.#claim(Claim, template, options, {})) ?? timedOut(options.timeout);
  }

  /**
   * Claim one match after another, and run `body` in each claim. If it throws, that is a failed attempt.
   * @param {Template} template @param {(claim: Claim) => unknown} body @param {Probe & Claiming & Looping} [options]
   */
  async claims(template, body, { untilEmpty, until, onError, ...options } = {}) {
    const ending = { until_empty: untilEmpty, until: wireOf(until) };
    const { warn } = this.#pool.session;
    await runClaims(() => this.#claim(Claim, template, options, ending), body, {
      signal: options.signal,
      onError,
      warn,
    });
  }

  /**
   * Hold a match while `body` runs, and always put it back: a lock.
   * @template T @param {Template} template @param {(match: Match) => T | Promise<T>} body
   * @param {Search & {lease?: number}} [options] @returns {Promise<T>}
   */
  async hold(template, body, options = {}) {
    const hold = (await this.#claim(Hold, template, options, { hold: true })) ?? timedOut(options.timeout);
    return hold.during(body);
  }

  /** It is active when this resolves. `signal` closes it. @param {Template} template @param {Guard & Abortable & Subscribing} [options] */
  async subscribe(template, options = {}) {
    const { where, params, name, buffer = 10_000, onOverflow, signal, ...terms } = options;
    const { on, existing, queue, durable, group, attempts, backoff, by, within, aggregate, ...rest } = terms;
    refuseUnknown(rest);
    const { session } = this.#pool;
    const query = new Query(template, { where, params });
    const [id, names] = [session.nextId(), name === undefined ? [] : [name]];
    const delivery = { names, queue, durable, group, buffer, attempts: wireAttempts(attempts), backoff };
    const matching = { query: copy(query.wire), on, existing, by, within, aggregate: aggregate && copy(aggregate) };
    const args = { space: this.name, id, ...matching, ...delivery, pull: group == null ? undefined : true };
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

  /** End a durable subscription or a group, and drop its backlog. @param {string} durable @returns {Promise<boolean>} */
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

  /** Who waits here, for what, and the nearest miss. The longest wait comes first. @returns {Promise<Waiter[]>} */
  async waiters() {
    return (await this.#pool.ask("waiters", { space: this.name })).map(withNumbers);
  }

  /** Who holds which tuples here. The oldest transaction comes first. @returns {Promise<Holder[]>} */
  async holders() {
    return (await this.#pool.ask("holders", { space: this.name })).map(withNumbers);
  }

  /** Abort a transaction that `holders` lists, and say whether it was open. @param {Holder | string} holder Or its id. */
  async release(holder) {
    const id = typeof holder === "string" ? holder : holder?.id;
    if (typeof id !== "string")
      throw new LindaError("invalid_request", "release takes one of the objects that holders() lists, or its id");
    return Boolean(await this.#pool.ask("release", { space: this.name, holder: id }));
  }

  /**
   * Send this space's dead tuples that match back to where they died, and say how many. That is the space, the
   * evaluators, or the one subscription. With `subscription`, only those that died there go.
   * @param {Template} template @param {Guard & Abortable & {subscription?: string}} [options] @returns {Promise<number>}
   */
  async retry(template, { where, params, subscription, signal, ...rest } = {}) {
    refuseUnknown(rest);
    const args = { space: this.name, query: new Query(template, { where, params }).wire, subscription };
    const [count, left, obstacle] = await this.#pool.ask("retry", args, signal);
    if (left) this.#pool.session.warn(`retry left ${left} dead in '${this.name}'. Of the first: ${obstacle}`);
    return count;
  }

  /**
   * Remove the matches that nobody holds, by default the delayed ones too, and say how many.
   * @param {Template} template @param {Guard & Abortable & {state?: "visible" | "delayed" | "any"}} [options]
   * @returns {Promise<number>}
   */
  async clear(template, { where, params, state, signal, ...rest } = {}) {
    refuseUnknown(rest);
    const args = { space: this.name, query: new Query(template, { where, params }).wire, state };
    return this.#pool.ask("clear", args, signal);
  }

  async drop() {
    await this.#pool.ask("drop", { space: this.name });
  }

  /**
   * @template {Claim} C @param {new (...args: ConstructorParameters<typeof Claim>) => C} Kind
   * @param {Template} template @param {Search & Claiming} options @param {object} extra
   */
  async #claim(Kind, template, options, extra) {
    const { where, params, orderBy, timeout, signal, lease, attempts, backoff, by, atOnce, ...rest } = options;
    refuseUnknown(rest);
    const query = new Query(template, { where, params });
    const search = { space: this.name, queries: [query.wire], order_by: orderBy, timeout };
    const terms = { lease, attempts: wireAttempts(attempts), backoff, by, at_once: atOnce };
    const begun = this.#pool.call("claim", { ...search, ...terms, ...extra }, signal);
    const found = await begun.result;
    return found ? new Kind(this.#pool, { ...begun, at: this.name }, query.match(rowsOf(found[1])[0])) : null;
  }
}

/** A value that its owner's later changes do not reach. @param {unknown} value */
const copy = (value) => decode(encode(value));

/** A whole number of seconds arrives as a `Float`. @param {object} entry */
const withNumbers = (entry) =>
  Object.fromEntries(Object.entries(entry).map(([name, value]) => [name, value instanceof Float ? +value : value]));

/** On the wire, 0 sets no end. @param {number | undefined} attempts */
const wireAttempts = (attempts) => (attempts === Infinity ? 0 : attempts);
