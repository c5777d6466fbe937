/** The values that JavaScript has no exact type for. */

/** A float that a bare number would spell as an int: `1.0`. In arithmetic it is its number. */
export class Float {
  /** @param {number} value */
  constructor(value) {
    /** @readonly */
    this.value = value;
  }
  valueOf() {
    return this.value;
  }
  toString() {
    return String(this.value);
  }
  toJSON() {
    return this.value;
  }
}

/**
 * A number as a float, whether or not it is whole.
 * @param {number | Float} value
 */
export const float = (value) => new Float(Number(value));

/**
 * Python's `tuple`, where a plain array is a `list`.
 * @extends {Array<any>}
 */
export class Tuple extends Array {}

/** @param {...any} items @returns {Tuple} */
export const tuple = (...items) => Tuple.from(items);

/**
 * Python's `frozenset`, where a plain Set is a `set`.
 * @extends {Set<any>}
 */
export class FrozenSet extends Set {}

/** A value that is held as its text, so that no digit or offset is lost. The server checks the text. */
export class TextValue {
  /** @param {string} text */
  constructor(text) {
    /** @readonly */
    this.text = text;
  }
  toString() {
    return this.text;
  }
  toJSON() {
    return this.text;
  }
}

/** `new Decimal("1.10")` */
export class Decimal extends TextValue {}

/** `new UUID(crypto.randomUUID())` */
export class UUID extends TextValue {}

/** `new PlainDate("2000-01-02")` */
export class PlainDate extends TextValue {}

/** `new DateTime("2000-01-02T03:04:05.000006+09:00")`. Without an offset it is naive. */
export class DateTime extends TextValue {
  /** To the millisecond. A naive one is taken as local time. */
  toDate() {
    return new Date(this.text);
  }
}

export class TimeDelta {
  constructor(days = 0, seconds = 0, microseconds = 0) {
    this.days = days;
    this.seconds = seconds;
    this.microseconds = microseconds;
  }
}

/** An instance of a dataclass or NamedTuple. */
export class NamedRecord {
  /** @param {string} name @param {Record<string, any>} fields */
  constructor(name, fields) {
    this.name = name;
    this.fields = fields;
  }
}

/** A NumPy array. */
export class NDArray {
  /** @param {string} dtype As `dtype.str`: "<f8". @param {number[]} shape @param {Uint8Array} data Row-major. */
  constructor(dtype, shape, data) {
    this.dtype = dtype;
    this.shape = shape;
    this.data = data;
  }
}

/** @param {unknown} value @returns {value is Record<string, any>} */
export function isPlainObject(value) {
  return typeof value === "object" && value !== null && [Object.prototype, null].includes(Object.getPrototypeOf(value));
}

/** Whether a bare number is an int. @param {number} number */
export const isInt = (number) => Number.isSafeInteger(number) && !Object.is(number, -0);
