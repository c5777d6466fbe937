/** The operations on a space that work alike inside and outside a transaction. */

import { LindaError, refuseUnknown, timedOut } from "./errors.js";
import { Handle, submission } from "./evals.js";
import { Query, rowsOf } from "./templates.js";

/** @import { Submitting } from "./evals.js" */
/** @import { Ask } from "./pool.js" */
/** @import { Guard, Match, Template } from "./templates.js" */
/** @typedef {{signal?: AbortSignal}} Abortable */
/** @typedef {Abortable & {timeout?: number}} Waiting Seconds; with no timeout a call waits for ever. */
/** @typedef {Guard & Abortable & {orderBy?: string}} Probe */
/** @typedef {Probe & Waiting} Search */
/** @typedef {"visible" | "held" | "delayed" | "any"} State */
/**
 * @typedef {object} Writing
 * @property {number} [ttl] Seconds until the tuple expires.
 * @property {number} [delay] Seconds for which it is hidden.
 * @property {boolean} [ephemeral] Keep it only while this client is there.
 * @property {Template} [replace] First remove all matches of this.
 * @property {Template} [unless] Add nothing if this has a match.
 * @property {unknown} [once] Add nothing if this key was ever used here. With `true` each tuple is its own key.
 * @property {number} [onceFor] Seconds until the key is released.
 */

const PAGE = 10_000; // the most rows in one reply

export class Operations {
  #ask;
  #askOutside;

  /** @param {string} name @param {Ask} ask @param {Ask} askOutside For requests that are no part of a transaction. */
  constructor(name, ask, askOutside = ask) {
    /** @readonly */
    this.name = name;
    /** @type {Ask} */
    this.#ask = (op, args, signal) => ask(op, { space: name, ...args }, signal);
    this.#askOutside = askOutside;
  }

  /** Add a tuple. False if `once` or `unless` turned it away. @param {readonly unknown[]} fields @param {Writing & Waiting} [options] */
  async out(fields, options) {
    return (await this.outMany([fields], options)) > 0;
  }

  /**
   * Add tuples, and say how many. All or nothing up to the space's capacity; beyond it, in such pieces.
   * @param {Iterable<readonly unknown[]>} tuples @param {Writing & Waiting} [options]
   */
  async outMany(tuples, { ttl, delay, ephemeral, replace, unless, once, onceFor, timeout, signal, ...rest } = {}) {
    refuseUnknown(rest);
    const each = { ttl, delay, ephemeral, timeout, keys: once === true, once_for: onceFor };
    /** @type {object} */
    let first = { replace: wireOf(replace), unless: wireOf(unless), once: once === true ? undefined : once };
    let [left, total] = [Array.from(tuples, fieldsOf), 0];
    do {
      const result = await this.#ask("out", { tuples: left, ...each, ...first }, signal);
      if (result === null) break;
      [left, total, first] = [left.slice(result[1]), total + result[0], {}];
    } while (left.length);
    return total;
  }

  /** Take a match, waiting for one. @param {Template} template @param {Search} [options] */
  async in(template, options) {
    return this.inAny([template], options);
  }

  /** Read a match, waiting for one. @param {Template} template @param {Search} [options] */
  async rd(template, options) {
    return this.rdAny([template], options);
  }

