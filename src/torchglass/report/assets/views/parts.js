// Builds the pieces that several views share.

import { h, select } from "../common/dom.js";
import { count, duration, placeName } from "../common/format.js";
import { highlight } from "../common/highlight.js";
import { change, go, href } from "../common/router.js";
import { isSeveral, linkTo, processOf, variantName } from "../common/run.js";

/** The name of each kind of finding, and its tone. One that is alarming is red, whatever its kind. */
const KINDS = {
  recompile: ["Recompile", "violet"],
  graph_break: ["Graph break", "amber"],
  large_graph: ["Large graph", "teal"],
  not_compiled: ["Not compiled", "amber"],
  cudagraph_skip: ["No CUDA graph", "amber"],
  slower_than_eager: ["Slower than eager", "orange"],
  cache_miss: ["Cache miss", "grey"],
  rank_divergence: ["Ranks diverge"],
  compile_error: ["Compile error"],
  nonfinite: ["NaN or Inf"],
  mismatch: ["Mismatch"],
};
const STATES = {
  limit: ["hit the limit", "red"],
  eager: ["eager", "amber"],
  failed: ["failed", "red"],
  unfinished: ["unfinished", "grey"],
};
const PHASE_TONES = {
  Dynamo: "blue",
  guards: "teal",
  backend: "grey",
  AOTAutograd: "violet",
  Inductor: "green",
  "building kernels": "orange",
  autotuning: "amber",
  "recording CUDA graphs": "red",
};

export const badge = (text, tone, title) => h(`span.badge.${tone}`, { title }, text);

export const toneOfPhase = (phase) => PHASE_TONES[phase] ?? "grey";

export const toneOfFinding = (finding) => (finding.alarming ? "red" : (KINDS[finding.kind]?.[1] ?? "grey"));

export function stateBadges(variant) {
  const unverified = variant.listings.find((listing) => listing.unverified)?.unverified;
  return [
    STATES[variant.state] && badge(...STATES[variant.state], variant.notes[0]),
    unverified && badge("UNVERIFIED", "red", unverified),
  ];
}

/** Returns a bar that is full at `whole` seconds. `phases` are pairs of a name and seconds. */
export function phaseBar(phases, whole) {
  const segment = ([name, seconds]) =>
    h(`i.${toneOfPhase(name)}`, { style: `width:${(100 * seconds) / whole}%`, title: `${name}: ${duration(seconds)}` });
  return h("span.bar", phases.map(segment));
}

/** Returns a bar of one colour, which is full at a `share` of 1. */
export const shareBar = (tone, share) => h("span.bar", h(`i.${tone}`, { style: `width:${100 * share}%` }));

export const figureCells = (...figures) => figures.map((figure) => h("span.figure", figure));

export function legend(entries) {
  const items = entries.map(([tone, ...words]) => h("span", h(`i.${tone}`), words));
  return h("span.legend", items);
}

export function phaseLegend(phases) {
  return legend(phases.map(([name, seconds]) => [toneOfPhase(name), name, h("b", duration(seconds))]));
}

/** Returns the first few items, and a button for more. */
export function limited(items, few, render) {
  const more = h(
    "button.more",
    { onclick: () => more.replaceWith(...limited(items.slice(few), few * 4, render)) },
    `${(items.length - few).toLocaleString("en")} more`,
  );
  return [...items.slice(0, few).map((item) => render(item)), ...(items.length > few ? [more] : [])];
}

export const placeLink = (process, place) =>
  h("a.place", { href: process.linkToLine(place), title: place.file }, placeName(place));

export function linkToFinding(finding) {
  const process = isSeveral ? processOf(finding) : null;
  if (finding.file) return href("source", { process, file: finding.file, line: finding.line });
  return href(finding.kind === "rank_divergence" ? "ranks" : "panes", { process, variant: finding.variants[0]?.[1] });
}

