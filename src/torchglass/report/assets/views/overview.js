// Shows the first screen: the findings, and what was compiled.

import { h, icon } from "../common/dom.js";
import { count, duration } from "../common/format.js";
import { isSeveral, linkTo } from "../common/run.js";
import { data } from "../common/store.js";
import { findingCard } from "./findings.js";
import { leadOf, tuningCards } from "./lead.js";
import { badge, limited, phaseBar, phaseLegend, placeLink, prose, stateBadges } from "./parts.js";

const CACHE_TONES = { hit: "green", miss: "grey", bypass: "amber" };
const TONES = ["red", "orange", "amber", "grey", "green"]; // The most urgent first.
const WHY_NOTHING = "torch.compile does its work at the first call, and only calls made while recording are seen.";

/** Green is only for a whole run in which something was compiled. */
function toneOfRun(problems, process) {
  if (problems.some((finding) => finding.alarming)) return "red";
  if (problems.length || data.has_gaps) return "amber";
  return process.variants.length || data.processes.some((each) => each.frames) ? "green" : "grey";
}

function factsOf(process) {
  const isOnlyExport = process.exported > 0 && process.variants.every((variant) => variant.is_export);
  const ofCompiles = [
    isSeveral && `${count(process.compiled, "frame")} compiled`,
    count(process.functions.length, "function"),
    process.states.failed && `${count(process.states.failed, "frame")} failed`,
    process.states.limit && `${count(process.states.limit, "frame")} refused at the recompile limit`,
    count(process.breaks, "graph break"),
    count(process.recompiles, "recompile"),
  ];
  const facts = [...(isOnlyExport ? [] : ofCompiles), process.versions.torch && `torch ${process.versions.torch}`];
  return (isSeveral ? `${process.name}: ` : "") + facts.filter(Boolean).join(" · ");
}

function verdict(process, problems) {
  const [ofRun, lead] = [toneOfRun(problems, process), leadOf(process)];
  // A gain does not hide a problem, and a run without findings does not hide a loss.
  const tone = data.tuned ? lead.tone : lead ? TONES.find((each) => [ofRun, lead.tone].includes(each)) : ofRun;
  const total = data.phases.reduce((sum, [, seconds]) => sum + seconds, 0);
  const [ofCompiling] = data.verdict.split(/(?<=\.) /);
  const facts = ofRun === "grey" ? WHY_NOTHING : [lead && `${ofCompiling} `, factsOf(process)];
  const note = (text) => h("li", prose(text, process));
  return h(
    `section.card.verdict.${tone}`,
    h("span.seal", icon(tone === "green" ? "check" : "alert")),
    h("div", h("h1", lead?.headline ?? ofCompiling), !data.tuned && h("p.muted", facts)),
    lead?.steps ??
      (total > 0 &&
        h("a.phases", { href: process.link("timeline") }, phaseBar(data.phases, total), phaseLegend(data.phases))),
    data.notes.length > 0 && h("ul.notes", limited(data.notes, 3, note)),
  );
}

function variantRow(variant, longest) {
  const { cache, reasons, breaks } = variant;
  const remark = (tone, text) => h("span.remark", { title: text }, h(`i.dot.${tone}`), text);
  return h(
    "a.variant.stop",
    { href: linkTo(variant, "panes") },
    h("code.muted", variant.label),
    h("span.piece", variant.piece, stateBadges(variant)),
    h("span.figure", variant.operations > 0 ? count(variant.operations, "op") : h("span.muted", "–")),
    phaseBar(Object.entries(variant.phases), longest),
    h("span.figure", duration(variant.seconds)),
    cache ? badge(cache.state, CACHE_TONES[cache.state], cache.lookups.join("\n")) : h("span.muted.none", "–"),
    variant.change && remark("violet", variant.change),
    reasons[0] && !variant.change && remark("violet", `Guard failed: ${reasons[0].text}`),
    breaks[0] && remark("amber", `Break: ${breaks[0].summary}`),
    variant.state !== "compiled" && variant.notes[0] && remark("grey", variant.notes[0]),
  );
}

function functionRows(process, { name, place, wrapper, variants }, longest) {
  const own = variants.map((id) => process.byId.get(id));
  const backends = [...new Set(own.map((variant) => variant.backend))].filter((each) => each && each !== "unknown");
  return h(
    "div.function",
    h(
      "header",
      h("h3", { title: name }, name),
      place?.line > 0 && placeLink(process, place),
      h("span.figures", backends.join(", ")),
    ),
    wrapper && h("p.wrapper", "Through its wrapper at ", placeLink(process, wrapper)),
    limited(own, 12, (variant) => variantRow(variant, longest)),
  );
}

function functionTable(process) {
  const longest = process.variants.reduce((most, variant) => Math.max(most, variant.seconds ?? 0), 0.001);
  const heads = ["Id", "Variant", "Graph", "Compile time", "", "Cache"].map((head) => h("span", head));
  return h(
    "section.card",
    h("div.variant.heads", heads),
    limited(process.functions, 30, (each) => functionRows(process, each, longest)),
  );
}

export function overview(process) {
  const problems = data.findings.filter((finding) => !finding.harmless);
  const findings = [...Map.groupBy(data.findings, (finding) => finding.group)].map(([title, members]) => [
    h("h2", title),
    limited(members, 20, (each) => findingCard(each, process)),
  ]);
  const done = process.variants.every((variant) => variant.is_export) ? "What was exported" : "What was compiled";
  const columns = [
    data.findings.length > 0 && h("div", findings),
    process.functions.length > 0 && h("div", h("h2", done), functionTable(process)),
  ];
  return h(
    "div.page",
    verdict(process, problems),
    data.tuned && tuningCards(),
    h("div.columns", columns),
    h("footer", `Made by torchglass ${data.version}. This file contains source code. Press ? for the keys.`),
  );
}
