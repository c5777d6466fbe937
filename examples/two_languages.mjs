/** The worker of two_languages.py. It formats amounts for a locale, until the producer has no more. */

import { connect, formal } from "../clients/js/src/index.js";

const client = await connect();
const space = process.argv[2];

async function format(claim) {
  const { amount, locale } = claim.match.bindings;
  const text = new Intl.NumberFormat(locale, { minimumFractionDigits: 2 }).format(amount);
  await claim.space(space).out(["formatted", amount, locale, text]);
}

const job = ["format", formal("amount", "float"), formal("locale", "str")];
await client.space(space).claims(job, format, { attempts: 1, until: ["no more"] });
await client.close();
