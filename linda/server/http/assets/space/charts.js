// The last two minutes of a space. The server keeps only totals, so the history is what this page has seen.

import { h } from "../common/dom.js";
import { compact, number } from "../common/parts.js";

const SPAN = 120; // seconds
const SHORTEST = 0.5; // seconds between samples, below which a rate is mostly noise
const [WIDTH, HEIGHT] = [600, 100];

export function record(samples, survey) {
  const last = samples.at(-1);
  if (last && survey.now - last.now < SHORTEST) return;
  // The totals start again when the server does.
  const rate = (total) => (last ? Math.max(survey[total] - last[total], 0) / (survey.now - last.now) : null);
  samples.push({ ...survey, writing: rate("written"), taking: rate("taken") });
  while (samples[0].now < survey.now - SPAN) samples.shift();
}

export function charts(samples) {
  return h(
    "div.charts",
    chart("Size", samples, { tuples: "visible", held: "held", delayed: "delayed" }),
    chart("Tuples a second", samples.filter((sample) => sample.writing !== null), { writing: "written", taking: "taken" }),
  );
}

function chart(title, samples, labels) {
  const [series, last] = [Object.keys(labels), samples.at(-1)];
  const top = roundUp(Math.max(2, ...samples.flatMap((sample) => series.map((name) => sample[name]))));
  const span = Math.max(last ? last.now - samples[0].now : 0, 10);
  const point = (sample, name) => [WIDTH * (1 - (last.now - sample.now) / span), HEIGHT * (1 - sample[name] / top)];
  const value = (name) => (last ? number(last[name] < 10 ? +last[name].toFixed(1) : Math.round(last[name])) : "–");
  const grid = [0, HEIGHT / 2, HEIGHT].map((y) => h("line", { x1: 0, x2: WIDTH, y1: y, y2: y }));
  const curves = last && series.map((name, place) => curve(samples.map((sample) => point(sample, name)), place));
  const keys = series.map((name, place) => h(`span.key.series${place}`, h("b", value(name)), " ", labels[name]));
  return h(
    "figure.card",
    h("figcaption", h("h2", title), keys),
    h("div.scale", { "aria-hidden": "true" }, [top, top / 2, 0].map((mark) => h("span", compact(mark)))),
    h("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": "true" }, grid, curves?.reverse()),
    h("div.axis", { "aria-hidden": "true" }, h("span", `${Math.round(span)} s ago`), h("span", "now")),
  );
}

function curve(points, place) {
  const line = `M${points.map(([x, y]) => `${x.toFixed(1)} ${y.toFixed(1)}`).join("L")}h0`;
  return h(`g.series${place}`, h("path.area", { d: `${line}V${HEIGHT}H${points[0][0]}Z` }), h("path.line", { d: line }));
}

function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * [1, 2, 4, 6, 8, 10].find((step) => step * unit >= value);
}
