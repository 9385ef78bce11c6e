// The list of kinds, by group.

import { discover } from "./api.js";
import { fill, html } from "./dom.js";
import { closed, go, here, link } from "./place.js";

const search = html("input", { id: "kind", type: "search", placeholder: "Kinds", "aria-label": "Find a kind", autocomplete: "off" });
const list = html("div");

/**
 * @param {HTMLElement} into
 * @param {import("./place.js").Place} place
 * @param {AbortSignal} signal
 * @returns {Promise<void>}
 */
export async function showKinds(into, place, signal) {
  into.hidden = place.view !== "objects";
  if (into.hidden) return;
  if (!into.contains(search)) fill(into, search, list);
  // Users' own groups come before the standard ones, of which they need few.
  const rank = (/** @type {string} */ group) => (!group.includes(".") ? 1 : /\.k8s\.io$|^keelson\.dev$/.test(group) ? 2 : 0);
  const all = (await discover(place, signal)).sort((a, b) => rank(a.group) - rank(b.group));
  const found = () => all.filter((r) => `${r.kind} ${r.id}`.toLowerCase().includes(search.value.toLowerCase()));
  const draw = () => {
    const focused = list.contains(document.activeElement);
    const current = here().resource;
    fill(list, ...[...Map.groupBy(found(), (r) => r.group)].flatMap(([group, resources]) => [
      html("h3", { title: group }, group || "core"),
      ...resources.map((r) => html("a", { href: link({ ...closed, resource: r.id, filter: "" }), "aria-current": r.id === current && "page" }, r.kind)),
    ]));
    if (focused) /** @type {HTMLElement | null} */ (list.querySelector("[aria-current]"))?.focus();
  };
  search.addEventListener("input", draw, { signal });
  search.addEventListener("keydown", (event) => {
    const typed = search.value.toLowerCase();
    const best = found().find((r) => r.plural === typed || r.kind.toLowerCase() === typed) ?? found()[0];
    if (event.key !== "Enter" || !best) return;
    search.value = "";
    go({ ...closed, resource: best.id, filter: "" });
    /** @type {HTMLElement | null} */ (document.querySelector("[role=grid]"))?.focus();
  }, { signal });
  addEventListener("hashchange", draw, { signal });
  draw();
}
