/** A client's place in one server's stream of events, and what it has yet to report there. No I/O. */

import { decode } from "./decoding.js";
import { encode } from "./encoding.js";
import { LindaError } from "./errors.js";
import { rowsOf } from "./templates.js";

/** @import { Feed } from "./feed.js" */

const [EVENT, GAP, VERSION, ENDED] = [0, 1, 2, 3];
const UNREPORTED = 1000; // entries, which the server keeps until it hears of them

export class Stream {
  epoch = 0;
  received = 0;
  /** Whether a report should go without waiting for another request. */
  due = false;
  #feeds;
  #reported = 0;
  /** @type {Set<Feed>} */
  #drained = new Set();
  /** @type {number[][]} */
  #handled = [];

  /** @param {Map<number, Feed>} feeds All of the client's. */
  constructor(feeds) {
    this.#feeds = feeds;
  }

  get feeds() {
    return [...this.#feeds.values()].filter((feed) => feed.stream === this);
  }

  get hasNews() {
    return this.#drained.size > 0 || this.#handled.length > 0 || this.received > this.#reported;
  }

  /** @param {number} epoch @param {number} first @param {any[][]} entries */
  receive(epoch, first, entries) {
    this.#enter(epoch);
    for (const [kind, subject, detail] of entries.slice(Math.max(this.received + 1 - first, 0))) {
      this.received++;
      const feed = this.#feeds.get(subject);
      if (kind === EVENT) this.#deliver(rowsOf(subject)[0], detail);
      else if (feed && kind === GAP) feed.push({ missed: detail });
      else if (feed && kind === VERSION) feed.marked = detail;
      else if (feed && kind === ENDED) this.end(feed, new LindaError("unavailable", detail));
    }
    this.due ||= this.received - this.#reported >= UNREPORTED;
  }

  /**
   * After a hello. Returns the feeds that the server no longer has.
   * @param {{epoch: number, alive: number[], missed: number[]}} stream
   */
  resume({ epoch, alive, missed }) {
    if (epoch === this.epoch && epoch !== 0) return [];
    this.#enter(epoch);
    return this.feeds.filter((feed) => {
      const lost = feed.confirmed && !alive.includes(feed.args.id);
      if (missed.includes(feed.args.id) || (lost && !feed.args.durable)) feed.push({ missed: null });
      if (lost) feed.marked = feed.asked;
      return lost;
    });
  }

  /** @param {Feed} feed */
  take(feed) {
    const item = feed.pop();
    if (item && "row" in item && item.epoch === this.epoch) {
      this.#drained.add(feed);
      this.due ||= 4 * (feed.consumed + 1 - feed.reported) >= feed.args.buffer;
      feed.consumed++;
    }
    return item;
  }

  /** @param {Feed} feed @param {number} token */
  handled(feed, token) {
    this.#handled.push([feed.args.id, token]);
    this.due = true;
  }

  /** @param {Feed} feed @param {LindaError} reason */
  end(feed, reason) {
    this.#feeds.delete(feed.args.id);
    feed.end(reason);
  }

  /** The arguments of a `consumed`. */
  report() {
    const counts = [...this.#drained].map((feed) => [feed.args.id, feed.consumed]);
    for (const feed of this.#drained) feed.reported = feed.consumed;
    this.#drained.clear();
    this.#reported = this.received;
    this.due = false;
    return { epoch: this.epoch, received: this.received, counts, handled: this.#handled.splice(0) };
  }

  /** A new stream counts from nothing, and sends a durable subscription's unhandled events again. @param {number} epoch */
  #enter(epoch) {
    if (epoch === this.epoch) return;
    this.epoch = epoch;
    this.received = this.#reported = 0;
    for (const feed of this.feeds) {
      feed.consumed = feed.reported = 0;
      if (feed.args.durable) feed.clear();
    }
  }

  /** Each receiver gets a copy of its own. @param {import("./templates.js").Row} row @param {any[]} receivers */
  #deliver(row, receivers) {
    for (const [index, receiver] of receivers.entries()) {
      const [id, extra] = Array.isArray(receiver) ? receiver : [receiver, {}];
      const feed = this.#feeds.get(id);
      feed?.push({ ...extra, row: index ? decode(encode(row)) : row, version: feed.marked, epoch: this.epoch });
    }
  }
}
