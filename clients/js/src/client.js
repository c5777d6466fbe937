import { Pool } from "./pool.js";
import { LindaError, checkSeconds, refuseUnknown } from "./errors.js";
import { Session, randomId } from "./session.js";
import { addressesIn, environment } from "./socket.js";
import { Space } from "./space.js";
import { Transaction } from "./transaction.js";

/**
 * @typedef {object} Settings
 * @property {string} [token] By default LINDA_TOKEN.
 * @property {string} [name] What others see as `meta.source`.
 * @property {number} [reconnect] Seconds for which a call waits for an absent server: 30 by default.
 * @property {number} [grace] Seconds for which the server keeps this client's holds after a cut: 2 by default.
 * @property {(text: string) => void} [onWarning] By default `console.warn`.
 */

/** @param {string} [url] One address, or several with commas between. By default LINDA_URL, or else http://127.0.0.1:7411. @param {Settings} [settings] */
export async function connect(url = environment.LINDA_URL || "http://127.0.0.1:7411", settings = {}) {
  const { token = environment.LINDA_TOKEN, name = "", reconnect = 30, grace = 2, onWarning, ...rest } = settings;
  refuseUnknown(rest);
  checkSeconds("reconnect", reconnect);
  const warn = onWarning ?? ((text) => console.warn(`linda: ${text}`));
  const session = new Session(randomId(), { name, grace, reconnect: reconnect ?? Infinity, onWarning: warn });
  const pool = new Pool(session, token);
  await pool.start(addressesIn(url));
  return new Client(pool);
}

/** @typedef {{client: string, space: string, template: string, holds: string[]}[]} Deadlock */

export class Client {
  #pool;

  /** @param {Pool} pool */
  constructor(pool) {
    this.#pool = pool;
  }

  /** A space is made on first use. */
  space(name = "default") {
    return new Space(name, this.#pool);
  }

  /** @returns {Promise<string[]>} */
  async spaces() {
    return this.#pool.ask("spaces", {});
  }

  /**
   * The cycles of transactions that wait for each other's tuples. Each waits for what the next one holds.
   * @returns {Promise<Deadlock[]>}
   */
  async deadlocks() {
    return (await this.#pool.askAll("deadlocks")).filter(Array.isArray).flat(); // a node may have left meanwhile
  }

  /** A transaction that the caller must end. The server hears of it with its first request. @param {{lease?: number}} [options] */
  begin({ lease, ...rest } = {}) {
    refuseUnknown(rest);
    if (lease != null && !(typeof lease === "number" && lease > 0)) {
      throw new LindaError("invalid_request", `lease must be a number of seconds, more than 0, not ${String(lease)}`);
    }
    return new Transaction(this.#pool, (at) => this.#pool.call("begin", { lease, at }));
  }

  /**
   * Run `body` in a transaction, which commits when it returns and aborts when it throws.
   * @template T @param {(transaction: Transaction) => T | Promise<T>} body @param {{lease?: number}} [options]
   */
  async transaction(body, options) {
    return this.begin(options).run(body);
  }

  /** Waits end, transactions abort, and ephemeral tuples and subscriptions go. */
  async close() {
    await this.#pool.close();
  }
}
