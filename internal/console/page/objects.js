// One kind as a table, with the columns that kubectl prints. In the present a watch keeps it current.

import { Refusal, collection, get, open, persist, resolve, values } from "./api.js";
import { age } from "./format.js";
import { Grid } from "./grid.js";

/** @import { Resource } from "./api.js" */
/** @import { Place } from "./place.js" */

/**
 * @typedef {object} Table
 * @property {{resourceVersion: string, continue?: string}} metadata
 * @property {{name: string, priority: number}[]} columnDefinitions
 * @property {{cells: any[], object: {metadata: Record<string, string>}}[] | null} rows
 */

const asTable = "application/json;as=Table;g=meta.k8s.io;v=v1";

/**
 * @param {HTMLElement} into
 * @param {Place} place
 * @param {AbortSignal} signal
 * @returns {Promise<void>}
 */
export async function showObjects(into, place, signal) {
  const resource = await resolve(place, place.resource, signal);
  const source = new Source(resource, place, signal);
  // The old table stays until the new one has its first page, so that dragging the slider does not flicker.
  const first = await source.page("");
  const grid = new Grid(into, resource.kind, signal);
  await source.load(grid, first);
  if (!place.at) await persist(signal, (text) => grid.tell(text), () => source.watch(grid));
}

class Source {
  /** The revision that the grid shows, or "" if it has to be listed again. */
  #revision = "";
  /** @type {number[]} Which of the server's columns are shown, with -1 for the age. */
  #picked = [];

  /**
   * @param {Resource} resource
   * @param {Place} place
   * @param {AbortSignal} signal
   */
  constructor(resource, place, signal) {
    this.resource = resource;
    this.place = place;
    this.signal = signal;
    this.path = collection(place, resource, place.namespace);
    this.acrossNamespaces = resource.namespaced && !place.namespace;
  }

  /**
   * @param {string} token
   * @returns {Promise<Table>}
   */
  page(token) {
    return get(`${this.path}?limit=${token ? 5000 : 500}&continue=${encodeURIComponent(token)}`, this.signal, asTable);
  }

  /**
   * @param {Grid} grid
   * @param {Table} table The first page.
   * @returns {Promise<void>}
   */
  async load(grid, table) {
    // The server's ages would stand still, so those of the present are counted here.
    const columns = table.columnDefinitions.map((c, i) => ({ ...c, i, ages: c.name === "Age" && !this.place.at })).filter((c) => !c.priority);
    this.#picked = columns.map((c) => (c.ages ? -1 : c.i));
    const since = (/** @type {number} */ negated) => age(Date.now() + negated);
    grid.columns = [...(this.acrossNamespaces ? [{ name: "Namespace" }] : []), ...columns.map((c) => ({ name: c.name, show: c.ages ? since : undefined }))];
    grid.rows.clear();
    for (this.#take(grid, table); table.metadata.continue; this.#take(grid, table)) table = await this.page(table.metadata.continue);
    this.#revision = table.metadata.resourceVersion;
    grid.tell();
  }

  /**
   * Follows one watch to its end.
   * @param {Grid} grid
   * @returns {Promise<void>}
   */
  async watch(grid) {
    try {
      if (!this.#revision) await this.load(grid, await this.page(""));
      const answer = await open(`${this.path}?watch=1&resourceVersion=${this.#revision}`, this.signal, asTable);
      grid.tell("live");
      for await (const { type, object } of values(answer)) {
        if (type === "ERROR") throw new Refusal(object);
        this.#take(grid, object, type === "DELETED");
        this.#revision = object.rows[0].object.metadata.resourceVersion;
      }
    } catch (error) {
      if (!(error instanceof Refusal && error.code === 410)) throw error;
      this.#revision = "";
    }
  }

  /**
   * @param {Grid} grid
   * @param {Table} table
   * @param {boolean} deleted
   * @returns {void}
   */
  #take(grid, table, deleted = false) {
    for (const { cells, object } of table.rows ?? []) {
      const { name = "", namespace = "", creationTimestamp = "", deletionTimestamp } = object.metadata;
      const key = `${namespace} ${name}`;
      const shown = this.#picked.map((i) => (i < 0 ? -Date.parse(creationTimestamp) : (cells[i] ?? "")));
      if (deleted) {
        grid.rows.delete(key);
      } else {
        const opens = { of: this.resource.id, in: namespace, name };
        grid.rows.set(key, { key, opens, cells: this.acrossNamespaces ? [namespace, ...shown] : shown, tone: deletionTimestamp && "faint" });
      }
    }
    grid.changed();
  }
}
