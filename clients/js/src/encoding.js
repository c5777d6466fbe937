/** Values to CBOR. A value that has a name on the wire is always written by it, in tag 27. */

import { Token, Type, encode as encodeWith } from "cborg";
import { LindaError } from "./errors.js";
import * as values from "./values.js";

/** @typedef {import("cborg/interface").TokenOrNestedTokens} Tokens */

// Far past the server's default limit, and well within the stack. A container that holds itself ends here too.
const DEEPEST = 500;
const LONE_SURROGATE = /\p{Surrogate}/u;

/** @type {[new (...args: any[]) => object, string, (value: any) => unknown][]} */
const NAMED = [
  [values.Tuple, "$tuple", (items) => [...items]],
  [values.FrozenSet, "$frozenset", (items) => [...items]],
  [Set, "$set", (items) => [...items]],
  [Map, "$dict", (pairs) => [...pairs]],
  [values.Decimal, "$decimal", String],
  [values.UUID, "$uuid", String],
  [values.PlainDate, "$date", String],
  [values.DateTime, "$datetime", String],
  [Date, "$datetime", spellDate],
  [values.TimeDelta, "$timedelta", (span) => [span.days, span.seconds, span.microseconds]],
  [values.NamedRecord, "$record", (record) => [record.name, record.fields]],
  [values.NDArray, "$array", (array) => [array.dtype, array.shape, array.data]],
];

/** @param {unknown} value @returns {Uint8Array} */
export function encode(value) {
  // cborg takes tokens only from a type's encoder, so the value goes in a box.
  return encodeWith({ value }, { float64: true, typeEncoders: { Object: (box) => tokens(box.value, 0) } });
}

/** @param {unknown} value @param {number} depth @returns {any} */
function tokens(value, depth) {
  if (value === null) return new Token(Type.null, null);
  if (typeof value === "boolean") return new Token(value ? Type.true : Type.false, value);
  if (typeof value === "string") return text(value);
  if (typeof value === "bigint") return integer(value);
  if (typeof value === "number") return values.isInt(value) ? integer(value) : new Token(Type.float, value);
  if (value instanceof values.Float) return new Token(Type.float, Number(value));
  if (value instanceof Uint8Array) return new Token(Type.bytes, value);
  if (value instanceof ArrayBuffer) return new Token(Type.bytes, new Uint8Array(value));
  if (depth > DEEPEST) throw refusal("a container that contains itself, or nests so deep,");
  return container(value, (item) => tokens(item, depth + 1));
}

/** @param {any} value @param {(item: unknown) => Tokens} inner @returns {Tokens} */
function container(value, inner) {
  if (values.isPlainObject(value)) {
    const entries = Object.entries(value);
    return [new Token(Type.map, entries.length), entries.map(([key, item]) => [text(key), inner(item)])];
  }
  const named = NAMED.find(([type]) => value instanceof type);
  if (named) return [new Token(Type.tag, 27), new Token(Type.array, 2), text(named[1]), inner(named[2](value))];
  if (Array.isArray(value)) return [new Token(Type.array, value.length), Array.from(value, inner)];
  throw refusal(value === undefined ? "undefined" : `a value of type ${value.constructor?.name}`);
}

/** @param {string} value */
function text(value) {
  if (LONE_SURROGATE.test(value)) throw refusal("a string with a lone surrogate");
  return new Token(Type.string, value);
}

/** @param {number | bigint} value @returns {Tokens} */
function integer(value) {
  const negative = value < 0;
  if (-(2n ** 64n) <= value && value < 2n ** 64n) return new Token(negative ? Type.negint : Type.uint, value);
  const hex = (negative ? -1n - BigInt(value) : value).toString(16);
  const pairs = (hex.length % 2 ? `0${hex}` : hex).match(/../g) ?? [];
  const bytes = Uint8Array.from(pairs, (pair) => parseInt(pair, 16));
  return [new Token(Type.tag, negative ? 3 : 2), new Token(Type.bytes, bytes)];
}

/** @param {Date} date */
function spellDate(date) {
  if (Number.isNaN(date.getTime())) throw refusal("an invalid Date");
  return date.toISOString().replace("Z", "+00:00");
}

/** @param {string} what */
const refusal = (what) => new LindaError("invalid_value", `${what} cannot be stored`);
