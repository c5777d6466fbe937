/**
 * The protocol with one server, over one socket after another. No I/O and no clock.
 *
 * A call is sent on every new socket until its reply comes. That is safe because the server keeps the outcome
 * until it is acknowledged. A call whose caller leaves is cancelled instead, and what it took goes back.
 *
 * The shell around it reports `opened`, `received` and `lost`, calls `tick` a few times a second, and sends whatever
 * `outgoing` gives. Times are seconds.
 */

import { decode, encode } from "./cbor.js";
import { LindaError } from "./errors.js";
import { local, remembered, waits } from "./facts.js";
import { Call, REVISIONS } from "./session.js";
import { Stream } from "./stream.js";

/** @import { Cluster, Roster } from "./cluster.js" */
/** @import { Args, Caller, Session } from "./session.js" */

const [DONE, FAILED, AGAIN, NOTE, EVENTS, MOVED, ROSTER] = [0, 1, 2, 3, 4, 5, 6];
const [OPEN_ARRAY, CLOSE_ARRAY] = [Uint8Array.of(0x9f), Uint8Array.of(0xff)];
const ACKS = 400; // to a frame, so that they fit the envelope
const ENVELOPE = 4096; // bytes of a frame that are kept for its number and acknowledgements
const WAITING_PING = 3;
const UNANSWERED = 10; // after which a socket is taken for dead
const OVERDUE = 1; // how long past a call's timeout to wait for a silent server
const LATEST_REVISION = Math.max(...REVISIONS.keys());

export class Connection {
  /** Whether the server has answered the hello on this socket. */
  ready = false;
  /** @type {LindaError | null} Why the server ended the last socket, if it said. */
  refusal = null;
  /** Whether the socket must be closed: its node has left, or it leads to another node than before. */
  unwanted = false;
  #session;
  #cluster;
  #frames = 0;
  #helloId = 0;
  /** @type {Set<Call>} */
  #unsent = new Set();
  /** @type {number[]} */
  #acks = [];
  #revision = 0;
  /** @type {Map<string | undefined, string>} The places that have moved, each with its new node. */
  #leaving = new Map();
  /** @type {Set<number>} Outcomes that this node has loaded, and may never hear of otherwise. */
  #inherited = new Set();
  /** @type {string | null} */
  #store = null;
  /** @type {LindaError | null} For the next caller. */
  #upset = null;
  #unanswered = UNANSWERED;
  /** @type {number | null} */
  #pinged = null;
  #heard;
  #spoke = 0;
  #ticked = 0;
  #awaySince;

  /** @param {Session} session @param {Cluster} cluster @param {string | null} node Its address in the roster. @param {number} now */
  constructor(session, cluster, node, now) {
    this.#session = session;
    this.#cluster = cluster;
    this.#heard = this.#awaySince = now;
    this.node = node;
    this.stream = new Stream(session.feeds);
  }

