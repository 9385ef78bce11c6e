// Times, sizes and quantities, as people read them.

/**
 * @param {number} milliseconds
 * @returns {string}
 */
export function age(milliseconds) {
  const seconds = Math.max(Math.floor(milliseconds / 1000), 0);
  if (seconds < 120) return `${seconds}s`;
  if (seconds < 2 * 3600) return `${Math.floor(seconds / 60)}m`;
  if (seconds < 2 * 86400) return `${Math.floor(seconds / 3600)}h`;
  return `${Math.floor(seconds / 86400)}d`;
}

/**
 * The local time, in a form that sorts.
 * @param {string | number} time
 * @returns {string}
 */
export function clock(time) {
  const date = new Date(time);
  return new Date(date.getTime() - date.getTimezoneOffset() * 60000).toISOString().slice(0, 19).replace("T", " ");
}

/**
 * @param {number} count
 * @returns {string}
 */
export function bytes(count) {
  const power = Math.min(Math.floor(Math.log2(Math.max(count, 1)) / 10), 4);
  const scaled = count / 1024 ** power;
  return `${scaled.toFixed(power > 0 && scaled < 10 ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/**
 * Reads a Kubernetes quantity, such as 10Mi.
 * @param {string} text
 * @returns {number}
 */
export function quantity(text) {
  const [, number = text, letter = "", binary] = /^([\d.]+)([mkKMGTPE])(i)?$/.exec(text) ?? [];
  if (letter === "m") return Number(number) / 1000;
  return Number(number) * (binary ? 1024 : 1000) ** (letter ? "KMGTPE".indexOf(letter.toUpperCase()) + 1 : 0);
}

/**
 * Reads a Go duration, such as 1m3.5s, as milliseconds.
 * @param {string} text
 * @returns {number}
 */
export function duration(text) {
  /** @type {Record<string, number>} */
  const units = { h: 3600000, m: 60000, s: 1000, ms: 1 };
  let total = 0;
  for (const [, number, unit = ""] of text.matchAll(/([\d.]+)([^\d.]+)/g)) total += Number(number) * (units[unit] ?? 0);
  return total;
}
