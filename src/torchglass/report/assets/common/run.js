// Holds the run as the views see it: its processes, and each one's functions, variants and files.

import { fileName, titleOf } from "./format.js";
import { href } from "./router.js";
import { data, memo, unpack } from "./store.js";

export const isSeveral = data.processes.length > 1;

export const processChoices = data.processes.map(({ name }, number) => ({ value: number, label: name }));

export const listingChoices = (listings) => listings.map(({ key, title }) => ({ value: key, label: title }));

class Process {
  constructor(number, model) {
    Object.assign(this, data.processes[number], model, { number });
    this.byId = new Map(this.variants.map((variant) => [variant.id, variant]));
    for (const variant of this.variants) {
      variant.process = this;
      variant.operations ||= listingOf(variant, "captured")?.operations ?? 0; // An export has no metrics.
    }
    for (const finding of data.findings) if (finding.file) this.quote(finding.file, finding.line, finding.code);
    for (const { file, line, code } of data.run_time?.lines ?? []) this.quote(file, line, code);
    if (data.tuned?.place) this.quote(data.tuned.place.file, data.tuned.place.line, data.tuned.place.code);
    for (const { place, wrapper } of this.functions) {
      for (const start of [place, wrapper]) if (start?.line) this.quote(start.file, start.line, start.code);
    }
    for (const { place } of this.variants.flatMap((variant) => [...variant.reasons, ...variant.breaks])) {
      if (place) this.quote(place.file, place.line, place.code);
    }
  }

  /** Makes sure that a line can be shown, though the record has no more of its file. */
  quote(path, line, code) {
    const known = { quotes: {}, shades: {}, variants: {}, callees: {} };
    if (!this.file(path)) this.files.push({ path, origin: "quotes", text: null, ...known });
    this.file(path).quotes[line] ||= code ?? "";
  }

  file(path) {
    return this.files.find((file) => file.path === path);
  }

  /** Says whether the report has the text of a line. */
  shows({ file: path, line }) {
    const file = this.file(path);
    return Boolean(file && (file.text != null || file.quotes[line]));
  }

  /** Returns the only file whose path ends so or that has this title, as a sentence names it. */
  fileEndingIn(tail) {
    const endsSo = ({ path }) => titleOf(path) === tail || `/${path.replaceAll("\\", "/")}`.endsWith(`/${tail}`);
    const alike = this.files.filter(endsSo);
    return alike.length === 1 ? alike[0] : null;
  }

  /** Returns the variant with that id, or else the model's: one that trains, then the program's own, then the largest. */
  variant(id) {
    const merits = (each) => [
      Boolean(listingOf(each, "backward")),
      each.operations > 0 && !each.is_pytorchs,
      each.operations,
      each.listings.length,
    ];
    const lead = (one, other) =>
      merits(one)
        .map((merit, at) => merit - merits(other)[at])
        .find(Boolean);
    return (
      this.byId.get(id) ?? this.variants.reduce((best, each) => (lead(each, best) > 0 ? each : best), this.variants[0])
    );
  }

  /** Returns this process's variant of the same code as another's, if it has one. */
  twinOf(variant) {
    const alike = this.variants.filter((each) => each.function === variant.function && each.piece === variant.piece);
    return alike.find((each) => each.label === variant.label) ?? alike.at(-1);
  }

  link(view, parameters = {}) {
    return href(view, { process: isSeveral ? this.number : null, ...parameters });
  }

  linkToLine({ file, line }) {
    return this.link("source", { file, line });
  }

  get variantChoices() {
    return this.variants.map((each) => ({ value: each.id, label: variantName(each), group: each.function }));
  }

  get fileChoices() {
    const group = (file) => (file.library ? "Libraries" : "Your files");
    return this.files.map((file) => ({ value: file.path, label: fileName(file.path), group: group(file) }));
  }
}

// Equal ranks share one text, so each parses it for itself.
const load = memo(async (number) => new Process(number, JSON.parse(await unpack(data.processes[number].model))));

/** Returns the process with that number, or else the first that compiled anything. */
export function processAt(number) {
  const busy = data.processes.findIndex((process) => process.frames);
  return load(data.processes[number] ? Number(number) : Math.max(busy, 0));
}

/** Returns the number of a process that a finding is about. */
export function processOf(finding) {
  const [name] = finding.variants[0] ?? [];
  const isIt = (process) => (name ? process.name === name : finding.ranks?.includes(process.rank));
  return Math.max(0, data.processes.findIndex(isIt));
}

export const variantName = ({ label, function: name, piece }) =>
  label ? `${label}  ${name}, ${piece.toLowerCase()}` : name;

export const linkTo = (variant, view, parameters) => variant.process.link(view, { variant: variant.id, ...parameters });

export const listingOf = (variant, key) => variant.listings.find((listing) => listing.key === key);
