import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { cases, withSpace } from "./cases.mjs";

const server = { url: process.env.LINDA_URL, token: process.env.LINDA_TOKEN };

for (const [name, body] of Object.entries(cases)) {
  test(name, { timeout: 30_000 }, () => withSpace(server, randomUUID(), body));
}
