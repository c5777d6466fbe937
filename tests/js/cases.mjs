/** What the client does, as cases that run alike under Node and in a page. Each gets a client and a space of its own. */

import * as linda from "../../clients/js/src/index.js";

const { ANY, REST, connect, float, formal, tuple } = linda;
const N = ["n", formal("n", "int")];
const KEYED = ["k", formal("key"), formal("n")];

/** Text that differs whenever values or their types do. */
export function show(value) {
  if (typeof value !== "object" || value === null) return `${typeof value} ${Object.is(value, -0) ? "-0" : value}`;
  const parts = Symbol.iterator in value ? [...value] : Object.entries(value);
  return `${value.constructor.name}(${parts.map(show).join(", ")})`;
}

export function same(actual, expected) {
  if (show(actual) !== show(expected)) throw new Error(`expected ${show(expected)}, got ${show(actual)}`);
}

export const outcome = (promise) =>
  promise.then(
    () => "no error",
    (error) => (error instanceof linda.LindaError ? error.code : error.name),
  );

export async function until(condition) {
  while (!(await condition())) await new Promise((resolve) => setTimeout(resolve, 5));
}

const waiters = (space, count) => until(async () => (await space.stats()).waiters === count);
const numbers = async (space) => (await space.rdMany(N)).map((match) => match.bindings.n);
const range = (length) => Array.from({ length }, (_, n) => n);
const rows = (length) => range(length).map((n) => ["n", n]);

