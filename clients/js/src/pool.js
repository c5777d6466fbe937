/** The I/O of a client's connections: a transport for each, the clock, and calls as promises. */

import { Cluster } from "./cluster.js";
import { enclosing } from "./enclosing.js";
import { LindaError } from "./errors.js";
import { Transport, now } from "./transport.js";
import { OPERATING, placeOf } from "./session.js";

/** @import { Connection } from "./connection.js" */
/** @import { Args, Session } from "./session.js" */
/** @typedef {(op: string, args: Args, signal?: AbortSignal) => Promise<any>} Ask */

const FAREWELL = 2; // seconds to wait for `bye`; without it the server cleans up after the grace

export class Pool {
  #cluster;
  #owner;
  /** @type {Map<Connection, Transport>} */
  #transports = new Map();
  /** @type {LindaError | null} */
  #stopped = null;
  #flushing = false;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #ticker;

  /** @param {Session} session @param {string | undefined} token */
  constructor(session, token) {
    this.session = session;
    this.#cluster = new Cluster(session, now());
    this.#owner = { token, isCutOff: () => !this.#ready().length, onFrame: () => this.flush() };
  }

  /** Resolves when a server has said hello. Only after that is a failure retried. @param {string[]} addresses @returns {Promise<void>} */
  start(addresses) {
    return new Promise((resolve, reject) => {
      this.#dial(this.#cluster.seed, addresses, resolve).then(() => reject(this.#stopped));
      this.#tick();
    });
  }

  /** The connection by which such a request goes. @param {Args} args */
  connectionFor(args) {
    return this.#cluster.route(placeOf(args));
  }

  /** Start a call. Its id is known at once. @param {string} op @param {Args} args @param {AbortSignal} [signal] */
  call(op, args, signal, connection = this.connectionFor(args)) {
    signal?.throwIfAborted();
    if (this.#stopped) throw this.#stopped;
    const { promise, resolve, reject } = deferred();
    const { glance } = this.session;
    const call = connection.submit(op, this.#withAside(op, args, connection), now(), { resolve, reject });
    const leave = () => {
      call.connection.abandon(call, now());
      this.flush();
      reject(signal?.reason);
    };
    signal?.addEventListener("abort", leave);
    if (this.session.glance < glance) this.#tick();
    this.flush();
    return { id: call.id, result: promise.finally(() => signal?.removeEventListener("abort", leave)) };
  }

  /** @type {Ask} */
  ask = async (op, args, signal) => this.call(op, args, signal).result;

  /** Ask every node. @param {string} op */
  async askAll(op) {
    return Promise.all(this.#cluster.nodes.map((connection) => this.call(op, {}, undefined, connection).result));
  }

  /** Make a call that nobody waits for. It is retried for as long as the client is open. @param {string} op @param {Args} args */
  post(op, args) {
    this.connectionFor(args).submit(op, args, now());
    this.flush();
  }

  /** Send soon, so that calls made together share a frame. */
  flush() {
    if (this.#flushing) return;
    this.#flushing = true;
    queueMicrotask(() => {
      this.#flushing = false;
      if (this.#stopped) return;
      this.#followRoster();
      for (const transport of this.#transports.values()) transport.send();
    });
  }

  async close() {
    const closed = new LindaError("unavailable", "the client is closed");
    this.#failAll(closed);
    const signal = AbortSignal.timeout(FAREWELL * 1000);
    await Promise.allSettled(this.#ready().map(async (connection) => this.call("bye", {}, signal, connection).result));
    this.#stop(closed);
  }

  /**
   * Add to a wait the transactions that it holds up. A promise that a body starts and does not await is taken to hold
   * up that body too. So a claim that ends a loop goes without them, since there they would change its outcome.
   * @param {string} op @param {Args} args @param {Connection} connection
   */
  #withAside(op, args, connection) {
    const waits = op === "take" || op === "read" || (op === "claim" && !args.until_empty && !args.until);
    if (!waits || args.timeout === 0 || connection.revision < OPERATING) return args;
    const aside = enclosing(this).filter((id) => id !== args.tx);
    return aside.length ? { ...args, aside } : args;
  }

  #ready() {
    return [...this.#cluster.connections].filter((connection) => connection.ready);
  }

  #followRoster() {
    const { connections } = this.#cluster;
    for (const connection of connections)
      if (connection.node && !this.#transports.has(connection)) void this.#dial(connection, [connection.node]);
    for (const [connection, transport] of this.#transports) {
      if (connections.has(connection)) continue;
      this.#transports.delete(connection);
      transport.close();
    }
  }

  /** @param {Connection} connection @param {string[]} addresses @param {() => void} [onReady] */
  async #dial(connection, addresses, onReady) {
    const transport = new Transport(connection, addresses, this.#owner);
    this.#transports.set(connection, transport);
    await transport.keepUp(onReady).catch((error) => this.#stop(error));
  }

  /** @param {LindaError} reason */
  #stop(reason) {
    this.#stopped ??= reason;
    clearTimeout(this.#ticker);
    for (const transport of this.#transports.values()) transport.close();
    this.#failAll(reason);
  }

  /** @param {LindaError} reason */
  #failAll(reason) {
    for (const connection of this.#cluster.connections) connection.failAll(reason, now());
    for (const feed of this.session.feeds.values()) feed.stream.end(feed, reason);
  }

  #tick() {
    clearTimeout(this.#ticker);
    this.#ticker = setTimeout(() => this.#tick(), this.session.glance * 1000);
    for (const [connection, transport] of this.#transports) if (!connection.tick(now())) transport.cut();
    this.flush();
  }
}

/** `Promise.withResolvers`, which Node 20 lacks. */
function deferred() {
  /** @type {any} */
  const parts = {};
  parts.promise = new Promise((resolve, reject) => Object.assign(parts, { resolve, reject }));
  return /** @type {import("./session.js").Caller & {promise: Promise<any>}} */ (parts);
}
