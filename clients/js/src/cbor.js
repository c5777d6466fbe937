/**
 * Values to CBOR and back. A value that has a name on the wire is always written by it, in tag 27. Decoding reads
 * cborg's tokens, since those still tell 1.0 from 1.
 */

import { Token, Tokenizer, Type, encode as encodeWith } from "cborg";
import { LindaError } from "./errors.js";
import * as values from "./values.js";

/** @typedef {import("cborg/interface").TokenOrNestedTokens} Tokens */

// Far past the server's default limit, and well within the stack. A container that holds itself ends here too.
const DEEPEST = 500;
const LONE_SURROGATE = /\p{Surrogate}/u;

/** @type {[new (...args: any[]) => object, string, (value: any) => unknown][]} */
const WRITERS = [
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
  const named = WRITERS.find(([type]) => value instanceof type);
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

const END = Symbol("the end of an item of indefinite length");
const DAY = 86_400;

/** @type {Record<string, (content: any) => unknown>} */
const READERS = {
  $tuple: (items) => values.Tuple.from(items),
  $frozenset: (items) => new values.FrozenSet(items.map(key)),
  $set: (items) => new Set(items.map(key)),
  $dict: dict,
  $decimal: (text) => new values.Decimal(text),
  $uuid: (text) => new values.UUID(text),
  $date: (text) => new values.PlainDate(text),
  $datetime: (text) => new values.DateTime(text),
  $timedelta: (parts) => new values.TimeDelta(...parts),
  $record: ([name, fields]) => new values.NamedRecord(name, fields),
  $array: ([dtype, shape, data]) => new values.NDArray(dtype, shape, data),
};

/** @type {Record<number, (content: any) => unknown>} */
const TAGGED = {
  0: READERS.$datetime,
  2: (bytes) => BigInt(`0x0${hex(bytes)}`),
  3: (bytes) => -1n - BigInt(`0x0${hex(bytes)}`),
  4: ([exponent, digits]) => decimal(exponent, BigInt(digits)),
  27: ([name, content]) => READERS[name](content),
  37: (bytes) => new values.UUID(hex(bytes).replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-")),
  40: ([shape, flat]) => new values.NDArray(flat.dtype, shape, flat.data),
  258: READERS.$set,
  1002: (parts) => timeDelta(parts.get(1), parts.get(-6) ?? 0),
  1004: READERS.$date,
};

/** @param {Uint8Array} bytes @returns {any} */
export function decode(bytes) {
  return read(new Tokenizer(bytes, { allowBigInt: true, allowIndefinite: true }));
}

/** @param {Tokenizer} tokenizer @returns {any} */
function read(tokenizer) {
  const { type, value } = tokenizer.next();
  if (type === Type.float) return values.isInt(value) ? new values.Float(value) : value;
  if (type === Type.array) return readItems(tokenizer, value);
  if (type === Type.map) return dict(chunks(readItems(tokenizer, 2 * value), 2));
  if (type === Type.tag) return TAGGED[value] ? TAGGED[value](read(tokenizer)) : typedArray(value, read(tokenizer));
  return type === Type.break ? END : value;
}

/** @param {Tokenizer} tokenizer @param {number} count */
function readItems(tokenizer, count) {
  const items = [];
  for (let item; items.length < count && (item = read(tokenizer)) !== END;) items.push(item);
  return items;
}

/** @param {any[]} items @param {number} width */
export function chunks(items, width) {
  return Array.from({ length: items.length / width }, (_, index) => items.slice(index * width, (index + 1) * width));
}

/** @param {any[]} pairs */
function dict(pairs) {
  if (pairs.every(([name]) => typeof name === "string")) return Object.fromEntries(pairs);
  return new Map(pairs.map(([name, item]) => [key(name), item]));
}

/** A Set or a Map turns a bare -0 into 0, which is an int. @param {unknown} value */
function key(value) {
  return Object.is(value, -0) ? new values.Float(-0) : value;
}

/** @param {number} exponent @param {bigint} signed */
function decimal(exponent, signed) {
  if (exponent >= 0) return new values.Decimal(exponent ? `${signed}E+${exponent}` : `${signed}`);
  const digits = `${signed < 0 ? -signed : signed}`.padStart(1 - exponent, "0");
  return new values.Decimal(`${signed < 0 ? "-" : ""}${digits.slice(0, exponent)}.${digits.slice(exponent)}`);
}

/** @param {number} seconds @param {number} microseconds */
function timeDelta(seconds, microseconds) {
  const days = Math.floor(seconds / DAY);
  return new values.TimeDelta(days, seconds - days * DAY, microseconds);
}

/**
 * The low bits of an RFC 8746 tag say: float, signed, little-endian, and two of size.
 * @param {number} tag @param {Uint8Array} data
 */
function typedArray(tag, data) {
  if (tag < 64 || tag > 87) throw new Error(`CBOR tag ${tag} is unknown`);
  const size = (tag & 16 ? 2 : 1) << (tag & 3);
  const order = size === 1 ? "|" : tag & 4 ? "<" : ">";
  return new values.NDArray(`${order}${tag & 16 ? "f" : tag & 8 ? "i" : "u"}${size}`, [data.length / size], data);
}

/** @param {Uint8Array} bytes */
export function hex(bytes) {
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
