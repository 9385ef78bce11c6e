// Where the user is. All of it is in the address, so every view has a link and Back works.

const usual = {
  view: "objects", workspace: "", namespace: "", resource: "namespaces", filter: "",
  // The moment that is shown, if it is not the present, and how many hours the timeline covers.
  at: "", hours: "1",
  // The object that is open, its tab, and the change that is unfolded there.
  of: "", in: "", name: "", tab: "yaml", change: "",
};

/** @typedef {typeof usual} Place */

/** @returns {Place} */
export function here() {
  return { ...usual, ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))) };
}

/**
 * @param {Partial<Place>} changes
 * @returns {string}
 */
export function link(changes) {
  const place = { ...here(), ...changes };
  const keys = /** @type {(keyof Place)[]} */ (Object.keys(usual));
  return "#" + new URLSearchParams(keys.filter((key) => place[key] !== usual[key]).map((key) => [key, place[key]]));
}

/**
 * @param {Partial<Place>} changes
 * @param {boolean} inPlace Leaves no step for Back, as befits typing and dragging.
 * @returns {void}
 */
export function go(changes, inPlace = false) {
  history[inPlace ? "replaceState" : "pushState"](null, "", link(changes));
  dispatchEvent(new HashChangeEvent("hashchange"));
}

/** What closes the open object. */
export const closed = { of: "", in: "", name: "", change: "" };

/**
 * Keeps a part of the page in step with the address. The part starts again when one of the keys changes, and its signal
 * ends the run before. A hidden tab runs nothing, because a browser gives all tabs of one origin six connections.
 * @param {(keyof Place)[]} keys
 * @param {(place: Place, signal: AbortSignal) => void | Promise<void>} run
 * @param {(error: unknown) => void} failed
 * @returns {void}
 */
export function follow(keys, run, failed) {
  let last = "";
  let running = new AbortController();
  const check = async () => {
    const place = here();
    const now = JSON.stringify([document.hidden, keys.map((key) => place[key])]);
    if (now === last) return;
    running.abort();
    [last, running] = [now, new AbortController()];
    const { signal } = running;
    try {
      if (!document.hidden) await run(place, signal);
    } catch (error) {
      if (!signal.aborted) failed(error);
    }
  };
  addEventListener("hashchange", check);
  document.addEventListener("visibilitychange", check);
  void check();
}
