// Buttons that change something. One action runs at a time, and what came of it is said at the foot of the window.

import { Refusal } from "./api.js";
import { h, patch } from "./dom.js";
import { refreshAll } from "./polling.js";

const RIGHTS = ["read", "write", "admin"];
const SHOWN = 8000; // milliseconds, for good news; a refusal stays
const notice = document.getElementById("notice");
const dialog = document.getElementById("confirm");
let [isBusy, hiding] = [false, null];

/** The second click of a double click may land on another row's button, or on a dialog that the first has opened. */
const isRepeat = (event) => event.detail > 1;

notice.querySelector("button").onclick = dismiss;
dialog.addEventListener("click", (event) => isRepeat(event) && event.preventDefault());
addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.repeat) event.preventDefault();
  if (event.key === "Escape") dismiss();
});

export function dismiss() {
  notice.hidden = true;
}

function say(text, isBad) {
  clearTimeout(hiding);
  [notice.hidden, notice.className] = [false, isBad ? "bad" : "good"];
  patch(notice.querySelector("p"), text);
  if (!isBad) hiding = setTimeout(dismiss, SHOWN);
}

function confirmed({ title, text, verb }) {
  patch(dialog.querySelector("h2"), title);
  patch(dialog.querySelector("#confirm-text"), text);
  patch(dialog.querySelector(".danger"), verb);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

/**
 * `perform()` gives a sentence, or throws a `Refusal`. The token `has` one right, and the action `needs` one.
 * With `question`, which has a `title`, a `text` and a `verb`, the user is asked first.
 */
export function action(label, { has, needs = "write", question }, perform) {
  async function onclick(event) {
    if (isBusy || isRepeat(event)) return;
    const [button, around] = [event.currentTarget, event.currentTarget.closest("[tabindex='-1']")];
    isBusy = true;
    try {
      if (question && !(await confirmed(question))) return;
      await attempt(perform);
      if (!button.isConnected && document.activeElement === document.body) around.focus({ preventScroll: true });
    } finally {
      isBusy = false;
    }
  }
  const isDenied = RIGHTS.indexOf(has) < RIGHTS.indexOf(needs);
  return h("button", { onclick, "data-key": label, disabled: isDenied, title: isDenied && `This needs the ${needs} right` }, label);
}

/** The news comes with the new lists, so that no button on the screen is for something that has gone. */
async function attempt(perform) {
  dismiss();
  document.body.classList.add("busy");
  const unknown = "The server gave no answer, so this may or may not have happened. Look before you try again.";
  const news = await perform().then(
    (text) => [text, false],
    (error) => [error instanceof Refusal ? error.message : unknown, true],
  );
  await Promise.race([refreshAll(), new Promise((resolve) => setTimeout(resolve, 1000))]);
  document.body.classList.remove("busy");
  say(...news);
}
