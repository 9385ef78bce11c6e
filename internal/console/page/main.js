// Puts the page together: each part follows the keys of the address that it depends on.

import { get, root, signIn } from "./api.js";
import { feed } from "./changes.js";
import { showDetail } from "./detail.js";
import { byId, fill, html, messageOf, problem } from "./dom.js";
import { showKinds } from "./kinds.js";
import { showNodes } from "./nodes.js";
import { showObjects } from "./objects.js";
import { closed, follow, go, here, link } from "./place.js";
import { showSlider, step } from "./slider.js";
import { showTimeline } from "./timeline.js";
import { showUsage } from "./usage.js";

/** @type {Record<string, {title: string, show: (into: HTMLElement, place: import("./place.js").Place, signal: AbortSignal) => unknown}>} */
const views = {
  objects: { title: "Objects", show: showObjects },
  timeline: { title: "Timeline", show: showTimeline },
  nodes: { title: "Nodes", show: showNodes },
  usage: { title: "Usage", show: showUsage },
};

/** @returns {void} */
function showHeader() {
  const links = Object.entries(views).map(([view, { title }]) => ({ view, anchor: html("a", {}, title) }));
  fill(byId("views"), ...links.map(({ anchor }) => anchor));
  const fields = /** @type {const} */ (["workspace", "namespace"]).map((key) => ({ key, input: /** @type {HTMLInputElement} */ (byId(key)) }));
  for (const { key, input } of fields) input.addEventListener("change", () => go({ ...closed, namespace: "", [key]: input.value.trim() }));
  const draw = () => {
    const place = here();
    for (const { view, anchor } of links) [anchor.href, anchor.ariaCurrent] = [link({ view, filter: "" }), view === place.view ? "page" : null];
    for (const { key, input } of fields) if (document.activeElement !== input) input.value = place[key];
    document.title = [place.name, place.view === "objects" ? place.resource : place.view, "Keelson"].filter(Boolean).join(" · ");
  };
  addEventListener("hashchange", draw);
  draw();
}

/**
 * Offers names for a field. Whoever may not list them can still type one.
 * @param {string} id
 * @param {string} path
 * @param {AbortSignal} signal
 * @returns {Promise<void>}
 */
async function suggest(id, path, signal) {
  fill(byId(id));
  /** @type {{items: {metadata: {name: string}}[]}} */
  const { items } = await get(`${path}?limit=1000`, signal, "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1");
  fill(byId(id), ...items.map(({ metadata }) => html("option", { value: metadata.name })));
}

/** @returns {void} */
function setUpTheme() {
  const page = document.documentElement;
  page.style.colorScheme = localStorage.getItem("theme") ?? "";
  byId("theme").addEventListener("click", () => {
    const dark = page.style.colorScheme ? page.style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    localStorage.setItem("theme", (page.style.colorScheme = dark ? "light" : "dark"));
  });
}

/** @returns {void} */
function setUpKeys() {
  const focus = (/** @type {string} */ selector) => /** @type {HTMLElement | null} */ (document.querySelector(selector))?.focus();
  /** @type {Record<string, () => void>} */
  const keys = { "/": () => focus("#filter"), ":": () => focus("#kind"), "[": () => step(-1), "]": () => step(1), "\\": () => go({ at: "" }) };
  addEventListener("keydown", (event) => {
    const typing = event.target instanceof HTMLInputElement && event.target.type !== "range";
    if (event.key === "Escape") {
      if (!typing && here().name) go(closed);
      focus("[role=grid]");
    } else if (!typing && !event.metaKey && event.ctrlKey === event.altKey && Object.hasOwn(keys, event.key)) {
      event.preventDefault();
      keys[event.key]?.();
    }
  });
}

await signIn();
setUpTheme();
setUpKeys();
showHeader();
showSlider(byId("time"));
const [main, detail] = [byId("view"), byId("detail")];
// The view says what is wrong, so these need not.
const quietly = () => {};
follow([], (_, signal) => suggest("workspaces", "/server/apis/keelson.dev/v1/workspaces", signal), quietly);
follow(["workspace", "at"], (place, signal) => suggest("namespaces", `${root(place)}/api/v1/namespaces`, signal), quietly);
follow(["view", "workspace", "at"], (place, signal) => showKinds(byId("kinds"), place, signal), quietly);
follow(["workspace", "namespace", "hours"], (place, signal) => feed.follow(place, signal), (error) => feed.tell(messageOf(error)));
follow(["view", "workspace", "namespace", "resource", "at"], async (place, signal) => {
  await (views[place.view]?.show ?? showObjects)(main, place, signal);
}, (error) => fill(main, problem(error)));
follow(["workspace", "at", "of", "in", "name", "tab", "change"], (place, signal) => showDetail(detail, place, signal), (error) => fill(detail, problem(error)));
