// The changes of the last hours, which the slider and the timeline share.

import { get, pause, persist, root } from "./api.js";

/** @import { Place } from "./place.js" */

/**
 * @typedef {object} Change
 * @property {string} [revision]
 * @property {string} recorded
 * @property {string} valid
 * @property {string} user
 * @property {string} verb
 * @property {string} [subresource]
 * @property {string} type
 * @property {string} resource
 * @property {string} [namespace]
 * @property {string} name
 * @property {string[]} [fields]
 * @property {boolean} [purged]
 */

/** The most changes that are kept. Earlier ones make room. */
const most = 50000;

/** It sends "change" whenever one of its fields is new. */
class Feed extends EventTarget {
  /** @type {Change[]} Oldest first. */ changes = [];
  /** What the changes lack, if anything. */ remark = "";

  /**
   * @param {Place} place
   * @param {AbortSignal} signal
   * @returns {Promise<void>}
   */
  async follow(place, signal) {
    this.changes = [];
    this.tell("Loading…");
    const query = new URLSearchParams({ recent: `${place.hours}h`, namespace: place.namespace, follow: "true", limit: "5000" });
    /** @type {Set<string>} */
    const lacks = new Set();
    await persist(signal, (text) => this.tell(text), async () => {
      const page = await get(`${root({ workspace: place.workspace })}/keelson/v1/history?${query}`, signal);
      query.set("continue", page.metadata.continue);
      if (page.restricted) lacks.add("only what you may see");
      if (this.changes.length + page.items.length > most) lacks.add("only the latest");
      this.changes = this.changes.concat(page.items).slice(-most);
      this.tell([...lacks, ...(page.more ? ["Loading…"] : [])].join(" · "));
      if (!page.more) await pause(250);
    });
  }

  /**
   * @param {string} remark
   * @returns {void}
   */
  tell(remark) {
    this.remark = remark;
    this.dispatchEvent(new Event("change"));
  }

  /**
   * Counts the changes up to a moment.
   * @param {string} at A revision, a time, or "" for the present.
   * @returns {number}
   */
  countAt(at) {
    if (!at) return this.changes.length;
    const byRevision = /^\d+$/.test(at);
    const limit = byRevision ? Number(at) : Date.parse(at);
    return 1 + this.changes.findLastIndex((c) => (byRevision ? Number(c.revision ?? Infinity) : Date.parse(c.recorded)) <= limit);
  }
}

export const feed = new Feed();

/**
 * The moment just after a change.
 * @param {Change} change
 * @returns {string}
 */
export function momentOf(change) {
  return change.revision ?? change.recorded;
}

/**
 * @param {Change} change
 * @returns {string}
 */
export function verbOf(change) {
  return change.subresource ? `${change.verb} ${change.subresource}` : change.verb;
}

/**
 * @param {Change} change
 * @returns {string}
 */
export function summary(change) {
  if (change.purged) return "(purged)";
  return change.type === "Updated" ? (change.fields ?? []).join(", ") : `(${change.type.toLowerCase()})`;
}
