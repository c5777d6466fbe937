export { Client, connect } from "./client.js";
export { EvalError, LindaError, Overflow } from "./errors.js";
export { Handle } from "./evals.js";
export { Space } from "./space.js";
export { Subscription } from "./subscription.js";
export { ANY, REST, formal } from "./templates.js";
export { Claim, Transaction } from "./transaction.js";
export {
  DateTime,
  Decimal,
  Float,
  FrozenSet,
  NDArray,
  NamedRecord,
  PlainDate,
  TimeDelta,
  Tuple,
  UUID,
  float,
  tuple,
} from "./values.js";

/** @typedef {import("./client.js").Deadlock} Deadlock */
/** @typedef {import("./space.js").Holder} Holder */
/** @typedef {import("./space.js").Waiter} Waiter */
/** @typedef {import("./errors.js").Code} Code */
/** @typedef {import("./evals.js").Status} Status */
/** @typedef {import("./templates.js").Match} Match */
/** @typedef {import("./templates.js").Template} Template */
