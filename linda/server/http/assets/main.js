// Which page is open follows the address: `#/` or `#/SPACE/TAB?SEARCH`.

import { overviewPage, sidebar } from "./overview.js";
import { spacePage } from "./space.js";

const main = document.querySelector("main");
const filter = document.getElementById("filter");
let [space, page, leaving] = [null, null, null];

function route() {
  const [, name = "", tab, search] = location.hash.match(/^#\/([^/?]*)\/?([^?]*)\??(.*)/) ?? [];
  if (name !== space) {
    leaving?.abort();
    [space, leaving] = [name, new AbortController()];
    page = space ? spacePage(space, leaving.signal) : overviewPage(leaving.signal);
    main.replaceChildren(...page.nodes);
    document.title = space ? `${space} · Linda` : "Linda";
    refreshSidebar();
  }
  page.open(tab, Object.fromEntries(new URLSearchParams(search)));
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
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  if (event.key === "/") {
    event.preventDefault();
    filter.focus();
  } else if (/^[1-9]$/.test(event.key)) {
    main.querySelectorAll(".tabs a")[event.key - 1]?.click();
  }
}

const refreshSidebar = sidebar(document.getElementById("spaces"), filter, () => space);
setUpTheme(document.getElementById("theme"));
document.getElementById("skip").onclick = () => main.focus();
addEventListener("keydown", onKey);
addEventListener("hashchange", route);
route();
