// What a server without spaces shows.

import { hasToken } from "../common/api.js";
import { h } from "../common/dom.js";

/** The token itself is never shown. The Python client reads it from the variable. */
export function welcome() {
  const url = new URL(".", location.href).href.slice(0, -1);
  const header = hasToken() ? `  -H "Authorization: Bearer $LINDA_TOKEN" \\\n` : "";
  const ways = {
    ...(hasToken() && { "First, give your shell a token that may write to the space demo": "export LINDA_TOKEN=your-token" }),
    "In Python": `import linda_client\n\nwith linda_client.connect("${url}") as client:\n    client.space("demo").out("hello", 1)`,
    "With curl": `curl ${url}/v1/spaces/demo/out \\\n${header}  --json '{"tuple": ["hello", 1]}'`,
  };
  return h(
    "div.welcome",
    h("h2", "No spaces yet"),
    h("p.muted", "A space appears here as soon as a program uses it, if you may read it. Write a first tuple:"),
    Object.entries(ways).map(([title, code]) => h("section.card", h("h3", title), h("pre", { tabindex: 0 }, code))),
  );
}
