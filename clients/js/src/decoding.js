/** CBOR to values. It reads cborg's tokens, since those still tell 1.0 from 1. */

import { Tokenizer, Type } from "cborg";
import * as values from "./values.js";

const END = Symbol("the end of an item of indefinite length");
const DAY = 86_400;

/** @type {Record<string, (content: any) => unknown>} */
const NAMED = {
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
  0: NAMED.$datetime,
  2: (bytes) => BigInt(`0x0${hex(bytes)}`),
  3: (bytes) => -1n - BigInt(`0x0${hex(bytes)}`),
  4: ([exponent, digits]) => decimal(exponent, BigInt(digits)),
  27: ([name, content]) => NAMED[name](content),
  37: (bytes) => new values.UUID(hex(bytes).replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-")),
  40: ([shape, flat]) => new values.NDArray(flat.dtype, shape, flat.data),
  258: NAMED.$set,
  1002: (parts) => timeDelta(parts.get(1), parts.get(-6) ?? 0),
  1004: NAMED.$date,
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
