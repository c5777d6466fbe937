// The address holds the whole place: `#/?SEARCH` or `#/SPACE/TAB?SEARCH`. So it survives a reload, and can be shared.
// The search's `after` has the start of each page up to the open one. Each entry of the history keeps its own scroll.

const RESTORING = 3000; // milliseconds, in which the content may still be coming
let [saving, restoring] = [null, null];

export function place() {
  const [, space = "", tab = "", search] = location.hash.match(/^#\/([^/?]*)\/?([^?]*)\??(.*)/) ?? [];
  return { space, tab, search: Object.fromEntries(new URLSearchParams(search)) };
}

export function link(space, tab = "tuples", search = {}) {
  const query = String(new URLSearchParams(Object.entries(search).filter(([, value]) => value !== undefined)));
  return `#/${space && `${space}/${tab}`}${query && `?${query}`}`;
}

/** The address of this view with another search, from its first page unless the changes say otherwise. */
export function changed(changes) {
  const { space, tab, search } = place();
  return link(space, tab, { ...search, after: undefined, ...changes });
}

export const starts = () => place().search.after?.split(",") ?? [];

/** Scroll to where this entry of the history was, as soon as there is enough content. A new entry goes to `otherwise`. */
export function restoreScroll(otherwise) {
  clearTimeout(saving);
  stopRestoring();
  const top = history.state?.top;
  if (top === undefined) return scrollTo({ top: otherwise });
  restoring = new ResizeObserver(() => scrollTo({ top }));
  restoring.observe(document.body);
  const own = restoring;
  setTimeout(() => own === restoring && stopRestoring(), RESTORING);
}

function stopRestoring() {
  restoring?.disconnect();
  restoring = null;
}

function saveScroll() {
  clearTimeout(saving);
  if (!restoring) history.replaceState({ top: scrollY }, "");
}

history.scrollRestoration = "manual";
for (const kind of ["wheel", "keydown", "pointerdown"]) addEventListener(kind, stopRestoring, { passive: true });
addEventListener("click", saveScroll, true);
addEventListener("scroll", () => {
  clearTimeout(saving);
  saving = setTimeout(saveScroll, 150);
});