  /** @param {string} op @param {Args} args @param {number} now @param {Caller | null} caller */
  submit(op, args, now, caller = null) {
    const call = new Call(this.#session.nextId(), op, args, this, now, caller);
    if (call.size > this.#session.room) {
      throw new LindaError(
        "limit_exceeded",
        `the request has ${call.size} bytes, and request_bytes leaves room for ${this.#session.room}`,
      );
    }
    if (caller && this.#upset) {
      const error = this.#upset;
      this.#upset = null;
      throw error;
    }
    if (args.lease > 0) this.#session.heartbeat = Math.min(this.#session.heartbeat, args.lease / 4);
    if (op === "subscribe") call.feed = this.#session.feeds.get(args.id);
    this.#session.calls.set(call.id, call);
    this.takeOn(call);
    return call;
  }

  /** A feed goes wherever the request for its subscription does. @param {Call} call */
  takeOn(call) {
    [call.connection, call.out] = [this, false];
    if (call.feed) call.feed.stream = this.stream;
    this.#unsent.add(call);
  }

  /** Its node has left. Returns the calls for other nodes, first those that renew its subscriptions. @param {number} now */
  retire(now) {
    const earlier = this.#session.callsOn(this);
    const calls = [...this.#post(this.stream.loseAll(), now), ...earlier];
    for (const call of calls) if (!call.place && local.has(call.op)) this.#answer(call, DONE, null, now);
    this.#unsent.clear();
    this.#leaving.clear();
    this.unwanted = true;
    return calls.filter((call) => this.#session.calls.has(call.id));
  }

  /** Its caller leaves. The outcome stays unacknowledged until the server has undone it. @param {Call} call @param {number} now */
  abandon(call, now) {
    if (this.#remove(call) && call.sent) this.submit("cancel", { call: call.id, at: call.place }, now).undoes = call.id;
  }

  /** @param {LindaError} error @param {number} now */
  failAll(error, now) {
    for (const call of this.#awaited()) this.#withdraw(call, error, now);
  }

  /** A new socket is open. Returns its first frame. @param {number} now */
  opened(now) {
    const { hello, unsettled } = this.#session;
    const place = { connection: ++this.#session.connections, position: [this.stream.epoch, this.stream.received] };
    this.#helloId = this.#session.nextId();
    this.#frames = 1;
    this.#acks = [];
    this.#leaving.clear();
    this.#pinged = this.#spoke = now;
    this.refusal = null;
    this.unwanted = false;
    return encode([1, [], [this.#helloId, "hello", { ...hello, ...place, unsettled }]]);
  }

  /** @param {number} now */
  lost(now) {
    if (this.ready) this.#awaySince = now;
    this.ready = false;
    this.#pinged = null;
  }

  /** That of the protocol which its server last spoke. */
  get revision() {
    return this.#revision;
  }

  /** The frames to send now. @param {number} now */
  *outgoing(now) {
    if (!this.ready) return;
    if (this.stream.due || (this.stream.hasNews && this.#unsent.size)) {
      // It goes first, since a later request may end a subscription that it speaks of.
      this.#unsent = new Set([this.submit("consumed", this.stream.report(), now), ...this.#unsent]);
    }
    // These go with the others for their place, to its new node.
    if (this.#leaving.size)
      for (const call of this.#unsent) if (this.#leaving.has(call.place)) this.#unsent.delete(call);
    if (this.#revision < LATEST_REVISION)
      for (const call of this.#unsent)
        if (call.revision > this.#revision) this.#answer(call, FAILED, tooOld(call), now);
    while (this.#unsent.size || this.#acks.length >= ACKS) {
      const parts = [OPEN_ARRAY, encode(++this.#frames), encode(this.#acks.splice(0, ACKS))];
      let size = 0;
      for (const call of this.#unsent) {
        const bytes = call.bytes(now);
        if (size && size + bytes.length > this.#session.room) break;
        size += bytes.length;
        parts.push(bytes);
        call.sent = call.out = true;
        this.#unsent.delete(call);
      }
      this.#spoke = now;
      yield concatenate([...parts, CLOSE_ARRAY]);
    }
  }

  /** @param {Uint8Array} frame @param {number} now */
  received(frame, now) {
    for (const [id, status, body] of decode(frame)) {
      const call = this.#session.calls.get(id);
      if (status === EVENTS) this.#post(this.stream.receive(body[0], body[1], body[2]), now);
      else if (status === ROSTER) this.#hear(body, body.outcomes ?? [], now);
      else if (status === NOTE) this.#session.warn(body);
      else if (call?.connection === this) this.#answer(call, status, body, now);
      else if (status === DONE && id === this.#helloId) this.#welcome(body, now);
      else if (status === FAILED && (id === 0 || id === this.#helloId)) this.refusal = new LindaError(body[0], body[1]);
    }
    this.#handOver(now);
    if (this.refusal) this.failAll(this.refusal, now);
    if (this.ready) [this.#heard, this.#pinged] = [now, null];
  }

  /** Give up on the calls whose time is over, and test the socket. Returns false if it seems dead. @param {number} now */
  tick(now) {
    // After a busy or frozen spell, the silence may be this end's own.
    if (now - this.#ticked > OVERDUE && this.#pinged !== null) this.#pinged = now;
    this.#ticked = now;
    this.stream.tick(now);
    this.#handOver(now); // the last call that it waited for may have been abandoned
    const unsettled = new Set(this.#inherited.size ? this.#session.unsettled : []);
    for (const id of this.#inherited) if (!unsettled.has(id) && this.#inherited.delete(id)) this.#acks.push(id);
    const awaited = this.#awaited();
    for (const call of awaited) this.#expire(call, now);
    const quiet = awaited.some((call) => now - this.#heard >= (call.deadline < now ? 0 : WAITING_PING));
    const interval = this.#acks.length ? Math.min(1, this.#session.heartbeat) : this.#session.heartbeat;
    if (this.ready && ((quiet && this.#pinged === null) || now - this.#spoke >= interval)) {
      this.submit("ping", {}, now);
      this.#pinged ??= now;
    }
    if (this.#pinged === null || now - this.#pinged < this.#unanswered) return true;
    // A WebSocket does not show a large frame on its way over a slow network, so the next try gets longer.
    this.#unanswered *= 2;
    return false;
  }

  /** @param {[string, Args][]} requests @param {number} now */
  #post(requests, now) {
    return requests.map(([op, args]) => this.submit(op, args, now));
  }

  /** @param {Roster} roster @param {number[]} outcomes @param {number} now */
  #hear(roster, outcomes, now) {
    for (const id of outcomes) this.#inherited.add(id);
    this.#cluster.hear(roster, now);
  }

  /** The calls for a place that has moved go together and in order, once this node has returned them all. @param {number} now */
  #handOver(now) {
    for (const [place, node] of this.#leaving) {
      const calls = this.#session.callsOn(this).filter((call) => call.place === place);
      const returned = calls.filter((call) => !call.out);
      if (returned.length < calls.length && this.#revision) continue; // an older node may keep some
      this.#leaving.delete(place);
      for (const call of returned) this.#unsent.delete(call);
      this.#cluster.moved(place, node, returned, now);
    }
  }

  #awaited() {
    return this.#session.callsOn(this).filter((call) => call.caller);
  }

  /** @param {Call} call */
  #remove(call) {
    this.#unsent.delete(call);
    return this.#session.calls.delete(call.id);
  }

  /** @param {Call} call @param {number} status @param {any} body @param {number} now */
  #answer(call, status, body, now) {
    call.out = false;
    if (status === AGAIN) return void this.#unsent.add(call);
    if (status === MOVED) return void this.#leaving.set(call.place, body);
    this.#remove(call);
    if (call.undoes) this.#acks.push(call.undoes);
    if (status === FAILED) {
      const error = new LindaError(body[0], body[1]);
      return call.caller ? call.caller.reject(error) : call.feed && this.stream.end(call.feed, error);
    }
    if (call.feed) call.feed.confirmed = true;
    if (body !== null && remembered.has(call.op)) this.#acks.push(call.id);
    if (call.caller) this.#unanswered = UNANSWERED;
    call.caller?.resolve(body);
  }

  /** @param {Call} call @param {number} now */
  #expire(call, now) {
    const { patience } = this.#session;
    const silent = !this.ready || (this.#pinged !== null && now - this.#pinged > OVERDUE / 2);
    if (silent && call.started < call.deadline && call.deadline < now - OVERDUE) {
      // A wait times out like any other, since whatever it took is given back.
      this.#withdraw(call, waits.has(call.op) ? null : doubt(call, "did not answer in time"), now);
    } else if (!this.ready && Math.max(call.started, this.#awaySince) + patience <= now) {
      this.#withdraw(call, doubt(call, `stayed away for ${patience} s`), now);
    }
  }

  /** End a call for its caller, while the server may yet act on it. @param {Call} call @param {LindaError | null} error @param {number} now */
  #withdraw(call, error, now) {
    this.abandon(call, now);
    if (error) call.caller?.reject(error);
    else call.caller?.resolve(null);
  }

  /** @param {any} welcome @param {number} now */
  #welcome({ limits, store, known, stream, cluster, outcomes, revision = 0 }, now) {
    this.node ??= cluster?.node ?? null;
    if (cluster && cluster.node !== this.node) {
      this.unwanted = true;
      return this.#cluster.hear(cluster, now);
    }
    this.#session.room = Math.max(limits.request_bytes - ENVELOPE, limits.request_bytes / 2);
    if (this.#store !== null && store !== this.#store) {
      const error = new LindaError(
        "unavailable",
        "the server has restarted without its data: the earlier tuples are gone",
      );
      if (this.#awaited().length) this.failAll(error, now);
      else this.#upset = error;
    } else if (!known && now - this.#heard > this.#session.keep) {
      const doubtful = this.#awaited().filter((call) => call.sent && remembered.has(call.op));
      for (const call of doubtful) this.#withdraw(call, doubt(call, "forgot this client"), now);
    }
    this.stream.resumes = revision > 0 && (this.#store ?? store) === store;
    [this.#store, this.#revision] = [store, revision];
    const earlier = this.#session.callsOn(this);
    this.#unsent.clear();
    this.#post(this.stream.resume(stream), now);
    for (const call of earlier) this.takeOn(call);
    [this.ready, this.stream.resumes] = [true, revision > 0];
    if (cluster) this.#hear(cluster, outcomes, now);
  }
}

/** @param {Call} call */
function tooOld({ revision }) {
  return ["invalid_request", `this server is too old for ${REVISIONS.get(revision)}; upgrade the server`];
}

/** @param {Call} call @param {string} what */
function doubt(call, what) {
  return call.sent && remembered.has(call.op)
    ? new LindaError("outcome_unknown", `the server ${what} after ${call.op} was sent, so it may have happened`)
    : new LindaError("unavailable", `the server ${what}; nothing was changed`);
}

/** @param {Uint8Array[]} parts */
function concatenate(parts) {
  const whole = new Uint8Array(parts.reduce((size, part) => size + part.length, 0));
  let offset = 0;
  for (const part of parts) {
    whole.set(part, offset);
    offset += part.length;
  }
  return whole;
}