  /** @param {Template[]} templates @param {Search} [options] */
  async inAny(templates, options = {}) {
    return (await this.#find("take", templates, options))[0] ?? timedOut(options.timeout);
  }

  /** @param {Template[]} templates @param {Search} [options] */
  async rdAny(templates, options = {}) {
    return (await this.#find("read", templates, options))[0] ?? timedOut(options.timeout);
  }

  /** Take a match if there is one. @param {Template} template @param {Probe} [options] @returns {Promise<Match | null>} */
  async inp(template, options) {
    return (await this.#find("take", [template], { ...options, timeout: 0 }))[0] ?? null;
  }

  /** Read a match if there is one. @param {Template} template @param {Probe} [options] @returns {Promise<Match | null>} */
  async rdp(template, options) {
    return (await this.#find("read", [template], { ...options, timeout: 0 }))[0] ?? null;
  }

  /**
   * Take up to `limit` matches, and at most one reply's worth, so that an abort can give them all back.
   * It waits only while there are none.
   * @param {Template} template @param {Search & {limit?: number}} [options]
   */
  async inMany(template, { limit = PAGE, timeout = 0, ...options } = {}) {
    return this.#find("take", [template], { ...options, timeout }, { limit: Math.min(limit, PAGE) });
  }

  /** The matches, oldest first. @param {Template} template @param {Guard & Abortable & {limit?: number, state?: State}} [options] */
  async rdMany(template, { where, params, limit = Infinity, state, signal, ...rest } = {}) {
    refuseUnknown(rest);
    const query = new Query(template, { where, params });
    /** @type {Match[]} */
    const matches = [];
    for (let more = true; more && matches.length < limit;) {
      const page = { limit: Math.min(limit - matches.length, PAGE), after: matches.at(-1)?.meta.seq };
      const found = await this.#ask("read", { queries: [query.wire], state, timeout: 0, ...page }, signal);
      const rows = found ? rowsOf(found[1]) : [];
      matches.push(...rows.map((row) => query.match(row)));
      more = found?.[2] || rows.length === PAGE;
    }
    return matches;
  }

  /** @param {Template} template @param {Guard & Abortable & {state?: State}} [options] @returns {Promise<number>} */
  async count(template, { where, params, state, signal, ...rest } = {}) {
    refuseUnknown(rest);
    return this.#ask("count", { query: wireOf(template, { where, params }), state }, signal);
  }

  /**
   * Move all matches to another space atomically, or copy them, and say how many.
   * @param {string} dest @param {Template} template @param {Guard & Abortable & {copy?: boolean}} [options]
   * @returns {Promise<number>}
   */
  async collect(dest, template, { where, params, copy, signal, ...rest } = {}) {
    refuseUnknown(rest);
    return this.#ask("collect", { query: wireOf(template, { where, params }), dest, copy }, signal);
  }

  /** Notify subscribers, and store nothing. @param {readonly unknown[]} fields @param {Abortable & {to?: string | string[]}} [options] */
  async publish(fields, options) {
    await this.publishMany([fields], options);
  }

  /** @param {Iterable<readonly unknown[]>} tuples @param {Abortable & {to?: string | string[]}} [options] */
  async publishMany(tuples, { to, signal, ...rest } = {}) {
    refuseUnknown(rest);
    await this.#ask(
      "publish",
      { tuples: Array.from(tuples, fieldsOf), to: typeof to === "string" ? [to] : to },
      signal,
    );
  }

  /**
   * Have a worker call a Python function. In a transaction it starts at the commit.
   * @param {string} target As "module:name". @param {readonly unknown[]} [args] @param {Submitting & Abortable} [options]
   */
  async submit(target, args = [], { signal, ...options } = {}) {
    return this.handle(await this.#ask("eval", submission(target, args, options), signal));
  }

  /** The eval that has this id. @param {string} id */
  handle(id) {
    return new Handle(this.name, id, this.#askOutside);
  }

  /** @param {"take" | "read"} op @param {Template[]} templates @param {Search} options @returns {Promise<Match[]>} */
  async #find(op, templates, { where, params, orderBy, timeout, signal, ...rest }, extra = {}) {
    refuseUnknown(rest);
    const queries = templates.map((template) => new Query(template, { where, params }));
    const args = { queries: queries.map((query) => query.wire), order_by: orderBy, timeout, ...extra };
    const found = await this.#ask(op, args, signal);
    return found ? rowsOf(found[1]).map((row) => queries[found[0]].match(row)) : [];
  }
}

/** @param {Template | undefined} template @param {Guard} [guard] */
export function wireOf(template, guard) {
  return template === undefined ? undefined : new Query(template, guard).wire;
}

/** @param {readonly unknown[]} fields */
function fieldsOf(fields) {
  if (!Array.isArray(fields)) throw new LindaError("invalid_value", "a tuple is an array of fields");
  return [...fields];
}
