// Builds the pieces that several views share.

import { h, select } from "../common/dom.js";
import { count, duration, placeName } from "../common/format.js";
import { highlight } from "../common/highlight.js";
import { change, go } from "../common/router.js";
import { linkTo } from "../common/run.js";

const SIGNS = { "+": "added", "-": "removed" };
const STATES = {
  exported: ["exported", "teal"],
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

/** Returns a line's name. It is a link only where the report has that line's text. */
export function placeLink(process, place) {
  const href = process.shows(place) && process.linkToLine(place);
  return h(href ? "a.place" : "span.place", { href, title: place.file }, placeName(place));
}

/** Returns a sentence with what is in backticks set as code, and with links to the lines that it names. */
export function prose(sentence, process) {
  return sentence.split(/(`[^`]+`|(?<![\w./-])[\w./-]+\.py:\d+|Cell \[\d+\], line \d+)/).map((part, at) => {
    if (at % 2 === 0) return part;
    if (part.startsWith("`")) return h("code.inline", part.slice(1, -1));
    const [tail, line] = part.split(/:|, line /);
    const place = { file: process?.fileEndingIn(tail)?.path, line };
    return process?.shows(place) ? h("a", { href: process.linkToLine(place) }, part) : part;
  });
}

/** Returns a diff. A row is a sign, a line's number and its text. One with no sign is a gap, or a heading. */
export function diffBlock(caption, rows) {
  const row = ([sign, line, text]) =>
    sign
      ? h(
          "div.row",
          { class: SIGNS[sign] },
          h("span.gutter", h("span.number-of-line", line), h("span.sign", ` ${sign}`)),
          highlight(text, "python"),
        )
      : h("div.row.remark", h("span.gutter"), text || "⋯");
  return h("figure.edit", caption && h("figcaption", prose(caption)), h("div", rows.map(row)));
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

/** Returns the banner for a stage that is shown in place of the one that the URL asks for. */
export function stageNotice(wanted, { key, title }) {
  return wanted && wanted !== key && h("p.notice", `This variant has no stage "${wanted}". Shown here: ${title}.`);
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
