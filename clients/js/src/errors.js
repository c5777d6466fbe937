/**
 * @typedef {"invalid_request" | "invalid_value" | "invalid_template" | "invalid_guard" | "schema_error"
 *   | "limit_exceeded" | "timeout" | "space_full" | "lease_lost" | "overflow" | "eval_error" | "unauthorized"
 *   | "store_error" | "unavailable" | "outcome_unknown"} Code
 */

/** Whatever Linda refuses or cannot do. Programs tell errors apart by `code`; the message is for people. */
export class LindaError extends Error {
  name = "LindaError";

  /** @param {Code} code @param {string} message */
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/** A subscription has missed events at this place. It goes on afterwards. */
export class Overflow extends LindaError {
  name = "Overflow";

  /** @param {number | null} missed How many, or null if nobody knows. */
  constructor(missed) {
    super("overflow", `the subscription missed ${missed ?? "an unknown number of"} events`);
    this.missed = missed;
  }
}

/** An eval has no result: it failed, was cancelled, or is no longer kept. */
export class EvalError extends LindaError {
  name = "EvalError";

  /** @param {string} message @param {string | null} type @param {string | null} traceback */
  constructor(message, type = null, traceback = null) {
    super("eval_error", message);
    /** The qualified name of the exception that its function raised, if it did. */
    this.type = type;
    this.traceback = traceback;
  }
}

/** @param {number | undefined} timeout @returns {never} */
export function timedOut(timeout) {
  throw new LindaError("timeout", `the wait was over after ${timeout} s`);
}

/**
 * Refuse a misspelt option, which would otherwise be ignored.
 * @param {object} rest What is left when the known options have been picked out.
 */
export function refuseUnknown(rest) {
  const [name] = Object.keys(rest);
  if (name !== undefined) throw new LindaError("invalid_request", `this call has no option ${name}`);
}

/** @param {string} name @param {unknown} value */
export function checkSeconds(name, value) {
  if (value == null || (typeof value === "number" && value >= 0)) return;
  throw new LindaError("invalid_request", `${name} must be a number of seconds, 0 or more, not ${String(value)}`);
}
