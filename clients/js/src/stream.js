/** A client's place in one server's stream of events, and what it has yet to report there. No I/O. */

import { decode, encode } from "./cbor.js";
import { LindaError } from "./errors.js";
import { rowsOf } from "./templates.js";

/** @import { Delivery, Feed, Gap } from "./feed.js" */
/** @typedef {[op: string, args: import("./session.js").Args]} Request */

const [EVENT, GAP, VERSION, ENDED, LEFT, UNSETTLED, RECALLED] = [0, 1, 2, 3, 5, 6, 7];
const INHERITED = 0; // as a token: all that a member was sent before a restart or a move
const UNREPORTED = 1000; // entries, which the server keeps until it hears of them

export class Stream {
  epoch = 0;
  received = 0;
  /** Whether a report should go without waiting for another request. */
  due = false;
  /** Whether the server understands `resume`, and still has the store in which the subscriptions were made. */
  resumes = false;
  #feeds;
  #reported = 0;
  /** @type {Set<Feed>} */
  #drained = new Set();
  /** @type {number[][]} */
  #handled = [];
  /** @type {number[][]} */
  #returned = [];

  /** @param {Map<number, Feed>} feeds All of the client's. */
  constructor(feeds) {
    this.#feeds = feeds;
  }

  get feeds() {
    return [...this.#feeds.values()].filter((feed) => feed.stream === this);
  }

  get hasNews() {
    return this.#drained.size + this.#handled.length + this.#returned.length > 0 || this.received > this.#reported;
  }

  /** Returns the requests that renew subscriptions which have left. @param {number} epoch @param {number} first @param {any[][]} entries */
  receive(epoch, first, entries) {
    this.#enter(epoch);
    const renewals = [];
    for (const [kind, subject, detail] of entries.slice(Math.max(this.received + 1 - first, 0))) {
      this.received++;
      const feed = this.#own(subject);
      if (kind === EVENT) this.#deliver(rowsOf(subject)[0], detail);
      else if (feed && kind === GAP) feed.push({ missed: detail });
      else if (feed && kind === VERSION) feed.mark(detail);
      else if (feed && kind === ENDED) this.end(feed, new LindaError("unavailable", detail));
      else if (feed && kind === LEFT) renewals.push(this.#lose(feed));
      else if (feed && kind === UNSETTLED) feed.push({ unsettled: true });
      else if (feed && kind === RECALLED) for (const item of feed.removeDeliveries()) this.#count(feed, item);
    }
    this.due ||= this.received - this.#reported >= UNREPORTED;
    return renewals;
  }

  /**
   * After a hello. Returns the requests that bring the server up to date.
   * @param {{epoch: number, alive: number[], missed: number[]}} stream @returns {Request[]}
   */
  resume({ epoch, alive, missed }) {
    if (epoch === this.epoch && epoch !== 0) return [];
    this.#enter(epoch);
    return this.feeds.flatMap((feed) => {
      if (feed.confirmed && !alive.includes(feed.args.id)) return [this.#lose(feed)];
      if (missed.includes(feed.args.id)) feed.push({ missed: null });
      // An update's mark went with the old stream, so ask for another.
      return feed.marked < feed.asked ? [["update", feed.request({ params: {}, version: feed.asked })]] : [];
    });
  }

  /** The server has gone for good. Returns the requests that renew its subscriptions. */
  loseAll() {
    return this.feeds.filter((feed) => feed.confirmed).map((feed) => this.#lose(feed));
  }

  /**
   * Only a server can judge a guard, so the events from before an update are dropped. They make one gap, which is
   * given when the last of them has come.
   * @param {Feed} feed
   */
  take(feed) {
    for (; feed.isOutdated(); feed.dropped++) this.#consume(feed);
    if (!feed.dropped) return this.#consume(feed);
    if (feed.marked < feed.asked && !feed.peek()) return undefined;
    const gap = { missed: feed.dropped };
    feed.dropped = 0;
    return gap;
  }

  /** @param {Feed} feed @param {number} token */
  handled(feed, token) {
    this.#handled.push([feed.args.id, token]);
    this.due = true;
  }

  /** Return a feed's stored events untouched. @param {Feed} feed */
  giveBack(feed) {
    for (const delivery of feed.removeDeliveries()) {
      this.#count(feed, delivery);
      if (delivery.token) this.#return(feed, delivery.token);
    }
  }

  /** Make a report due if there is anything to report. A member that has stalled gives its events back. @param {number} now */
  tick(now) {
    for (const feed of this.feeds) if (feed.isShared && feed.hasStalled(now)) this.giveBack(feed);
    this.due ||= this.hasNews;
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
    const returned = this.#returned.length ? this.#returned.splice(0) : undefined; // an older server knows none
    return { epoch: this.epoch, received: this.received, counts, handled: this.#handled.splice(0), returned };
  }

  /** @param {number} id */
  #own(id) {
    const feed = this.#feeds.get(id);
    return feed?.stream === this ? feed : undefined;
  }

  /** @param {Feed} feed @returns {Delivery | Gap | undefined} */
  #consume(feed) {
    let item;
    while ((item = feed.pop()) && "unsettled" in item) this.#return(feed, INHERITED);
    if (item && "row" in item) this.#count(feed, item);
    return item;
  }

  /** @param {Feed} feed @param {Delivery} delivery */
  #count(feed, { epoch, life }) {
    if (epoch !== this.epoch || life !== feed.life) return;
    this.#drained.add(feed);
    feed.consumed++;
    this.due ||= 4 * (feed.consumed - feed.reported) >= feed.args.buffer;
  }

  /** @param {Feed} feed @param {number} token */
  #return(feed, token) {
    this.#returned.push([feed.args.id, token]);
    this.due = true;
  }

  /** The server no longer has this subscription. @param {Feed} feed @returns {Request} What makes it again. */
  #lose(feed) {
    this.#drained.delete(feed);
    feed.beginAgain();
    return ["subscribe", { ...feed.args, existing: false, resume: this.resumes || undefined }];
  }

  /** A new stream counts from nothing, and sends the unhandled stored events again. @param {number} epoch */
  #enter(epoch) {
    if (epoch === this.epoch) return;
    this.epoch = epoch;
    this.received = this.#reported = 0;
    this.#returned = [];
    for (const feed of this.feeds) {
      feed.consumed = feed.reported = 0;
      if (feed.isStored) feed.clear();
    }
  }

  /** Each receiver gets a copy of its own. @param {import("./templates.js").Row} row @param {any[]} receivers */
  #deliver(row, receivers) {
    for (const [index, receiver] of receivers.entries()) {
      const [id, extra] = Array.isArray(receiver) ? receiver : [receiver, {}];
      const feed = this.#own(id);
      feed?.push({
        ...extra,
        row: index ? decode(encode(row)) : row,
        version: feed.marked,
        epoch: this.epoch,
        life: feed.life,
      });
    }
  }
}
