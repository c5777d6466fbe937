/** The shell around a link: its socket, its clock, reconnection, and calls as promises. */

import { LindaError } from "./errors.js";
import { Link } from "./link.js";
import { open } from "./socket.js";

/** @import { Args, Session } from "./session.js" */
/** @typedef {(op: string, args: Args, signal?: AbortSignal) => Promise<any>} Ask */

const [FIRST_PAUSE, LONGEST_PAUSE] = [0.02, 1]; // seconds between tries to connect
const FAREWELL = 2; // seconds to wait for `bye`; without it the server cleans up after the grace

const now = () => performance.now() / 1000;

export class Connection {
  #url;
  #token;
  #closing = new AbortController();
  /** @type {WebSocket | null} */
  #socket = null;
  /** Ends the present socket. */
  #cut = () => {};
  #flushing = false;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #ticker;

  /** @param {Session} session @param {string} url @param {string | undefined} token */
  constructor(session, url, token) {
    this.session = session;
    this.link = new Link(session);
    this.#url = url;
    this.#token = token;
  }

  /** Resolves when the server has said hello. Only after that is a failure retried. @returns {Promise<void>} */
  start() {
    this.#tick();
    return new Promise((resolve, reject) => {
      this.#keepUp(resolve).catch((error) => {
        this.#stop(error);
        reject(error);
      });
    });
  }

  /** Start a call. Its id is known at once. @param {string} op @param {Args} args @param {AbortSignal} [signal] */
  call(op, args, signal) {
    signal?.throwIfAborted();
    this.#closing.signal.throwIfAborted();
    const { promise, resolve, reject } = deferred();
    const { glance } = this.link;
    const call = this.link.submit(op, args, now(), { resolve, reject });
    const leave = () => {
      this.link.abandon(call, now());
      this.flush();
      reject(signal?.reason);
    };
    signal?.addEventListener("abort", leave);
    if (this.link.glance < glance) this.#tick();
    this.flush();
    return { id: call.id, result: promise.finally(() => signal?.removeEventListener("abort", leave)) };
  }

  /** @type {Ask} */
  ask = async (op, args, signal) => this.call(op, args, signal).result;

  /** Make a call that nobody waits for. It is retried for as long as the client is open. @param {string} op @param {Args} args */
  post(op, args) {
    this.link.submit(op, args, now());
    this.flush();
  }

  /** Send soon, so that calls made together share a frame. */
  flush() {
    if (this.#flushing) return;
    this.#flushing = true;
    queueMicrotask(() => {
      this.#flushing = false;
      for (const frame of this.link.outgoing(now())) this.#socket?.send(frame);
    });
  }

  async close() {
    const closed = new LindaError("unavailable", "the client is closed");
    this.link.failAll(closed, now());
    for (const feed of this.link.stream.feeds) this.link.stream.end(feed, closed);
    if (this.link.ready) await this.ask("bye", {}, AbortSignal.timeout(FAREWELL * 1000)).catch(() => {});
    this.#stop(closed);
  }

  /** @param {LindaError} reason */
  #stop(reason) {
    this.#closing.abort(reason);
    clearTimeout(this.#ticker);
    this.#cut();
    this.link.failAll(reason, now());
    for (const feed of this.link.stream.feeds) this.link.stream.end(feed, reason);
  }

  /** @param {() => void} onReady */
  async #keepUp(onReady) {
    let [greeted, pause] = [false, FIRST_PAUSE];
    while (!this.#closing.signal.aborted) {
      const error = await this.#converse(() => {
        [greeted, pause] = [true, FIRST_PAUSE];
        onReady();
      }).catch((error) => error);
      if (!greeted || !(error instanceof LindaError) || error.code === "unauthorized") throw error;
      // The jitter keeps a restarted server's clients from all coming at once.
      await sleep(pause * (0.5 + Math.random() / 2), this.#closing.signal);
      pause = Math.min(2 * pause, LONGEST_PAUSE);
    }
  }

  /** One socket's life. Resolves to why it ended. @param {() => void} onReady @returns {Promise<unknown>} */
  async #converse(onReady) {
    const { socket, drop } = await open(this.#url, this.#token, this.#closing.signal);
    const { promise, resolve } = deferred();
    this.#socket = socket;
    this.#cut = socket.onclose = () => {
      socket.onmessage = socket.onclose = this.#socket = null;
      this.#cut = () => {};
      drop();
      this.link.lost(now());
      resolve(this.link.refusal ?? new LindaError("unavailable", `the server at ${this.#url} closed the connection`));
    };
    socket.onmessage = ({ data }) => {
      try {
        this.link.received(new Uint8Array(data), now());
      } catch (error) {
        resolve(error);
        return this.#cut();
      }
      if (this.link.ready) onReady();
      this.flush();
    };
    if (this.#closing.signal.aborted) this.#cut();
    else socket.send(this.link.opened(now()));
    return promise;
  }

  #tick() {
    clearTimeout(this.#ticker);
    this.#ticker = setTimeout(() => this.#tick(), this.link.glance * 1000);
    if (!this.link.tick(now())) this.#cut();
    this.flush();
  }
}

/** @param {number} seconds @param {AbortSignal} signal Ends it early. @returns {Promise<void>} */
function sleep(seconds, signal) {
  return new Promise((resolve) => {
    const wake = () => {
      clearTimeout(timer);
      signal.removeEventListener("abort", wake);
      resolve();
    };
    const timer = setTimeout(wake, signal.aborted ? 0 : seconds * 1000);
    signal.addEventListener("abort", wake);
  });
}

/** `Promise.withResolvers`, which Node 20 lacks. */
function deferred() {
  /** @type {any} */
  const parts = {};
  parts.promise = new Promise((resolve, reject) => Object.assign(parts, { resolve, reject }));
  return /** @type {import("./session.js").Caller & {promise: Promise<any>}} */ (parts);
}
