// The changes as a table, newest first. Those after the moment that is shown are faint.

import { feed, momentOf, summary, verbOf } from "./changes.js";
import { clock } from "./format.js";
import { Grid } from "./grid.js";

/**
 * @param {HTMLElement} into
 * @param {import("./place.js").Place} place
 * @param {AbortSignal} signal
 * @returns {void}
 */
export function showTimeline(into, place, signal) {
  const grid = new Grid(into, "Changes", signal, { column: -1, sign: -1 });
  grid.columns = [{ name: "Recorded", show: clock }, ...["User", "Verb", "Namespace", "Object", "Changed"].map((name) => ({ name }))];
  const update = () => {
    const past = feed.countAt(place.at);
    grid.rows.clear();
    feed.changes.forEach((change, i) => {
      const { recorded, user, resource, namespace = "", name } = change;
      const key = String(i).padStart(6, "0");
      grid.rows.set(key, {
        key, cells: [recorded, user, verbOf(change), namespace, `${resource}/${name}`, summary(change)], tone: i < past ? undefined : "faint",
        opens: { of: resource, in: namespace, name, tab: "versions", change: momentOf(change) },
      });
    });
    grid.tell(feed.remark);
  };
  feed.addEventListener("change", update, { signal });
  update();
}
