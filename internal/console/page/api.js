// Reading the server, through the console's process.

/** @import { Place } from "./place.js" */

/**
 * @typedef {object} Resource
 * @property {string} id The plural, then a dot and the group if there is one.
 * @property {string} kind
 * @property {string} group
 * @property {string} plural
 * @property {string} base The path of its group and version.
 * @property {boolean} namespaced
 */

/** An answer that is an API status. */
export class Refusal extends Error {
  /** @param {{code: number, message: string}} status */
  constructor({ code, message }) {
    super(message);
    this.code = code;
  }
}

/**
 * Trades the link's token, if there is one, for the session's key. A spent token is no error: the key may be here already.
 * @returns {Promise<void>}
 */
export async function signIn() {
  // With a fixed port, a new link in an old tab changes only the fragment.
  addEventListener("hashchange", () => {
    if (new URLSearchParams(location.hash.slice(1)).has("token")) location.reload();
  });
  const rest = new URLSearchParams(location.hash.slice(1));
  const token = rest.get("token");
  if (!token) return;
  rest.delete("token");
  history.replaceState(null, "", `#${rest}`);
  const answer = await fetch("/session", { method: "POST", headers: { Authorization: `Bearer ${token}` } });
  if (answer.ok) localStorage.setItem("key", await answer.text());
}

/**
 * @param {string} path
 * @param {AbortSignal} signal
 * @param {string} accept
 * @returns {Promise<Response>}
 */
export async function open(path, signal, accept = "application/json") {
  const headers = { Accept: accept, Authorization: `Bearer ${localStorage.getItem("key")}` };
  const answer = await fetch(path, { signal, headers }).catch((error) => {
    throw signal.aborted ? error : new Refusal({ code: 503, message: "keelson console does not answer; is it still running?" });
  });
  if (answer.ok) return answer;
  const text = await answer.text();
  let message = text;
  try {
    message = JSON.parse(text).message ?? text;
  } catch {
    // It is YAML, or no status at all.
  }
  throw new Refusal({ code: answer.status, message });
}

/**
 * @param {string} path
 * @param {AbortSignal} signal
 * @param {string} [accept]
 * @returns {Promise<any>}
 */
export async function get(path, signal, accept) {
  return (await open(path, signal, accept)).json();
}

/**
 * Yields the values of a stream that has one on each line.
 * @param {Response} answer
 * @returns {AsyncGenerator<any>}
 */
export async function* values(answer) {
  const reader = /** @type {ReadableStream<BufferSource>} */ (answer.body).pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", read = await reader.read(); !read.done; read = await reader.read()) {
    const lines = (rest + read.value).split("\n");
    rest = lines.pop() ?? "";
    yield* lines.filter(Boolean).map((line) => JSON.parse(line));
  }
}

/**
 * Repeats some work until the signal ends it, and pauses after a failure that may pass. Any other is thrown.
 * @param {AbortSignal} signal
 * @param {(text: string) => void} tell Gets why the view is not current.
 * @param {() => Promise<void>} work
 * @returns {Promise<void>}
 */
export async function persist(signal, tell, work) {
  while (!signal.aborted) {
    try {
      await work();
    } catch (error) {
      if (signal.aborted || (error instanceof Refusal && error.code < 500 && error.code !== 429)) throw error;
      tell(`Trying again: ${error instanceof Refusal ? error.message : "the connection was lost"}`);
      await pause(1000);
    }
  }
}

/**
 * @param {number} milliseconds
 * @returns {Promise<void>}
 */
export function pause(milliseconds) {
  return new Promise((done) => setTimeout(done, milliseconds));
}

/**
 * The start of every path for a workspace at a moment.
 * @param {{workspace: string, at?: string}} place
 * @returns {string}
 */
export function root({ workspace, at }) {
  return `/server${workspace ? `/clusters/${encodeURIComponent(workspace)}` : ""}${at ? `/at/${encodeURIComponent(at)}` : ""}`;
}

/**
 * @param {{workspace: string, at?: string}} place
 * @param {Resource} resource
 * @param {string} namespace
 * @returns {string}
 */
export function collection(place, resource, namespace) {
  const within = resource.namespaced && namespace ? `/namespaces/${encodeURIComponent(namespace)}` : "";
  return `${root(place)}${resource.base}${within}/${resource.plural}`;
}

/**
 * Returns each resource that can be listed, in its preferred version.
 * @param {Place} place
 * @param {AbortSignal} signal
 * @returns {Promise<Resource[]>}
 */
export async function discover(place, signal) {
  const accept = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
  const lists = await Promise.all(["/api", "/apis"].map((path) => get(root(place) + path, signal, accept)));
  /** @type {Map<string, Resource>} */
  const found = new Map();
  for (const { metadata, versions = [] } of lists.flatMap((list) => list.items)) {
    const group = metadata.name ?? "";
    for (const { version, resources = [] } of versions) {
      for (const { resource: plural, responseKind, scope, verbs } of resources) {
        const id = group ? `${plural}.${group}` : plural;
        const base = group ? `/apis/${group}/${version}` : `/api/${version}`;
        if (verbs.includes("list") && verbs.includes("watch") && !found.has(id)) {
          found.set(id, { id, kind: responseKind.kind, group, plural, base, namespaced: scope === "Namespaced" });
        }
      }
    }
  }
  return [...found.values()];
}

/**
 * @param {Place} place
 * @param {string} id
 * @param {AbortSignal} signal
 * @returns {Promise<Resource>}
 */
export async function resolve(place, id, signal) {
  const resource = (await discover(place, signal)).find((r) => r.id === id);
  if (!resource) throw new Error(`The server ${place.at ? "had" : "has"} no resource ${id}${place.at ? " at that time" : ""}.`);
  return resource;
}
