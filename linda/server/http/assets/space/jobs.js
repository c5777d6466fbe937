// The tabs of jobs, with the workers that run them, and of schedules.

import { action } from "../common/actions.js";
import { changed, link, starts } from "../common/address.js";
import { h } from "../common/dom.js";
import { age, badge, client, empty, failure, lines, list, muted, note, number, pager, period, quoted, table, until, who } from "../common/parts.js";

const TONES = { pending: "plain", running: "info", done: "good", failed: "bad", cancelled: "plain" };

export function jobs(view) {
  const ago = (time) => (time === null ? muted("–") : [age(time, view.survey.now), " ago"]);
  const columns = {
    Job: (job) => [h("code", job.function), note(quoted(job.id), " · ", who(job.source)), job.error && errorOf(view, job)],
    State: (job) => badge(job.state, TONES[job.state]),
    Attempt: (job) => job.attempt || muted("–"),
    Progress: ({ progress, fraction }) => [fraction !== null && h("progress", { value: fraction, "aria-label": "Progress" }), progress === null ? muted("–") : h("code", progress)],
    Submitted: (job) => [ago(job.submitted), job.ended !== null && note("ended ", ago(job.ended))],
    Actions: (job) => h("div.buttons", job.state === "failed" ? retry(view, job) : job.ended === null && cancel(view, job)),
  };
  const listed = view.live(async (signal) => {
    const { state } = view.search;
    const { jobs, after } = await view.ask("jobs", { state, after: +(starts().at(-1) ?? 0) }, signal);
    const none = empty(`No ${state ?? ""} jobs`, "What ", h("code", "submit"), " and ", h("code", "eval"), " start appears here.");
    return [states(view), jobs.length ? table(jobs, columns, (job) => job.id) : none, pager(after, "newest first")];
  }, "div.paged.jobs");
  return [listed, view.live(async (signal) => workers(view, await view.ask("evaluators", {}, signal)), "div.workers")];
}

function states({ survey: { evals }, search }) {
  const chip = (state, count) => h("a.chip", { href: changed({ state }), "aria-current": state === search.state && "true" }, state ?? "all", " ", muted(number(count)));
  const total = Object.values(evals).reduce((sum, count) => sum + count);
  return h("div.chips", { "data-key": "states" }, chip(undefined, total), Object.keys(TONES).map((state) => chip(state, evals[state])));
}

function errorOf(view, { error }) {
  return [failure(error.split("\n")[0], error), view.survey.dead > 0 && note(h("a", { href: link(view.space, "dead") }, "Tracebacks"))];
}

function retry(view, { id }) {
  return action("Retry", { has: view.survey.right }, async () =>
    (await view.ask("eval_retry", { id })) ? "The job is queued again." : "That job had already been retried.",
  );
}

function cancel(view, job) {
  const text = [h("p", h("code", job.function)), h("p", "It will have no result, and if it is running it is stopped. Jobs that await it fail. This cannot be undone.")];
  const question = { title: "Cancel this job?", text, verb: "Cancel the job" };
  return action("Cancel", { has: view.survey.right, question }, async () =>
    (await view.ask("eval_cancel", { id: job.id, stop: true })) ? "The job is cancelled." : "That job had already ended.",
  );
}

function workers(view, { evaluators }) {
  const none = h("p.muted", "None is connected. To have jobs run, start ", h("code", `linda-worker --allow MODULE --space ${view.space}`));
  const running = (job) => [h("code", job.function), muted(" for ", age(job.since, view.survey.now))];
  const columns = {
    Client: client,
    Allows: (item) => item.modules.map((name) => name || "pickles").join(", ") || muted("its own client's evals"),
    Running: (item) => (item.running.length ? lines(item.running.map(running)) : muted("idle")),
  };
  return [h("div.heading.next", h("h2", "Evaluators")), list(evaluators, none, columns)];
}

export function schedules(view) {
  const none = empty("No schedules", "What ", h("code", "schedule"), " sets to happen at intervals, or by a cron line, appears here.");
  function remove({ name }) {
    const question = { title: ["Remove the schedule “", quoted(name), "”?"], text: h("p", "It stops until a program gives it again. What it has written stays."), verb: "Remove" };
    return action("Remove", { has: view.survey.right, question }, async () =>
      (await view.ask("unschedule", { name })) ? "The schedule is removed." : "That schedule had already gone.",
    );
  }
  const columns = {
    Schedule: ({ name, suspended, error }) => [h("b", quoted(name)), suspended && [" ", badge("suspended", "warn")], error && h("div.error", quoted(error))],
    Makes: ({ request }) => (request === "out" ? "a tuple" : "a job"),
    When: ({ cron, every, tz }) => (cron === null ? `every ${period(every)}` : [h("code", cron), note(tz)]),
    Last: ({ last }) => (last === null ? muted("not yet") : [age(last, view.survey.now), " ago"]),
    Next: ({ next }) => (next === null ? muted("never") : next > view.survey.now ? ["in ", until(next, view.survey.now)] : "now"),
    Actions: (item) => h("div.buttons", remove(item)),
  };
  return view.live(async (signal) => list(await view.ask("schedules", {}, signal), none, columns, (item) => item.name));
}