export const cases = {
  async "dead tuples are retried, and others cleared"(space, client) {
    await space.outMany(rows(3));
    for (const _ of range(3)) await (await space.claim(N)).fail("no good");
    same(await space.retry(N, { subscription: "other" }), 0);
    same(await space.retry(N, { where: "n > least", params: { least: 0 } }), 2);
    same([await numbers(space), await numbers(client.space(`${space.name}.dead`))], [[1, 2], [0]]);
    await space.outMany(rows(2), { delay: 3600 });
    await space.claim(["n", 1]);
    same([await space.clear(["n", 0], { state: "visible" }), await space.clear(N)], [0, 3]);
    same(await space.count(N, { state: "any" }), 1);
    for (const bad of [space.clear(), space.retry(), space.clear(N, { state: "held" }), space.release({})].map(outcome))
      same((await bad).startsWith("invalid_"), true);
  },

  async "a retry warns of the events that it must leave dead"(space, _, server) {
    const warnings = [];
    const client = await connect(server.url, { token: server.token, onWarning: (text) => warnings.push(text) });
    const group = await space.subscribe(N, { group: "g" });
    await space.publish(["n", 1]);
    await group.claims((claim) => claim.fail("no good"), { untilEmpty: true });
    await space.unsubscribe("g");
    same([await client.space(space.name).retry(N), /left 1 dead.*has ended/.test(warnings[0])], [0, true]);
    await client.close();
  },

  async "a deadlock is listed, and ends when a holder is released"(space, _, server) {
    const client = await connect(server.url, { token: server.token, name: "both", onWarning() {} });
    const mine = async () => (await client.deadlocks()).filter(([first]) => first.space === space.name);
    await space.outMany(rows(2));
    const [a, b] = [client.begin({ lease: 60 }), client.begin()];
    await a.space(space.name).in(["n", 0]);
    await b.space(space.name).in(["n", 1]);
    const waits = [a.space(space.name).in(["n", 1]), b.space(space.name).in(["n", 0])].map(outcome);
    await waiters(space, 2);
    same(
      (await space.waiters()).map((each) => each.template),
      ['("n", 1)', '("n", 0)'],
    );
    same(
      (await mine())
        .flat()
        .map((each) => each.holds)
        .sort(),
      [['("n", 0)'], ['("n", 1)']],
    );
    const [holder] = await space.holders();
    same([holder.client, holder.tuples, holder.lease], ["both", ['("n", 0)'], 60]);
    same([await space.release(holder), await space.release(holder.id)], [true, false]);
    same([await Promise.all(waits), await mine()], [["lease_lost", "no error"], []]);
    await client.close();
  },

  async "under Node a wait in the body of a hold is known to hold it up"(space, _, server) {
    const client = await connect(server.url, { token: server.token, onWarning() {} });
    const [own, controller] = [client.space(space.name), new AbortController()];
    await own.outMany(rows(2));
    const lock = (n, m) =>
      own.hold(["n", n], async () => {
        await until(async () => (await own.holders()).length === 2);
        await own.hold(["n", m], () => {}, { signal: controller.signal });
      });
    const locks = [lock(0, 1), lock(1, 0)].map(outcome);
    await waiters(space, 2);
    const cycles = (await client.deadlocks()).filter(([first]) => first.space === space.name);
    same(
      cycles.map((cycle) => cycle.length),
      globalThis.process?.getBuiltinModule ? [2] : [],
    );
    controller.abort();
    await Promise.all(locks);
    await client.close();
  },

  async "a claim by key passes over the keys that are in progress"(space) {
    await space.outMany([
      ["a", 1],
      ["a", 2],
      ["a", 3],
      ["b", 4],
    ]);
    const next = (options) => space.claim([formal("key"), formal("n")], { by: "key", timeout: 0, ...options });
    const [first, second] = [await next(), await next()];
    same([first.match.bindings.n, second.match.bindings.n, await outcome(next())], [1, 4, "timeout"]);
    await first.commit();
    same([(await next()).match.bindings.n, (await next({ atOnce: 2 })).match.bindings.n], [2, 3]);
    same(await outcome(next({ by: "nobody" })), "invalid_request");
  },

  async "true and false are no once keys for a job"(space) {
    const submit = async (once) => (await space.submit("m:f", [], { once, delay: 60 })).id;
    same(await outcome(submit(true)), "invalid_request");
    same((await submit(false)) === (await submit(false)), false);
  },

  async "a job is submitted once, starts with its transaction, and can be cancelled"(space, client) {
    const job = await client.transaction((tx) => tx.space(space.name).submit("m:f", [1], { once: "key", delay: 60 }));
    same((await space.submit("m:f", [2], { once: "key" })).id, job.id);
    same(await outcome(job.result({ timeout: 0 })), "timeout");
    const states = [];
    for await (const { state } of job.updates()) if (states.push(state) === 1) same(await job.cancel(), true);
    same(states, ["pending", "cancelled"]);
    same([await job.cancel(), await job.retry(), await outcome(job.result())], [false, false, "eval_error"]);
    same(await outcome(space.handle("unknown").result()), "eval_error");
  },

  async "a bad job is refused"(space) {
    for (const bad of [["f"], [5], ["m:f", "text"], ["m:f", [undefined]], ["m:f", [], { kwargs: [] }]])
      same(await outcome(space.submit(...bad)), "invalid_value");
    for (const options of [{ time_limit: 1 }, { timeLimit: -1 }, { atOnce: 2 }, { retryOn: "OSError" }])
      same(await outcome(space.submit("m:f", [], options)), "invalid_request");
  },

  async "every kind of value comes back as written, and matches itself"(space) {
    const values = [
      ...[
        null,
        true,
        0,
        -1,
        2 ** 53 - 1,
        2n ** 53n + 1n,
        -(2n ** 64n),
        2n ** 64n,
        -(10n ** 40n),
        1.5,
        float(1),
        -0,
        1e300,
        NaN,
        -Infinity,
      ],
      ...[
        "",
        "\ufeff?x 🙂",
        Uint8Array.of(0, 255),
        [1, [float(2)]],
        tuple(),
        tuple(3),
        new Set([tuple(1)]),
        new linda.FrozenSet(["a"]),
      ],
      ...[{ $tuple: 1 }, JSON.parse('{"__proto__": 1}'), new Map([[float(1), "a"]]), new Map([[tuple(1), "a"]])],
      ...["1.10", "-0.05", "1E+3", "NaN", "7"].map((text) => new linda.Decimal(text)),
      ...["2000-01-02T03:04:05.000006+09:00", "2000-01-02T03:04:05"].map((text) => new linda.DateTime(text)),
      new linda.UUID("12345678-1234-5678-1234-567812345678"),
      new linda.PlainDate("2000-01-02"),
      new linda.TimeDelta(-1, 2, 3),
      new linda.NamedRecord("Point", { x: float(1) }),
      new linda.NDArray("<i2", [1, 2], Uint8Array.of(1, 0, 2, 0)),
    ];
    await space.outMany(values.map((value) => [value]));
    for (const value of values) same((await space.inp([value]))?.fields, [value]);
    await space.out([new Date(86_400_001)]);
    same((await space.in([ANY])).fields[0].toDate().getTime(), 86_400_001);
  },

  async "bad input is refused with a code, and the client goes on"(space) {
    const loop = [];
    loop.push(loop);
    for (const value of [undefined, () => 1, Symbol(), /x/, "\ud800", loop, new Date(NaN), new linda.Decimal("x")]) {
      same(await outcome(space.out(["v", value])), "invalid_value");
    }
    same(await outcome(space.out("job")), "invalid_value");
    same(await outcome(space.rdp([loop])), "invalid_template");
    same(await outcome(space.rdp([formal("x", "int[")])), "invalid_template");
    same(await outcome(space.rdp(N, { where: "m > 1" })), "invalid_guard");
    same(await outcome(space.in(N, { timeOut: 1 })), "invalid_request");
    same(await outcome(space.in(N, { timeout: NaN })), "invalid_request");
    same(await outcome(space.in(N, { timeout: 0.01 })), "timeout");
    same(await space.count([REST]), 0);
  },

  async "formals bind at any depth, under guards and orders"(space) {
    await space.out(["deep", { 'a"\n': tuple([1, 2]) }, 3, 4]);
    same((await space.in(["deep", { 'a"\n': tuple([1, formal("int")]) }, REST])).bindings, { int: 2 });
    await space.outMany(rows(6));
    same((await space.in(N, { where: "n < top", params: { top: 4 }, orderBy: "-n" })).bindings, { n: 3 });
    same((await space.rdAny([["none", formal("x")], N])).bindings, { n: 0 });
    same((await space.inMany(N, { limit: 2 })).length, 2);
    same(await space.collect(`${space.name}-b`, N, { copy: true }), 3);
    same(await numbers(space), [2, 4, 5]);
  },

  async "rdMany pages past one reply"(space) {
    same(await space.outMany(rows(10_001)), 10_001);
    same(await numbers(space), range(10_001));
  },

  async "out obeys its options"(space) {
    same(
      [await space.out(["n", 1], { once: "k" }), await space.out(["n", 2], { once: "k" }), await space.forget("k")],
      [true, false, true],
    );
    same([await space.out(["n", 3], { unless: N }), await space.out(["n", 4], { replace: N })], [false, true]);
    await space.out(["n", 5], { delay: 60 });
    same([await numbers(space), await space.count(N, { state: "delayed" })], [[4], 1]);
    await space.out(["never"], { delay: Infinity });
    same(await space.count(["never"], { state: "delayed" }), 1);
    await space.out(["brief"], { ttl: 0.01 });
    await space.waitEmpty(["brief"]);
  },

  async "outMany goes in pieces through a small space"(space) {
    await space.configure({ capacity: 2 });
    const writing = space.outMany(rows(6));
    for (const n of range(4)) same((await space.in(N)).bindings.n, n);
    same(await writing, 6);
    same(await outcome(space.out(["n", 9], { timeout: 0.01 })), "space_full");
  },

  async "an aborted wait takes nothing, wherever the abort lands"(space) {
    await space.out(["n", 1]);
    for (const method of ["in", "inMany", "claim"]) {
      for (const sent of [false, true]) {
        const controller = new AbortController();
        const taking = outcome(space[method](N, { signal: controller.signal }));
        if (sent) await null;
        controller.abort();
        same([await taking, (await space.rd(N)).meta.attempts], ["AbortError", 0]);
      }
    }
    const controller = new AbortController();
    const waiting = outcome(space.in(["later"], { signal: controller.signal }));
    await waiters(space, 1);
    controller.abort();
    await space.out(["later"]);
    same([await waiting, await space.count(["later"])], ["AbortError", 1]);
  },

  async "a long wait answers the server's offer"(space) {
    await space.out(["n", 1], { delay: 0.3 });
    same((await space.in(N, { timeout: 20 })).fields, ["n", 1]);
  },

  async "a transaction commits whole or not at all"(space, client) {
    await space.out(["n", 1]);
    const increment = async (tx) => {
      const { n } = (await tx.space(space.name).in(N)).bindings;
      await tx.space(space.name).out(["n", n + 1]);
      same(await numbers(space), []);
    };
    same(await outcome(client.transaction((tx) => increment(tx).then(() => null.x))), "TypeError");
    await client.transaction(increment);
    same([await numbers(space), await client.transaction(() => "unused")], [[2], "unused"]);
    const over = client.begin();
    await over.abort();
    same(await outcome(over.space(space.name).out(["n", 9])), "lease_lost");
    for (const lease of ["soon", 0]) same(await outcome(client.transaction(() => {}, { lease })), "invalid_request");
    same(await outcome(over.check()), "lease_lost");
  },

  async "a claim that keeps failing ends in the dead space"(space, client) {
    await space.outMany(rows(2));
    const failed = [];
    const body = async (claim) => {
      await claim.space(space.name).out(["done", claim.match.bindings.n]);
      if (claim.match.bindings.n === 0) throw new RangeError("zero");
    };
    await space.claims(N, body, { attempts: 2, untilEmpty: true, onError: (_, claim) => failed.push(claim.attempt) });
    const { meta } = await client.space(`${space.name}.dead`).in(["n", 0]);
    same([failed, meta.error.split("\n")[0]], [[1, 2], "RangeError: zero"]);
    same(
      (await space.inMany([REST])).map((match) => match.fields),
      [["done", 1]],
    );
  },

  async "a lease is renewed, and a hold is put back"(space) {
    await space.out(["n", 1]);
    const claim = await space.claim(N, { lease: 1 });
    await new Promise((resolve) => setTimeout(resolve, 1200));
    await claim.check();
    await claim.release();
    same([await space.hold(N, () => numbers(space)), await numbers(space)], [[], [1]]);
  },

  async "a subscription iterates far past its buffer"(space) {
    await space.outMany(rows(50));
    const seen = [];
    for await (const { bindings } of await space.subscribe(N, { existing: true, buffer: 8 })) {
      if (seen.push(bindings.n) === 50) break;
    }
    same([seen, (await space.stats()).subscriptions], [range(50), 0]);
  },

  async "an update changes the guard, and what came before is one gap"(space) {
    const subscription = await space.subscribe(N, { where: "n < top", params: { top: 9 }, buffer: 4 });
    await space.publishMany([8, 0, 6].map((n) => ["n", n]));
    await Promise.all([subscription.update({ top: 5 }), subscription.update({ top: 2 })]);
    const gap = await subscription.next().catch((error) => error);
    same([gap.code, gap.missed], ["overflow", 3]);
    await space.publishMany([7, 1, 4, 0].map((n) => ["n", n]));
    same([(await subscription.next()).bindings.n, (await subscription.next()).bindings.n], [1, 0]);
    same(await outcome(subscription.next({ signal: AbortSignal.timeout(1) })), "TimeoutError");
  },

  async "a durable subscription changes its guard only by subscribing again, and loses nothing"(space) {
    const below = (top) => space.subscribe(N, { where: "n < top", params: { top }, durable: "d" });
    const first = await below(9);
    await space.publish(["n", 8]);
    same(await outcome(first.update({ top: 2 })), "invalid_request");
    await first.close();
    const { bindings, meta } = await (await below(2)).next();
    same([bindings.n, meta.stale], [8, true]);
  },

  async "an overflow is told once, at its place"(space) {
    const subscription = await space.subscribe(N, { buffer: 2 });
    await space.publishMany(rows(5));
    const next = () =>
      subscription.next({ timeout: 20 }).then(
        ({ bindings }) => bindings.n,
        (gap) => `missed ${gap.missed}`,
      );
    same([await next(), await next(), await next()], [0, 1, "missed 3"]);
    await space.publish(["n", 9]);
    same(await next(), 9);
  },

  async "each subscriber has its own copy"(space) {
    const [first, second] = [await space.subscribe([ANY]), await space.subscribe([ANY])];
    await space.publish([[1]]);
    (await first.next()).fields[0].push(2);
    same((await second.next()).fields, [[1]]);
  },

  async "a durable event comes until it is handled"(space) {
    const subscribe = () => space.subscribe(N, { durable: "d" });
    await (await subscribe()).close();
    await space.publishMany(rows(2));
    for await (const { bindings } of await subscribe()) if (bindings.n === 1) break;
    const again = await subscribe();
    same((await again.next()).bindings.n, 1);
    await again.redeliver(new Error("not now"));
    same((await again.next()).bindings.n, 1);
    await again.close();
    same(await outcome((await subscribe()).next({ timeout: 0.05 })), "timeout");
    same(await space.unsubscribe("d"), true);
  },

  async "a group hands out each key's events in order, through failures"(space) {
    const join = () => space.subscribe(KEYED, { group: "g", by: "key", backoff: 0.01 });
    const [members, seen, failed] = [[await join(), await join()], [[], [], []], new Set()];
    await space.publishMany(range(60).map((n) => ["k", n % 3, n]));
    const working = members.map(async (member) => {
      for await (const { bindings } of member) {
        const fails = bindings.n % 7 === 0 && !failed.has(bindings.n);
        if (fails) await member.redeliver(failed.add(bindings.n));
        else seen[bindings.key].push(bindings.n);
      }
    });
    await until(() => seen.flat().length >= 60);
    await Promise.all([...members.map((member) => member.close()), ...working]);
    same(
      seen,
      range(3).map((key) => range(60).filter((n) => n % 3 === key)),
    );
    same(await outcome((await join()).next({ timeout: 0 })), "timeout");
  },

  async "a member gets an event only when it asks, and an event dies after its attempts"(space, client) {
    const join = () => space.subscribe(N, { group: "g", attempts: 2, backoff: 0 });
    const [, asking] = [await join(), await join()];
    await space.publish(["n", 1]);
    for (const attempt of [1, 2]) {
      same((await asking.next({ timeout: 0 })).bindings.n, 1);
      await asking.redeliver(`attempt ${attempt}`);
    }
    same((await client.space(`${space.name}.dead`).rd(N, { timeout: 20 })).meta.error, "attempt 2");
    same(await outcome(asking.next({ timeout: 0.01 })), "timeout");
    const waiting = outcome(asking.next());
    await asking.close();
    same(await waiting, "unavailable");
  },

  async "a member that stalls gives back what it has not begun"(space) {
    const join = () => space.subscribe(N, { group: "g" });
    const stalling = await join();
    await space.publishMany(rows(500));
    for (let n = 0; n < 100; n++) await stalling.next();
    const [other, seen] = [await join(), new Set()];
    while (seen.size < 400) seen.add((await other.next({ timeout: 20 })).bindings.n);
    same([Math.min(...seen), await outcome(other.next({ timeout: 0 }))], [100, "timeout"]);
  },

  async "a member that is closed in mid-loop keeps its event until the body ends"(space) {
    const join = (signal) => space.subscribe(KEYED, { group: "g", by: "key", signal });
    for (const ending of ["returns", "throws"]) {
      const controller = new AbortController();
      const [leaving, other] = [await join(controller.signal), await join()];
      await space.publishMany([0, 1].map((n) => ["k", "a", n]));
      for await (const _ of leaving) {
        controller.abort();
        same(await outcome(other.next({ timeout: 0.05 })), "timeout");
        if (ending === "throws") break;
      }
      for (const n of ending === "throws" ? [0, 1] : [1]) same((await other.next({ timeout: 20 })).bindings.n, n);
      await other.close();
    }
  },

  async "an update of a group applies to new events, and drops none"(space) {
    const member = await space.subscribe(N, { group: "g", where: "n < top", params: { top: 9 } });
    await space.publishMany(range(200).map(() => ["n", 8]));
    for (let n = 0; n < 100; n++) await member.next(); // by now it is sent some in advance
    await member.update({ top: 2 });
    await space.publishMany([7, 1].map((n) => ["n", n]));
    const seen = [];
    while (seen.length < 101) seen.push((await member.next({ timeout: 20 })).bindings.n);
    same(seen, [...range(100).map(() => 8), 1]);
  },

  async "a member reads events that were stored under another template"(space) {
    await space.subscribe(["n", ANY], { group: "g" });
    await space.publish(["n", null]);
    const newer = await space.subscribe(["n", { id: formal("id") }], { group: "g" });
    const { fields, bindings, meta } = await newer.next();
    same([fields, bindings.id, meta.stale], [["n", null], undefined, true]);
  },

  async "claims of events commit with what they write"(space) {
    for (const stored of [{ durable: "d" }, { group: "g", backoff: 0 }]) {
      const [subscription, errors] = [await space.subscribe(N, stored), []];
      await space.publishMany(rows(3));
      const body = async (claim) => {
        await claim.space(space.name).out(["done", claim.match.bindings.n, claim.attempt]);
        if (claim.match.bindings.n === 1 && claim.attempt === 1) throw new Error("not now");
      };
      await subscription.claims(body, { untilEmpty: true, lease: 20, onError: (error) => errors.push(error.message) });
      const done = (await space.inMany(["done", ANY, ANY])).map(({ fields }) => fields.slice(1).join("/"));
      same([done.sort(), errors], [["0/1", "1/2", "2/1"], ["not now"]]);
      same(await outcome(subscription.claims(body, { timeout: 0.01 })), "timeout");
      same(await outcome(subscription.claims(body, { signal: AbortSignal.timeout(1) })), "TimeoutError");
      await space.publish(["n", 9]);
      same((await subscription.next({ timeout: 20 })).bindings.n, 9);
      await Promise.all([subscription.claims(body), subscription.close()]);
    }
    const ousted = outcome((await space.subscribe(N, { group: "h" })).claims(() => {}));
    same([await space.unsubscribe("h"), await ousted], [true, "unavailable"]);
    same(await outcome((await space.subscribe(N)).claims(() => {})), "invalid_request");
  },

  async "an event that was sent in advance and then claimed does not come again"(space) {
    const subscription = await space.subscribe(N, { durable: "d" });
    await space.publishMany(rows(2));
    const commitAndStop = (claim) => claim.commit().then(() => Promise.reject(new RangeError("enough")));
    const onError = (error) => {
      throw error;
    };
    same(await outcome(subscription.claims(commitAndStop, { onError })), "RangeError");
    same((await subscription.next({ timeout: 20 })).bindings.n, 1);
  },

  async "aggregates are bindings, in a claim too"(space) {
    const options = { by: "key", within: 600, aggregate: { count: "count()", avg: "mean(n)" }, where: "count > 1" };
    const [plain, member] = [
      await space.subscribe(KEYED, options),
      await space.subscribe(KEYED, { ...options, group: "g" }),
    ];
    await space.publishMany([1, 2, 3].map((n) => ["k", n % 2, n]));
    const seen = [(await plain.next()).bindings];
    await member.claims((claim) => seen.push(claim.match.bindings), { untilEmpty: true });
    same(
      seen,
      range(2).map(() => ({ key: 1, n: 3, count: 2, avg: float(2) })),
    );
  },

  async "options that do not go together are refused"(space) {
    const bad = [
      { group: "g", durable: "d" },
      { group: "" },
      { attempts: 2 },
      { aggregate: { c: "count()" } },
      { within: 1, aggregate: "count()" },
    ];
    for (const options of bad) same(await outcome(space.subscribe(N, options)), "invalid_request");
  },

  async "closing ends waits and removes ephemeral tuples"(space, client, { url, token }) {
    const other = await connect(url, { token, name: "other" });
    await other.space(space.name).out(["here"], { ephemeral: true });
    const waiting = outcome(other.space(space.name).in(N));
    await waiters(space, 1);
    same((await space.rd(["here"])).meta.source, "other");
    await other.close();
    same(
      [await waiting, await outcome(other.spaces()), await space.count(["here"])],
      ["unavailable", "unavailable", 0],
    );
  },

  async "a wrong token is refused"(space, client, { url }) {
    same(await outcome(connect(url, { token: "wrong" })), globalThis.document ? "unavailable" : "unauthorized");
  },
};

export async function withSpace(server, name, body) {
  const client = await connect(server.url, { token: server.token });
  try {
    await body(client.space(name), client, server);
  } finally {
    await client.close();
  }
}

/** Python has written ("v", x) for four values that are equal, or nearly, to a careless client. It checks the copies. */
export async function fourOnes(space) {
  const ones = [
    [1, "int"],
    [float(1), "float"],
    [true, "bool"],
    [2n ** 53n + 1n, "int"],
  ];
  same(
    (await space.rdMany(["v", ANY])).map((match) => match.fields[1]),
    ones.map(([value]) => value),
  );
  for (const [value, type] of ones) {
    same(
      (await space.rdMany(["v", value])).map((match) => match.fields),
      [["v", value]],
    );
    same(await space.count(["v", formal(null, type)]), type === "int" ? 2 : 1);
    same(
      [
        await space.out(["key", value], { once: tuple(value) }),
        await space.out(["key", value], { once: tuple(value) }),
      ],
      [true, false],
    );
  }
  same(await space.count(["v", 2n ** 53n]), 0);
  for (const { fields } of await space.rdMany(["any", ANY])) await space.out(["copy", fields[1]]);
}
