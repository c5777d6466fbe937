/** Templates as the server's notation, and its rows as matches. Actuals go as parameters, so a string is never notation. */

import { chunks } from "./cbor.js";
import { LindaError } from "./errors.js";
import { Tuple, isPlainObject } from "./values.js";

/** @typedef {readonly unknown[]} Template Actuals and formals, one for each field. */
/** @typedef {{where?: string | {selector: string} | {siena: string}, params?: Record<string, unknown>}} Guard */
/** @typedef {[seq: number, fields: any[], time: number, source: string, notes: any]} Row */
/** @typedef {{stale?: boolean, aggregates?: Record<string, unknown>}} Extra What a subscriber is told beside an event. */
/**
 * @typedef {object} Meta
 * @property {number} seq Rises within a space.
 * @property {Date} time
 * @property {string} source The writing client's name.
 * @property {number} attempts How many claims have failed.
 * @property {string | null} error Why the last one did.
 * @property {"out" | "in" | "expire"} kind What an event reports.
 * @property {boolean} stale Whether an event was stored under an earlier guard.
 */
/** @typedef {{fields: any[], bindings: Record<string, any>, meta: Meta}} Match */

const NAME = /^[\p{ID_Start}_]\p{ID_Continue}*$/u;

export class Formal {
  /** @param {string} text @param {string | null} name */
  constructor(text, name) {
    /** @readonly */
    this.text = text;
    /** @readonly */
    this.name = name;
  }
}

/**
 * A place in a template that accepts any value of a type.
 * @param {string | null} name What to bind the value to, if anything.
 * @param {string} type In the notation: "int", "float|None", "list[str]".
 */
export function formal(name, type = "any") {
  if (name !== null && !(typeof name === "string" && NAME.test(name))) {
    throw new LindaError("invalid_template", `a formal's name must be an identifier or null, not ${String(name)}`);
  }
  if (typeof type !== "string") throw new LindaError("invalid_template", `a formal's type is text, such as "int"`);
  return new Formal(`?${name ?? ""}:${type}`, name);
}

/** Any one value. */
export const ANY = new Formal("?", null);

/** As the last field: any further fields, or none. */
export const REST = new Formal("...", null);

export class Query {
  /** @type {[string, (string | number)[]][]} */
  #places = [];
  /** @type {Record<string, unknown>} */
  #actuals = {};
  #count = 0;

  /** @param {Template} template @param {Guard} guard */
  constructor(template, { where, params } = {}) {
    if (!Array.isArray(template)) throw new LindaError("invalid_template", "a template is an array of fields");
    const text = `(${Array.from(template, (field, index) => this.#spell(field, [index])).join(", ")})`;
    this.wire = [text, { ...params, ...this.#actuals }, where ?? null];
  }

  /** An event that was stored under another template may lack what this one binds. @param {Row} row @param {Extra} extra @returns {Match} */
  match([seq, fields, time, source, notes], { stale = false, aggregates = {} } = {}) {
    const bound = this.#places.map(([name, path]) => [
      name,
      path.reduce((/** @type {any} */ at, key) => at?.[key], fields),
    ]);
    const { attempts = 0, error = null, kind = "out" } = notes ?? {};
    const meta = { seq, time: new Date(time * 1000), source, attempts, error, kind, stale };
    return { fields, bindings: Object.fromEntries([...bound, ...Object.entries(aggregates)]), meta };
  }

  /** @param {any} value @param {(string | number)[]} path @returns {string} */
  #spell(value, path) {
    if (value instanceof Formal) {
      if (value.name !== null) this.#places.push([value.name, path]);
      return value.text;
    }
    if (!holdsFormal(value, [])) {
      const name = `actual__${this.#count++}`;
      this.#actuals[name] = value;
      return name;
    }
    if (!Array.isArray(value)) {
      const items = Object.keys(value).map(
        (key) => `${JSON.stringify(key)}: ${this.#spell(value[key], [...path, key])}`,
      );
      return `{${items.join(", ")}}`;
    }
    const items = Array.from(value, (item, index) => this.#spell(item, [...path, index])).join(", ");
    return value instanceof Tuple ? `(${items},)` : `[${items}]`;
  }
}

/** @param {unknown} value @param {unknown[]} around @returns {boolean} */
function holdsFormal(value, around) {
  if (!Array.isArray(value) && !isPlainObject(value)) return value instanceof Formal;
  if (around.includes(value)) throw new LindaError("invalid_template", "the template contains itself");
  const inside = [...around, value];
  return Object.values(value).some((item) => holdsFormal(item, inside));
}

/** @param {any} rows As the server sends them: an array, or a table. @returns {Row[]} */
export function rowsOf(rows) {
  if (Array.isArray(rows)) return rows;
  /** @param {any} column @param {number} index */
  const cell = (column, index) => (Array.isArray(column) ? column[index] : column);
  return chunks(rows.fields, rows.width).map((fields, index) => [
    rows.seqs[index],
    fields,
    cell(rows.times, index),
    cell(rows.sources, index),
    null,
  ]);
}
