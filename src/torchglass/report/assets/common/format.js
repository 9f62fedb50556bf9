// Spells places, figures and values.

import { data } from "./store.js";

export const titleOf = (path) => (Object.hasOwn(data.titles ?? {}, path) ? data.titles[path] : null);

export const fileName = (path) => titleOf(path) ?? path.split(/[/\\]/).at(-1);

export const placeName = (place) => `${fileName(place.file)}${titleOf(place.file) ? ", line " : ":"}${place.line}`;

export const placeKey = (place) => `${place.file}:${place.line}`;

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export const percent = (share) => `${(100 * share).toFixed(share < 0.1 ? 1 : 0)}%`;

export function duration(seconds) {
  if (typeof seconds !== "number") return "";
  if (seconds === 0) return "0";
  if (seconds >= 0.9995) return `${seconds.toFixed(seconds >= 100 ? 0 : 1)} s`;
  if (seconds < 0.0001) return `${(seconds * 1e6).toFixed(0)} us`;
  return `${(seconds * 1000).toFixed(seconds < 0.01 ? 1 : 0)} ms`;
}

/** Spells a JSON value as Python does. */
export function inPython(value) {
  if (value === null || typeof value === "boolean") return { null: "None", true: "True", false: "False" }[value];
  if (Array.isArray(value)) return `[${value.map(inPython).join(", ")}]`;
  if (typeof value !== "object") return JSON.stringify(value);
  const items = Object.entries(value).map((pair) => pair.map(inPython).join(": "));
  return `{${items.join(", ")}}`;
}
