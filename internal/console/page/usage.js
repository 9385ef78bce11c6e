// What is stored, against the quotas on it.

import { get, root } from "./api.js";
import { fill, html, note } from "./dom.js";
import { bytes, quantity } from "./format.js";
import { link } from "./place.js";

/** @typedef {{objects: number, liveBytes: number, historyBytes: number}} Usage */
/** @typedef {Usage & {workspace?: string, namespace?: string, resource?: string}} Holder */

/**
 * @typedef {object} Quota
 * @property {string} name
 * @property {{workspace?: string, namespace?: string, resource?: string, hard: {bytes?: string, objects?: number}}} spec
 * @property {{used?: Usage, workspace?: string, namespace?: string}} status
 */

/** @typedef {{server?: Usage & {limitBytes: number}, workspaces?: Holder[], resources: Holder[], quotas: Quota[]}} Report */

const mostRows = 50;

/**
 * @param {HTMLElement} into
 * @param {import("./place.js").Place} place
 * @param {AbortSignal} signal
 * @returns {Promise<void>}
 */
export async function showUsage(into, place, signal) {
  /** @type {Report} */
  const { server, workspaces = [], resources, quotas } = await get(`${root({ workspace: place.workspace })}/keelson/v1/usage/storage`, signal);
  const limits = quotas.flatMap(quotaRows);
  if (server) limits.push(["The server", "all live objects", ...gauge(server.liveBytes, server.limitBytes, bytes)]);
  const figures = (/** @type {Usage} */ u) => [u.objects.toLocaleString("en"), bytes(u.liveBytes), bytes(u.historyBytes)];
  const byWorkspace = workspaces.map((w) => [html("a", { href: link({ workspace: w.workspace ?? "" }) }, w.workspace ?? "(root)"), ...figures(w)]);
  const byResource = resources.filter((r) => !place.namespace || r.namespace === place.namespace).map(({ resource = "", namespace = "", ...usage }) =>
    [html("a", { href: link({ view: "objects", resource, namespace }) }, resource), namespace, ...figures(usage)]);
  fill(into, html("div", { class: "bar" }, html("h2", {}, "Usage")), html("div", { class: "body", tabindex: 0 },
    place.at ? note("Usage has no past. This is the present.") : null,
    table("Quotas", ["Name", "Covers", "Used", ""], limits),
    byWorkspace.length > 1 && table("Workspaces", ["Name", "Objects", "Live", "History"], byWorkspace),
    table("Resources", ["Resource", "Namespace", "Objects", "Live", "History"], byResource)));
}

/**
 * @param {Quota} quota
 * @returns {(string | Node)[][]}
 */
function quotaRows({ name, spec, status }) {
  const { objects = 0, liveBytes = 0, historyBytes = 0 } = status.used ?? {};
  const [workspace, namespace] = [status.workspace ?? spec.workspace, status.namespace ?? spec.namespace];
  const covers = [workspace && `workspace ${workspace}`, namespace && `namespace ${namespace}`, spec.resource].filter(Boolean).join(", ") || "all";
  const { bytes: room, objects: count } = spec.hard;
  // History gives way to live objects, so only those can fill a quota.
  return [
    ...(room === undefined ? [] : [[name, `${covers} (and ${bytes(historyBytes)} of history)`, ...gauge(liveBytes, quantity(room), bytes)]]),
    ...(count === undefined ? [] : [[name, covers, ...gauge(objects, count, (n) => `${n.toLocaleString("en")} objects`)]]),
  ];
}

/**
 * @param {number} used
 * @param {number} limit
 * @param {(amount: number) => string} show
 * @returns {(string | Node)[]}
 */
function gauge(used, limit, show) {
  const meter = html("meter", { value: used, max: limit, low: 0.75 * limit, high: 0.9 * limit, optimum: 0, "aria-label": "The part that is used" });
  return [meter, `${show(used)} of ${show(limit)}`];
}

/**
 * @param {string} caption
 * @param {string[]} headings
 * @param {(string | Node)[][]} rows
 * @returns {HTMLElement}
 */
function table(caption, headings, rows) {
  return html("table", {},
    html("caption", {}, rows.length > mostRows ? `${caption}: the largest ${mostRows} of ${rows.length}` : caption),
    html("tr", {}, ...headings.map((heading) => html("th", {}, heading))),
    ...rows.slice(0, mostRows).map((cells) => html("tr", {}, ...cells.map((cell) => html("td", {}, cell)))));
}
