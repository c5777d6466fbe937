/**
 * The transactions whose bodies are running around the present code. A wait names them as `aside`, and by that the
 * server finds deadlocks. Node follows a body through its awaits. A browser cannot, so there the list is always empty.
 */

/** @typedef {{pool: object, id(): number | undefined}} Entry Its id is undefined until it begins, and 0 after its end. */

const hooks = globalThis.process?.getBuiltinModule?.("node:async_hooks");
/** @type {{getStore(): Entry[] | undefined, run<T>(entries: Entry[], body: () => T): T} | undefined} */
const storage = hooks && new hooks.AsyncLocalStorage();

const entries = () => storage?.getStore() ?? [];

/** Run `body` inside a transaction. @template T @param {Entry} entry @param {() => T} body */
export function enclosedBy(entry, body) {
  // Those that have ended are left out, or a body that starts the next one would make the list grow for ever.
  return storage ? storage.run([...entries().filter((each) => each.id() !== 0), entry], body) : body();
}

/** The ids of a client's open transactions around the present code. @param {object} pool */
export function enclosing(pool) {
  return entries().flatMap((entry) => (entry.pool === pool && entry.id()) || []);
}
