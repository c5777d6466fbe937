/** Transactions, and claims: those that begin with a take. */

import { enclosedBy } from "./enclosing.js";
import { LindaError } from "./errors.js";
import { Operations } from "./operations.js";

/** @import { Ask, Pool } from "./pool.js" */
/** @import { Match } from "./templates.js" */
/** @typedef {{id: number, result: Promise<unknown>}} Beginning */
/** @typedef {Beginning & {at: string}} Begun All its requests go to the node that has the space `at`. */
/** @typedef {(error: unknown, claim: Claim) => void} OnError */

export class Transaction {
  #pool;
  #begun;
  #over = false;

  /**
   * @param {Pool} pool
   * @param {Begun | ((at: string) => Beginning)} begun The call that began it, or how to make that call at the first request.
   */
  constructor(pool, begun) {
    this.#pool = pool;
    this.#begun = begun;
  }

  /** A space as this transaction sees it. */
  space(name = "default") {
    return new Operations(name, this.#ask, this.#pool.ask);
  }

  /** Rejects with `lease_lost` if the server has ended the transaction. */
  async check() {
    if (this.#over || typeof this.#begun !== "function") await this.#ask("check", {});
  }

  async commit() {
    if (this.#over) throw ended();
    await this.end("commit", {});
  }

  async abort() {
    await this.end("abort", {});
  }

  /**
   * Commit when `body` returns, and abort when it throws, unless it has ended the transaction itself.
   * @template T @param {(transaction: this) => T | Promise<T>} body @returns {Promise<T>}
   */
  async run(body) {
    let result;
    try {
      result = await this.around(() => body(this));
    } catch (error) {
      // The body's error says more than one from the abort, which is retried in any case.
      await this.end("abort", { error: failure(error) }).catch(() => {});
      throw error;
    }
    await this.end("commit", {});
    return result;
  }

  /** Run `body` so that its waits are known to hold up this transaction. @protected @template T @param {() => T} body */
  around(body) {
    const id = () => (this.#over ? 0 : typeof this.#begun === "function" ? undefined : this.#begun.id);
    return enclosedBy({ pool: this.#pool, id }, body);
  }

  /** @protected @param {"commit" | "abort"} op @param {object} args */
  async end(op, args) {
    if (this.#over) return;
    this.#over = true;
    if (typeof this.#begun === "function") return;
    const { id: tx, at } = this.#begun;
    try {
      await this.#pool.ask(op, { ...args, tx, at });
    } catch (error) {
      // Whatever became of the request, the transaction must not stay open.
      this.#pool.post("abort", { tx, at });
      throw error;
    }
  }

  /** @type {Ask} */
  #ask = async (op, args, signal) => {
    if (this.#over) throw ended();
    if (typeof this.#begun === "function") this.#begun = { ...this.#begun(args.space), at: args.space };
    const { id: tx, at, result: began } = this.#begun;
    // If it could not begin, that error comes first, and says more than the request's own.
    const [, result] = await Promise.all([began, this.#pool.ask(op, { ...args, tx, at }, signal)]);
    return result;
  };
}

export class Claim extends Transaction {
  /** @param {Pool} pool @param {Begun} begun @param {Match} match */
  constructor(pool, begun, match) {
    super(pool, begun);
    /** @readonly */
    this.match = match;
    /** Counts from 1. @readonly */
    this.attempt = match.meta.attempts + 1;
  }

  /** Put the tuple back, at no cost of an attempt. @param {number} [delay] Seconds for which it stays hidden. */
  async release(delay) {
    await this.end("abort", { delay });
  }

  /** Send the tuple to the dead space now. @param {unknown} error */
  async fail(error) {
    await this.end("abort", { error: describe(error), fatal: true });
  }
}

/** A claim that always puts its tuple back. */
export class Hold extends Claim {
  /** @template T @param {(match: Match) => T | Promise<T>} body @returns {Promise<T>} */
  async during(body) {
    try {
      return await this.around(() => body(this.match));
    } finally {
      await this.release();
    }
  }
}

/**
 * Run `body` in one claim after another, until `next` gives none.
 * @param {() => Promise<Claim | null>} next @param {(claim: Claim) => unknown} body
 * @param {{signal?: AbortSignal, onError?: OnError, warn(text: string): void}} options
 */
export async function runClaims(next, body, { signal, onError, warn }) {
  for (let claim; (claim = await next());) {
    try {
      await claim.run(body);
    } catch (error) {
      if (signal?.aborted && error === signal.reason) throw error;
      if (onError) onError(error, claim);
      else warn(`a claim failed: ${describe(error)}`);
    }
  }
}

const ended = () => new LindaError("lease_lost", "the transaction is over");

/** Being aborted is not a failed attempt. @param {unknown} error */
const failure = (error) => (error instanceof Error && error.name === "AbortError" ? undefined : describe(error));

/** Text that can be stored. Some browsers leave the message out of the stack. @param {unknown} error */
export function describe(error) {
  const [summary, stack] = [String(error), (error instanceof Error && error.stack) || ""];
  const text = stack.startsWith(summary) ? stack : `${summary}\n${stack}`.trim();
  return text.slice(0, 8000).replace(/\p{Surrogate}/gu, "\ufffd") || "failed";
}