/** Returns a sentence with what is in backticks set as code, and with links to the lines that it names. */
export function prose(sentence, process) {
  return sentence.split(/(`[^`]+`|(?<![\w./-])[\w./-]+\.py:\d+)/).map((part, at) => {
    if (at % 2 === 0) return part;
    if (part.startsWith("`")) return h("code.inline", part.slice(1, -1));
    const [tail, line] = part.split(":");
    const file = process?.fileEndingIn(tail);
    const isShown = file && (file.text != null || line in file.quotes);
    return isShown ? h("a", { href: process.linkToLine({ file: file.path, line }) }, part) : part;
  });
}

/** Returns links to the variants of `process` that a finding is about or, failing those, to another process. */
function variantChips(finding, process) {
  const view = finding.kind === "recompile" ? "guards" : "panes";
  const own = finding.variants.flatMap(([name, id]) => (name === process.name && process.byId.get(id)) || []);
  const chip = (variant) => h("a.chip", { href: linkTo(variant, view), title: variantName(variant) }, variant.label);
  const [name, variant] = finding.variants[0] ?? [];
  if (own.length) return limited(own, 8, chip);
  return (
    name && name !== process.name && h("a.chip", { href: href(view, { process: processOf(finding), variant }) }, name)
  );
}

export function findingCard(finding, process, { withCode = true } = {}) {
  const chips = variantChips(finding, process);
  const figures = [
    finding.whose,
    finding.count > 1 && `${finding.count}×`,
    finding.seconds >= 0.05 && duration(finding.seconds),
    finding.calls != null && count(finding.calls, "call"),
  ];
  return h(
    `article.finding.${toneOfFinding(finding)}`,
    h(
      "header",
      badge(KINDS[finding.kind]?.[0] ?? finding.kind, toneOfFinding(finding)),
      withCode && h("a.place.stop", { href: linkToFinding(finding) }, finding.file ? placeName(finding) : "Show"),
      h("span.figures", figures.filter(Boolean).join(" · ")),
    ),
    h("h3", prose(finding.summary, process)),
    withCode && finding.code && h("pre", highlight(finding.code, "python")),
    finding.details.map((detail) => h("p.muted", prose(detail, process))),
    finding.fix && h("p.fix", h("b", "Fix: "), prose(finding.fix, process)),
    chips && h("div.chips", chips),
  );
}

export function variantSelect(variant, view, keep = {}) {
  const { process } = variant;
  return select("Variant", process.variantChoices, variant.id, (id) => go(linkTo(process.byId.get(id), view, keep)));
}

/** Returns a checkbox that is a parameter of the URL. */
export function toggle(label, parameters, name, title) {
  const box = h("input", {
    type: "checkbox",
    checked: name in parameters,
    onchange: () => change({ [name]: box.checked ? 1 : null }),
  });
  return h("label.toggle", { title }, box, label);
}

export function filterBox(what, value, onFilter) {
  const oninput = (event) => onFilter(event.target.value);
  return h("input.long", { type: "search", placeholder: `Filter ${what}`, "aria-label": "Filter", value, oninput });
}

export const toolbar = (...children) => h("div.toolbar", children);

export const spacer = () => h("span.spacer");

/** Returns the warning that some links are guesses. `look` says how the view draws them. */
export function guessNotice({ listings }, look) {
  const canImprove = listings.some((listing) => listing.kind === "kernel" && listing.provenance == null);
  return `${look} links are guesses.${canImprove ? " For exact kernels, record with --provenance." : ""}`;
}

function unparsedNotice({ unparsed, skip = 0 }) {
  const lines = `${count(unparsed.length, "line")} here, starting with line ${unparsed[0] + skip}`;
  return `torchglass did not understand ${lines}, so nodes or links may be missing.`;
}

/** Returns the banners that go above a listing. */
export function warnings(listing) {
  const unverified = `UNVERIFIED: ${listing.unverified}. This text is not proved to do what the bytecode does.`;
  return [
    listing.unverified && h("p.notice.alarm", unverified),
    listing.warning && h("p.notice", listing.warning),
    listing.unparsed?.length > 0 && h("p.notice", unparsedNotice(listing)),
  ];
}
