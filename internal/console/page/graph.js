// The references around an object, drawn from the top down: owners and referrers above, what they need below.

import { get } from "./api.js";
import { html, note, svg } from "./dom.js";
import { link } from "./place.js";

/**
 * @typedef {object} Vertex
 * @property {string} id
 * @property {string} [group]
 * @property {string} [resource]
 * @property {string} [kind]
 * @property {string} [namespace]
 * @property {string} name
 * @property {string} state
 * @property {string} [reason]
 * @property {boolean} [broken]
 * @property {{type: string, message?: string, reason?: string, failing?: boolean}[]} [conditions]
 * @property {{reason: string, message: string}[]} [warnings]
 */

/** @typedef {{from: string, to: string, relation: string, fields?: string[]}} Edge */
/** @typedef {{root: string, nodes: Vertex[], edges: Edge[] | null, notes?: string[]}} Graph */

const box = { width: 164, height: 42, across: 176, down: 84 };

/**
 * @param {import("./place.js").Place} place
 * @param {AbortSignal} signal
 * @returns {Promise<Node[]>}
 */
export async function drawGraph(place, signal) {
  const query = new URLSearchParams({ workspace: place.workspace, at: place.at, resource: place.of, namespace: place.in, name: place.name });
  /** @type {Graph} */
  const graph = await get(`/graph?${query}`, signal);
  const edges = graph.edges ?? [];
  const layers = arrange(graph.nodes, edges);
  const width = Math.max(...layers.map((layer) => layer.length)) * box.across;
  const spots = new Map(layers.flatMap((layer, row) =>
    layer.map((vertex, i) => [vertex.id, { vertex, x: (width + (2 * i + 1 - layer.length) * box.across) / 2, y: row * box.down + 2 }])));

  const lines = edges.map((edge) => {
    const [from, to] = [spots.get(edge.from), spots.get(edge.to)];
    if (!from || !to) return null;
    const [top, middle] = [from.y + box.height, (from.y + box.height + to.y) / 2];
    const d = `M${from.x} ${top}C${from.x} ${middle} ${to.x} ${middle} ${to.x} ${to.y}m-4 -6l4 6l4 -6`;
    const bad = to.vertex.broken && to.vertex.state === "dangling" ? " bad" : "";
    return svg("path", { d, class: edge.relation + bad }, svg("title", {}, edge.fields?.join(", ") ?? edge.relation));
  });
  const boxes = [...spots.values()].map(({ vertex, x, y }) => drawVertex(vertex, x - box.width / 2, y, vertex.id === graph.root));
  const drawing = svg("svg", { class: "graph", width, height: (layers.length - 1) * box.down + box.height + 4 }, ...lines, ...boxes);
  const troubles = graph.nodes.flatMap((vertex) =>
    trouble(vertex).map((text) => html("p", { class: vertex.broken ? "problem" : "note" }, html("b", {}, `${label(vertex)} ${vertex.name}`), `: ${text}`)));
  return [html("div", { class: "drawing" }, drawing), ...troubles, ...["A solid line is ownership, a dashed one a reference.", ...(graph.notes ?? [])].map(note)];
}

/**
 * Puts each object one layer below the lowest that points at it. A cycle ends where the count of passes does.
 * @param {Vertex[]} vertices
 * @param {Edge[]} edges
 * @returns {Vertex[][]}
 */
function arrange(vertices, edges) {
  const depth = new Map(vertices.map((vertex) => [vertex.id, 0]));
  for (let pass = 0; pass < vertices.length; pass++) {
    for (const { from, to } of edges) depth.set(to, Math.max(depth.get(to) ?? 0, (depth.get(from) ?? 0) + 1));
  }
  return [...new Set(depth.values())].sort((a, b) => a - b).map((level) => vertices.filter((vertex) => depth.get(vertex.id) === level));
}

/**
 * @param {Vertex} vertex
 * @returns {string}
 */
function label(vertex) {
  return vertex.kind ?? vertex.resource ?? "";
}

/**
 * @param {Vertex} vertex
 * @returns {string[]}
 */
function trouble(vertex) {
  const failing = (vertex.conditions ?? []).filter((c) => c.failing).map((c) => [c.type, c.message ?? c.reason].filter(Boolean).join(": "));
  return [...(vertex.state === "present" ? [] : [vertex.reason ?? vertex.state]), ...failing, ...(vertex.warnings ?? []).map((w) => w.message)];
}

/**
 * @param {Vertex} vertex
 * @param {number} x
 * @param {number} y
 * @param {boolean} isRoot
 * @returns {SVGElement}
 */
function drawVertex(vertex, x, y, isRoot) {
  const short = (/** @type {string} */ text) => (text.length > 21 ? `${text.slice(0, 20)}…` : text);
  const state = { present: vertex.broken ? " · failing" : "", dangling: " · missing" }[vertex.state] ?? ` · ${vertex.state}`;
  const of = [vertex.resource, vertex.group].filter(Boolean).join(".");
  return svg("a", {
    href: link({ of, in: vertex.namespace ?? "", name: vertex.name, change: "" }), transform: `translate(${x} ${y})`,
    class: [vertex.state, vertex.broken && "bad", isRoot && "root"].filter(Boolean).join(" "),
  },
  svg("title", {}, `${label(vertex)} ${vertex.name}`), svg("rect", { width: box.width, height: box.height, rx: 6 }),
  svg("text", { x: 8, y: 16, class: "kind" }, label(vertex) + state), svg("text", { x: 8, y: 33 }, short(vertex.name)));
}
