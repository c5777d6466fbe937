// Asking the server. Every URL is relative, so the page works under a proxy's prefix. The token goes only in a header.

const TOKEN = `linda-token:${location.pathname}`;
const login = document.getElementById("login");
const forget = document.getElementById("forget");
let prompting = null;

/** The server has answered, and said no. Any other error means that it could not be reached. `node` is where to ask instead. */
export class Refusal extends Error {}

forget.hidden = !sessionStorage.getItem(TOKEN);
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

async function post(route, args, signal) {
  for (;;) {
    await prompting;
    const token = sessionStorage.getItem(TOKEN);
    const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
    const response = await fetch(`dashboard/${route}`, { method: "POST", headers, body: JSON.stringify(args), signal });
    if (response.ok) return response;
    const { detail, node } = await response.json();
    if (response.status !== 401) throw Object.assign(new Refusal(detail), { node });
    if (token === sessionStorage.getItem(TOKEN)) await promptForToken(token !== null);
  }
}

export async function ask(route, args = {}, signal = undefined) {
  return (await post(route, args, signal)).json();
}

/** The lines of a response that goes on, each as JSON. */
export async function* follow(route, args, signal) {
  const reader = (await post(route, args, signal)).body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", piece; !(piece = await reader.read()).done; ) {
    const lines = (rest + piece.value).split("\n");
    rest = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}
