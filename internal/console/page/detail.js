// The open object: its YAML, its versions, or its references.

import { collection, get, open, resolve, root } from "./api.js";
import { feed, momentOf, summary, verbOf } from "./changes.js";
import { fill, html, note, problem } from "./dom.js";
import { clock } from "./format.js";
import { drawGraph } from "./graph.js";
import { closed, go, link } from "./place.js";

/** @import { Change } from "./changes.js" */
/** @import { Place } from "./place.js" */

/** @type {Record<string, {title: string, make: (place: Place, signal: AbortSignal) => Promise<Node[]>}>} */
const tabs = {
  yaml: { title: "YAML", make: yaml },
  versions: { title: "Versions", make: versions },
  references: { title: "References", make: drawGraph },
};

/**
 * @param {HTMLElement} into
 * @param {Place} place
 * @param {AbortSignal} signal
 * @returns {Promise<void>}
 */
export async function showDetail(into, place, signal) {
  into.hidden = !place.name;
  if (!place.name) return;
  const body = html("div", { class: "body", tabindex: 0 });
  const close = html("button", { type: "button", "aria-label": "Close" }, "×");
  close.addEventListener("click", () => go(closed));
  const links = Object.entries(tabs).map(([tab, { title }]) => html("a", { href: link({ tab }), "aria-current": tab === place.tab && "page" }, title));
  const title = html("h2", {}, html("small", {}, [place.of, place.in].filter(Boolean).join(" in ")), place.name);

  const update = async () => {
    const parts = await (tabs[place.tab]?.make ?? yaml)(place, signal).catch((error) => [problem(error)]);
    if (!signal.aborted) fill(body, ...parts);
  };
  await update();
  if (signal.aborted) return;
  const hadFocus = into.contains(document.activeElement);
  fill(into, html("div", { class: "bar" }, title, close), html("nav", { "aria-label": "Tabs" }, ...links), body);
  if (hadFocus) links.find((a) => a.ariaCurrent)?.focus();
  body.querySelector("details[open]")?.scrollIntoView({ block: "nearest" });

  const latest = () => feed.changes.findLast((c) => c.resource === place.of && c.name === place.name && (c.namespace ?? "") === place.in)?.recorded;
  let seen = latest();
  feed.addEventListener("change", () => {
    if (!place.at && seen !== (seen = latest())) void update();
  }, { signal });
}

/**
 * @param {Place} place
 * @param {AbortSignal} signal
 * @returns {Promise<Node[]>}
 */
async function yaml(place, signal) {
  const path = `${collection(place, await resolve(place, place.of, signal), place.in)}/${encodeURIComponent(place.name)}`;
  await open(path, signal); // Its refusal is in JSON, and so has a message that can be shown.
  // As in kubectl, managedFields are left out.
  const text = (await (await open(path, signal, "application/yaml")).text()).replace(/^ {2}managedFields:\n( {2}[- ].*\n)*/m, "");
  const listing = html("pre", {}, ...text.split(/^([ -]*[\w./"-]+:)(?= |$)/m).map((part, i) => (i % 2 ? html("b", {}, part) : part)).slice(0, 20000));
  if (text.split("\n", 5001).length > 5000) fill(listing, text);
  return [place.of === "secrets" ? html("details", {}, html("summary", {}, "Show this Secret with its values"), listing) : listing];
}

/**
 * @param {Place} place
 * @param {AbortSignal} signal
 * @returns {Promise<Node[]>}
 */
async function versions(place, signal) {
  const most = 500;
  const query = new URLSearchParams({ resource: place.of, namespace: place.in, name: place.name, limit: "5000" });
  /** @type {Change[]} */
  let changes = [];
  let cut = false;
  for (let more = true; more; ) {
    const page = await get(`${root({ workspace: place.workspace })}/keelson/v1/history?${query}`, signal);
    changes = changes.concat(page.items);
    cut ||= Boolean(page.horizon) || changes.length > most;
    [changes, more] = [changes.slice(-most), Boolean(page.metadata.continue)];
    query.set("continue", page.metadata.continue);
  }
  const unfolded = place.change || (changes.length > 0 && momentOf(/** @type {Change} */ (changes.at(-1))));
  const list = changes.reverse().map((change) => version(place, change, momentOf(change) === unfolded, signal));
  return [...list, ...(cut || list.length === 0 ? [note(list.length > 0 ? "Earlier versions are not shown." : "No change to it is kept.")] : [])];
}

/**
 * @param {Place} place
 * @param {Change} change
 * @param {boolean} unfolded
 * @param {AbortSignal} signal
 * @returns {HTMLElement}
 */
function version(place, change, unfolded, signal) {
  const backdated = Date.parse(change.valid) < Date.parse(change.recorded) && ` (valid from ${clock(change.valid)})`;
  const diff = html("div");
  const entry = html("details", { class: "version", open: unfolded },
    html("summary", {}, html("time", {}, clock(change.recorded)), " ", html("b", {}, change.user || "the server"), ` ${verbOf(change)}`, backdated,
      html("span", {}, summary(change))),
    diff, html("a", { href: link({ at: momentOf(change), change: momentOf(change) }) }, "Show everything as it was then"));
  entry.addEventListener("toggle", async () => {
    if (!entry.open || change.purged || change.type === "Earliest") return;
    const { resource, namespace = "", name, revision = "", recorded } = change;
    const query = new URLSearchParams({ workspace: place.workspace, resource, namespace, name, revision, recorded });
    fill(diff, await get(`/diff?${query}`, signal).then(colour, problem));
  });
  return entry;
}

/**
 * @param {string} diff A unified one.
 * @returns {HTMLElement}
 */
function colour(diff) {
  const listing = html("pre", { class: "diff" });
  for (const line of diff.trimEnd().split("\n").slice(2)) {
    listing.append(html(line[0] === "+" ? "ins" : line[0] === "-" ? "del" : "span", { class: line[0] === "@" && "faint" }, line));
  }
  return listing;
}
