/** What this client must know of the protocol's operations. A test holds these to `linda/wire/operations.py`. */

/** @param {string} names */
const set = (names) => new Set(names.split(" "));

/** The server keeps the outcome of these until it is acknowledged. All others can be repeated freely. */
export const remembered = set(
  "out take collect forget configure drop release clear retry revive begin claim commit abort eval eval_cancel eval_retry " +
    "work finish schedule unschedule publish reply answer advertise redeliver unsubscribe split",
);

/** These wait for something to happen, and give null at their timeout. */
export const waits = set("take read wait_empty claim eval_result eval_ends eval_watch work answer listen");

/** Unless they name a space, these mean nothing to another node. */
export const local = set("ping cancel bye consumed overview attention deadlocks");
