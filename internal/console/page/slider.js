// The slider that moves the whole page into the past. It stops at each change, under a chart of how close together they came.

import { feed, momentOf } from "./changes.js";
import { fill, html, svg } from "./dom.js";
import { clock } from "./format.js";
import { go, here } from "./place.js";

const bars = 120;

/**
 * Moves by so many changes. Past the last one is the present.
 * @param {number} by
 * @returns {void}
 */
export function step(by) {
  const { at } = here();
  const count = feed.countAt(at) + by;
  const change = feed.changes[Math.max(count, 1) - 1];
  go({ at: change && count <= feed.changes.length ? momentOf(change) : "" }, true);
}

/**
 * The times at the slider's ends. It starts just before the first change, so that a young server's are not all at one end.
 * @returns {{start: number, end: number}}
 */
function span() {
  const end = Date.now();
  const first = feed.changes[0];
  return { start: first ? Math.min(Date.parse(first.recorded), end - 1000) : end - Number(here().hours) * 3600000, end };
}

/**
 * @param {HTMLElement} into
 * @returns {void}
 */
export function showSlider(into) {
  const range = html("input", { id: "slider", type: "range", min: 0, max: 1000, "aria-label": "The moment that is shown" });
  const chart = svg("svg", { viewBox: `0 0 ${bars} 20`, preserveAspectRatio: "none", "aria-hidden": "true" });
  const moment = html("output", { for: "slider" });
  const live = html("button", { type: "button" }, "Back to now");
  const hours = html("select", { "aria-label": "How far back the timeline goes" },
    ...[["1", "Last hour"], ["24", "Last day"], ["168", "Last week"]].map(([value, text]) => html("option", { value }, text)));
  fill(into, hours, html("div", { class: "track" }, chart, range), moment, live);

  let dragging = false;
  const draw = () => {
    const { at, hours: chosen } = here();
    const { start, end } = span();
    const latest = feed.changes[feed.countAt(at) - 1];
    const time = /^\d+$/.test(at) ? Date.parse(latest?.recorded ?? "") : Date.parse(at);
    const text = !at ? "Now" : Number.isNaN(time) ? `Revision ${at}` : clock(time);
    document.body.classList.toggle("past", Boolean(at));
    if (!dragging) range.value = String(at ? (1000 * ((time || start) - start)) / (end - start) : 1000);
    range.setAttribute("aria-valuetext", text);
    if (moment.textContent !== text) fill(moment, text);
    [hours.value, live.disabled, range.title] = [chosen, !at, feed.remark];
    fill(chart, ...histogram(start, end));
  };
  range.addEventListener("input", () => {
    const { start, end } = span();
    const time = new Date(start + ((end - start) * range.valueAsNumber) / 1000).toISOString();
    const change = feed.changes[Math.max(feed.countAt(time), 1) - 1];
    const at = range.valueAsNumber === 1000 ? "" : change ? momentOf(change) : time;
    dragging = true;
    if (at !== here().at) go({ at }, true);
  });
  range.addEventListener("change", () => (dragging = false));
  range.addEventListener("keydown", (event) => {
    const by = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1 }[event.key];
    if (!by) return;
    event.preventDefault();
    step(by);
  });
  hours.addEventListener("change", () => go({ hours: hours.value }));
  live.addEventListener("click", () => go({ at: "" }));
  feed.addEventListener("change", draw);
  addEventListener("hashchange", draw);
  draw();
}

/**
 * @param {number} start
 * @param {number} end
 * @returns {SVGElement[]}
 */
function histogram(start, end) {
  /** @type {number[]} */
  const counts = new Array(bars).fill(0);
  for (const { recorded } of feed.changes) {
    const bar = Math.min(Math.floor((bars * (Date.parse(recorded) - start)) / (end - start)), bars - 1);
    counts[bar] = (counts[bar] ?? 0) + 1;
  }
  const tallest = Math.log1p(Math.max(...counts, 1));
  return counts.map((count, x) => {
    const height = (20 * Math.log1p(count)) / tallest;
    return svg("rect", { x, y: 20 - height, width: 0.8, height });
  });
}
