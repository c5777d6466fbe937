/** Jobs: calls of Python functions by name, which workers run. */

import { EvalError, LindaError, refuseUnknown, timedOut } from "./errors.js";
import { randomId } from "./session.js";
import { isPlainObject } from "./values.js";

/** @import { Abortable, Waiting } from "./operations.js" */
/** @import { Ask } from "./pool.js" */
/** @typedef {"pending" | "running" | "done" | "failed" | "cancelled"} EvalState */
/** @typedef {{state: EvalState, progress: any, attempt: number, error: string | null}} Status */
/**
 * @typedef {object} Submitting
 * @property {Record<string, unknown>} [kwargs] The function's arguments by name.
 * @property {number} [attempts] How often the function may fail (by default 1).
 * @property {number} [backoff] Seconds before the next attempt, doubled each time.
 * @property {string | string[]} [retryOn] The exception classes that are tried again, by their qualified names.
 * @property {number} [timeLimit] Seconds after which an attempt is stopped.
 * @property {number} [delay] Seconds before it may start.
 * @property {number} [priority] The highest runs first.
 * @property {unknown} [limitKey] Only `atOnce` jobs with this key are in progress together.
 * @property {number} [atOnce]
 * @property {unknown} [once] While a job with this key is kept, and has not failed or been cancelled, give that one.
 * @property {number} [keepFor] Seconds for which it is kept after its end.
 */

const TARGET = /^([\p{L}\p{N}_.]+):([\p{L}\p{N}_.]+)$/u;
const ENDED = ["done", "failed", "cancelled"];

/** The arguments of the `eval` that submits a call. @param {string} target @param {readonly unknown[]} args @param {Submitting} options */
export function submission(target, args, options) {
  const { kwargs = {}, attempts, backoff, retryOn, timeLimit, delay, ...others } = options;
  const { priority, limitKey, atOnce, once, keepFor, ...rest } = others;
  refuseUnknown(rest);
  const [, module, name] = (typeof target === "string" && TARGET.exec(target)) || [];
  if (!name) throw new LindaError("invalid_value", `submit takes a function as "module:name", not ${String(target)}`);
  if (!Array.isArray(args) || !isPlainObject(kwargs))
    throw new LindaError("invalid_value", "a function's arguments are an array, and its kwargs a plain object");
  if (once === true)
    throw new LindaError("invalid_request", 'a job cannot be its own key: give once one, such as ["resize", 17]');
  return {
    id: randomId(),
    tuple: [`call(${target})`],
    active: [[0, module, [name, [...args], kwargs]]],
    bare: true,
    attempts: attempts === Infinity ? 0 : attempts,
    backoff,
    retry_on: typeof retryOn === "string" ? [retryOn] : retryOn,
    time_limit: timeLimit,
    delay,
    priority,
    limit_key: limitKey,
    at_once: atOnce,
    once: once === false ? undefined : once,
    keep_for: keepFor,
  };
}

/** An eval, from any client, for as long as the server keeps it. */
export class Handle {
  /** @type {Ask} */
  #ask;

  /** @param {string} space @param {string} id @param {Ask} ask */
  constructor(space, id, ask) {
    /** @readonly */
    this.id = id;
    this.#ask = (op, args, signal) => ask(op, { space, ...args }, signal);
  }

  /** How it stands now. @param {Abortable} [options] @returns {Promise<Status>} */
  async status({ signal, ...rest } = {}) {
    refuseUnknown(rest);
    return statusOf(await this.#ask("eval_watch", { id: this.id }, signal));
  }

  /** Its present status, and then the latest after each change, until it ends. @param {Abortable} [options] @returns {AsyncGenerator<Status, void>} */
  async *updates({ signal, ...rest } = {}) {
    refuseUnknown(rest);
    for (let latest; !ENDED.includes(latest?.state);) {
      latest = await this.#ask("eval_watch", { id: this.id, seen: latest?.version }, signal);
      yield statusOf(latest);
    }
  }

  /** Wait for the function's value, or for the fields of an eval's tuple. @param {Waiting} [options] @returns {Promise<any>} */
  async result({ timeout, signal, ...rest } = {}) {
    refuseUnknown(rest);
    const [end] = (await this.#ask("eval_ends", { ids: [this.id], timeout }, signal)) ?? timedOut(timeout);
    if (!end.row) throw new EvalError(end.error, end.type, end.traceback);
    return end.bare ? end.row[1][0] : end.row[1];
  }

  /** With `stop`, a running function is stopped too. @param {{stop?: boolean}} [options] @returns {Promise<boolean>} False if it had ended. */
  async cancel({ stop, ...rest } = {}) {
    refuseUnknown(rest);
    return Boolean(await this.#ask("eval_cancel", { id: this.id, stop }));
  }

  /** Run it afresh. @returns {Promise<boolean>} False if it has not failed. */
  async retry() {
    return Boolean(await this.#ask("eval_retry", { id: this.id }));
  }
}

/** @param {Status} described @returns {Status} */
const statusOf = ({ state, progress, attempt, error }) => ({ state, progress, attempt, error });
