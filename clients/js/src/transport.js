/** The I/O of one connection: one socket after another, for as long as the connection is wanted. */

import { LindaError } from "./errors.js";
import { open } from "./socket.js";

/** @import { Connection } from "./connection.js" */
/**
 * @typedef {object} Owner
 * @property {string | undefined} token
 * @property {() => boolean} isCutOff Whether no node answers.
 * @property {() => void} onFrame
 */

const [FIRST_PAUSE, LONGEST_PAUSE] = [0.02, 1]; // seconds between tries to connect

export const now = () => performance.now() / 1000;

export class Transport {
  /** Ends the present socket. */
  cut = () => {};
  #connection;
  #owner;
  #addresses;
  /** The address that leads to the connection's node. */
  #home;
  #tries = 0;
  #closing = new AbortController();
  /** @type {WebSocket | null} */
  #socket = null;

  /** @param {Connection} connection @param {string[]} addresses @param {Owner} owner */
  constructor(connection, addresses, owner) {
    this.#connection = connection;
    this.#owner = owner;
    this.#addresses = addresses;
    this.#home = addresses[0];
  }

  /**
   * Connect again and again, until `close`. It rejects if trying is of no use.
   * @param {() => void} [onReady] If this is given, each address has only one try until a server has said hello.
   */
  async keepUp(onReady) {
    let [patient, pause] = [!onReady, FIRST_PAUSE];
    const failures = [];
    while (!this.#closing.signal.aborted) {
      const address = this.#nextAddress();
      const error = await this.#converse(address, () => {
        [patient, pause, this.#home] = [true, FIRST_PAUSE, address];
        onReady?.();
      }).catch((error) => error);
      if (!(error instanceof LindaError) || error.code === "unauthorized") throw error;
      if (patient) {
        // The jitter keeps a restarted server's clients from all coming at once.
        await sleep(pause * (0.5 + Math.random() / 2), this.#closing.signal);
        pause = Math.min(2 * pause, LONGEST_PAUSE);
      } else if (failures.push(error.message) === this.#addresses.length) {
        throw new LindaError(error.code, failures.join("\n"));
      }
    }
  }

  send() {
    if (this.#connection.unwanted) this.cut();
    for (const frame of this.#connection.outgoing(now())) this.#socket?.send(frame);
  }

  close() {
    this.#closing.abort();
    this.cut();
  }

  /** The other addresses may lead to nodes that have connections already, so they are for when all else fails. */
  #nextAddress() {
    if (!this.#owner.isCutOff()) return this.#home;
    const all = [...new Set([...this.#addresses, this.#home])];
    return all[this.#tries++ % all.length];
  }

  /** One socket's life. Resolves to why it ended. @param {string} address @param {() => void} onReady @returns {Promise<unknown>} */
  async #converse(address, onReady) {
    const { socket, drop } = await open(address, this.#owner.token, this.#closing.signal);
    const connection = this.#connection;
    return new Promise((resolve) => {
      this.#socket = socket;
      this.cut = socket.onclose = () => {
        socket.onmessage = socket.onclose = this.#socket = null;
        this.cut = () => {};
        drop();
        connection.lost(now());
        resolve(connection.refusal ?? new LindaError("unavailable", `the server at ${address} closed the connection`));
      };
      socket.onmessage = ({ data }) => {
        try {
          connection.received(new Uint8Array(data), now());
        } catch (error) {
          resolve(error);
          return this.cut();
        }
        if (connection.ready) onReady();
        else if (connection.unwanted && connection.node && address === this.#home) this.#home = connection.node;
        this.#owner.onFrame();
      };
      if (this.#closing.signal.aborted) this.cut();
      else socket.send(connection.opened(now()));
    });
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
