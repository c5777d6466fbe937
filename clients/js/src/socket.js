/** Opening a WebSocket, which is all that differs between Node and a browser. */

import { LindaError } from "./errors.js";

const HANDSHAKE = 10_000; // milliseconds

/** The process's variables; none in a browser. @type {Record<string, string | undefined>} */
export const environment = globalThis.process?.env ?? {};

/** @typedef {{socket: WebSocket, drop(): void}} Opened */

/** @param {string} urls With commas between. */
export function addressesIn(urls) {
  const addresses = String(urls)
    .split(",")
    .map((url) => url.trim());
  const bad = addresses.find((url) => !/^https?:\/\//.test(url) || !URL.canParse(url));
  if (bad === undefined) return [...new Set(addresses)];
  throw new LindaError("invalid_request", `a server's URL is like http://127.0.0.1:7411, not "${bad}"`);
}

/** @param {string} url A server's address, perhaps with the path that a proxy puts it under. */
function endpoint(url) {
  const { origin, pathname } = new URL(url);
  return `${origin.replace("http", "ws")}${pathname.replace(/\/$/, "")}/v1/connect`;
}

/** @param {string} url @param {string | undefined} token @param {AbortSignal} signal @returns {Promise<Opened>} */
export async function open(url, token, signal) {
  const dial = globalThis.process?.versions?.node ? dialFromNode : dialFromPage;
  const { socket, drop, explain } = await dial(url, token);
  socket.binaryType = "arraybuffer";
  return new Promise((resolve, reject) => {
    const timer = setTimeout(drop, HANDSHAKE);
    const done = () => {
      clearTimeout(timer);
      signal.removeEventListener("abort", drop);
    };
    socket.onerror = (event) => {
      done();
      reject(explain(event));
    };
    socket.onopen = () => {
      done();
      resolve({ socket, drop });
    };
    signal.addEventListener("abort", drop);
    if (signal.aborted) drop();
  });
}

/** @typedef {Opened & {explain(event: any): LindaError}} Dialled */

/** @param {string} url @param {string | undefined} token @returns {Promise<Dialled>} */
async function dialFromNode(url, token) {
  const { WebSocket } = await import("ws");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  // The server bounds the size of its replies.
  const socket = new WebSocket(endpoint(url), { headers, perMessageDeflate: false, maxPayload: 0 });
  /** @type {number | undefined} */
  let status;
  socket.on("unexpected-response", (_, response) => {
    status = response.statusCode;
    socket.terminate();
  });
  return {
    socket: /** @type {any} */ (socket),
    drop: () => socket.terminate(),
    explain({ message }) {
      if (status === 401 || status === 403) {
        return new LindaError("unauthorized", `the server at ${url} ${token ? "refused the token" : "needs a token"}`);
      }
      if (status) return new LindaError("unavailable", `${url} answered a WebSocket upgrade with status ${status}`);
      return new LindaError(
        "unavailable",
        `no Linda server answers at ${url} (${message}); start one with: linda serve`,
      );
    },
  };
}

/** A page can neither set a header nor see why it was refused. @param {string} url @param {string | undefined} token @returns {Promise<Dialled>} */
async function dialFromPage(url, token) {
  const socket = new WebSocket(endpoint(url), token ? ["linda", `linda.token.${base64url(token)}`] : []);
  const message = `no Linda server answers at ${url}, or it refused the token or this page's origin (see --allow-origin)`;
  return { socket, drop: () => socket.close(), explain: () => new LindaError("unavailable", message) };
}

/** @param {string} text */
function base64url(text) {
  const base64 = btoa(String.fromCharCode(...new TextEncoder().encode(text)));
  return base64.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}
