// Building the page. A string only ever becomes a text node or an attribute's value, so nothing is parsed as markup.

const SVG = new Set(["svg", "g", "path", "line", "circle", "text", "title"]);
const UNSEEN = /[\0-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]/g;

const visible = (text) => text.replace(UNSEEN, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`);
const present = (item) => item !== null && item !== undefined && item !== false;

function nodes(children) {
  const items = [children].flat(Infinity).filter(present);
  return items.map((item) => (item instanceof Node ? item : document.createTextNode(visible(String(item)))));
}

/** `h("td.number", {title: "…"}, children)`. The attributes may be left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = SVG.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  if (classes.length) node.classList.add(...classes);
  for (const [name, value] of Object.entries(children[0]?.constructor === Object ? children.shift() : {})) {
    if (name.startsWith("on")) node[name] = value;
    else if (present(value)) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...nodes(children));
  return node;
}

/** Give `parent` these children, keeping the nodes that are there, and so the focus, the selection and open details. */
export function patch(parent, ...children) {
  const fresh = nodes(children);
  const [spare, focused] = [Map.groupBy(parent.childNodes, keyOf), document.activeElement];
  const olds = fresh.map((node) => spare.get(keyOf(node))?.shift());
  for (const unused of [...spare.values()].flat()) unused.remove();
  fresh.forEach((node, place) => {
    const kept = olds[place] ?? node;
    if (kept !== node) update(kept, node);
    if (parent.childNodes[place] !== kept) parent.insertBefore(kept, parent.childNodes[place] ?? null);
  });
  if (focused !== document.activeElement && focused.isConnected) focused.focus({ preventScroll: true }); // it was moved
}

/** A node is only ever kept for one of the same tag and `data-key`. */
const keyOf = (node) => `${node.nodeName} ${node.dataset?.key}`;

function update(old, node) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (old.data !== node.data) old.data = node.data;
    return;
  }
  if ("own" in node.dataset) return; // it looks after its own content
  for (const name of old.getAttributeNames()) if (name !== "open" && !node.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of node.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  old.onclick = node.onclick;
  patch(old, [...node.childNodes]);
}
