// The nodes, with how old the word from each is.

import { get, pause, persist, root } from "./api.js";
import { age, bytes, duration } from "./format.js";
import { Grid } from "./grid.js";

/**
 * @typedef {object} Report
 * @property {{name: string}} metadata
 * @property {string} [mode]
 * @property {string} [age]
 * @property {{replica: string}} [tunnel]
 * @property {{nanocores: number, memoryBytes: number}} [usage]
 */

/** A report is overdue after this many milliseconds. */
const overdue = 60000;

/**
 * @param {HTMLElement} into
 * @param {import("./place.js").Place} place
 * @param {AbortSignal} signal
 * @returns {Promise<void>}
 */
export async function showNodes(into, place, signal) {
  const grid = new Grid(into, "Nodes", signal);
  const orNone = (/** @type {(n: number) => string} */ show) => (/** @type {number | ""} */ cell) => (cell === "" ? "-" : show(cell));
  grid.columns = [
    { name: "Name" }, { name: "Mode" }, { name: "Report age", show: orNone((negated) => age(Date.now() + negated)) }, { name: "Tunnel" },
    { name: "CPU", show: orNone((nanocores) => `${Math.round(nanocores / 1e6)}m`) }, { name: "Memory", show: orNone(bytes) },
  ];
  await persist(signal, (text) => grid.tell(text), async () => {
    /** @type {{items: Report[] | null}} */
    const { items } = await get(`${root({ workspace: place.workspace })}/api/v1/nodes/-/report`, signal);
    grid.rows.clear();
    for (const { metadata: { name }, mode, age: since, tunnel, usage } of items ?? []) {
      grid.rows.set(name, {
        key: name, opens: { of: "nodes", in: "", name }, tone: mode && (!since || duration(since) > overdue) ? "bad" : undefined,
        cells: [name, mode ?? "-", since ? duration(since) - Date.now() : "", tunnel?.replica ?? "-", usage?.nanocores ?? "", usage?.memoryBytes ?? ""],
      });
    }
    grid.tell(place.at ? "as they are now, since reports have no past" : "live");
    await pause(3000);
  });
}
