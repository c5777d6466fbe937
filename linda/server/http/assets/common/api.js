// Asking the server. Every URL is relative, so the page works under a proxy's prefix. The token goes only in a header.

const TOKEN = `linda-token:${location.pathname}`;
const login = document.getElementById("login");
const forget = document.getElementById("forget");
const status = document.getElementById("status");
const PATIENCE = 20; // seconds, after which a request is given up
let [prompting, watchdog] = [null, null];

/** Seconds without a word from the server, after which what is shown is marked as old. */
export const SILENCE = 5;
export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;
export const isPrompting = () => prompting !== null;

/** The server has answered, and said no. Any other error means that it could not be reached. */
export class Refusal extends Error {}

forget.hidden = !hasToken();
forget.onclick = () => {
  sessionStorage.removeItem(TOKEN);
  location.reload();
};

function promptForToken(wrong) {
  prompting ??= new Promise((resolve) => {
    const form = login.querySelector("form");
    form.querySelector(".error").hidden = !wrong;
    form.onsubmit = () => {
      sessionStorage.setItem(TOKEN, form.elements.token.value.trim());
      form.reset();
      [forget.hidden, prompting] = [false, null];
      resolve();
    };
    login.onclose = () => prompting && !login.open && login.showModal();
    login.showModal();
  });
  return prompting;
}

function report(trouble) {
  clearTimeout(watchdog);
  watchdog = null;
  const text = trouble ? `${trouble} Trying again…` : "Live";
  if (status.textContent !== text) [status.className, status.textContent] = [trouble ? "lost" : "live", text];
}

/** A server that is frozen, or behind a broken network, refuses nothing. It only fails to answer. */
async function send(route, args, token, signal) {
  const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
  const late = new AbortController();
  const timer = setTimeout(() => late.abort(), PATIENCE * 1000);
  watchdog ??= setTimeout(report, SILENCE * 1000, "The server does not answer.");
  try {
    const signals = AbortSignal.any([late.signal, signal].filter(Boolean));
    const response = await fetch(`dashboard/${route}`, { method: "POST", headers, body: JSON.stringify(args), signal: signals });
    const problem = response.ok ? null : await response.json(); // a proxy's own page of error is not JSON
    report(null);
    return [response, problem];
  } catch (error) {
    if (!signal?.aborted && !late.signal.aborted) report("Cannot reach the server.");
    throw error;
  } finally {
    clearTimeout(timer);
  }
}

async function post(route, args, signal) {
  for (;;) {
    await prompting;
    const token = sessionStorage.getItem(TOKEN);
    const [response, problem] = await send(route, args, token, signal);
    if (response.ok) return response;
    if (response.status !== 401) throw Object.assign(new Refusal(problem.detail), { isPassing: response.status >= 500 });
    if (token === sessionStorage.getItem(TOKEN)) await promptForToken(token !== null);
  }
}

export async function ask(route, args = {}, signal = undefined) {
  return (await post(route, args, signal)).json();
}

/** The data of a stream of server-sent events. It ends if the server falls silent. */
export async function* follow(route, args, signal) {
  const reader = (await post(route, args, signal)).body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const timer = setTimeout(() => reader.cancel(), SILENCE * 1000);
    const { done, value } = await reader.read().finally(() => clearTimeout(timer));
    if (done) return;
    const events = (rest + value).split("\n\n");
    rest = events.pop();
    yield* events.map((event) => JSON.parse(event.slice("data:".length)));
  }
}
