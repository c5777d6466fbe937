// Opens the page that the address names, and has the keys that work on every page.

import { dismiss } from "./common/actions.js";
import { place, restoreScroll } from "./common/address.js";
import { overviewPage } from "./front/overview.js";
import { setUpSidebar } from "./front/sidebar.js";
import { spacePage } from "./space/space.js";

const main = document.querySelector("main");
const filter = document.getElementById("filter");
let [open, page, leaving] = [{}, null, null];

/** A page has its `nodes`, and is told by `update()` when the rest of the address changes. */
function route() {
  const [former, { space, search }] = [open, (open = place())];
  const isNew = space !== former.space;
  if (isNew) {
    leaving?.abort();
    leaving = new AbortController();
    page = space ? spacePage(space, leaving.signal) : overviewPage(leaving.signal);
    main.replaceChildren(...page.nodes);
    document.title = space ? `${space} · Linda` : "Linda";
    if (former.space !== undefined && document.activeElement !== filter) main.focus({ preventScroll: true });
    dismiss();
  } else {
    page.update();
  }
  updateSidebar(isNew);
  const paged = search.after !== former.search?.after && main.querySelector(".paged");
  restoreScroll(isNew ? 0 : scrollY + (paged ? Math.min(paged.getBoundingClientRect().top, 0) : 0));
}

function setUpTheme(button) {
  const themes = ["auto", "light", "dark"];
  function use(theme) {
    document.documentElement.dataset.theme = theme;
    button.textContent = `Theme: ${theme}`;
    button.onclick = () => {
      const next = themes[(themes.indexOf(theme) + 1) % themes.length];
      localStorage.setItem("linda-theme", next);
      use(next);
    };
  }
  use(localStorage.getItem("linda-theme") ?? "auto");
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select, dialog *")) return;
  if (event.key === "/") {
    event.preventDefault();
    filter.focus();
    filter.select();
  } else if (/^[1-9]$/.test(event.key)) {
    const tab = main.querySelectorAll(".tabs a")[event.key - 1];
    tab?.focus();
    tab?.click();
  }
}

const updateSidebar = setUpSidebar(document.getElementById("spaces"), filter, main, route);
setUpTheme(document.getElementById("theme"));
document.getElementById("skip").onclick = () => main.focus();
addEventListener("keydown", onKey);
addEventListener("hashchange", route);
route();
