// Shows the first screen: the findings, and what was compiled.

import { h, icon } from "../common/dom.js";
import { count, duration } from "../common/format.js";
import { isSeveral, linkTo } from "../common/run.js";
import { data } from "../common/store.js";
import { badge, findingCard, limited, phaseBar, phaseLegend, placeLink, prose, stateBadges } from "./parts.js";

const CACHE_TONES = { hit: "green", miss: "grey", bypass: "amber" };
const WHY_NOTHING = "torch.compile does its work at the first call, and only calls made while recording are seen.";

/** Green is only for a whole run in which something was compiled. */
function toneOfRun(problems, process) {
  if (problems.some((finding) => finding.alarming)) return "red";
  if (problems.length || data.has_gaps) return "amber";
  return process.variants.length || data.processes.some((each) => each.frames) ? "green" : "grey";
}

function verdict(process, problems) {
  const tone = toneOfRun(problems, process);
  const total = data.phases.reduce((sum, [, seconds]) => sum + seconds, 0);
  const facts = [
    count(process.functions.length, "function"),
    process.states.failed && `${count(process.states.failed, "frame")} failed`,
    process.states.limit && `${count(process.states.limit, "frame")} refused at the recompile limit`,
    count(process.breaks, "graph break"),
    count(process.recompiles, "recompile"),
    process.versions.torch && `torch ${process.versions.torch}`,
  ];
  const whose = isSeveral ? `${process.name}: ` : "";
  const [headline] = data.verdict.split(/(?<=\.) /);
  const note = (text) => h("li", prose(text, process));
  return h(
    `section.card.verdict.${tone}`,
    h("span.seal", icon(tone === "green" ? "check" : "alert")),
    h(
      "div",
      h("h1", headline),
      h("p.muted", tone === "grey" ? WHY_NOTHING : [whose, facts.filter(Boolean).join(" · ")]),
    ),
    total > 0 &&
      h("a.phases", { href: process.link("timeline") }, phaseBar(data.phases, total), phaseLegend(data.phases)),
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
    reasons[0] && remark("violet", `Guard failed: ${reasons[0].text}`),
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
  const [problems, harmless] = [false, true].map((wanted) => data.findings.filter((each) => each.harmless === wanted));
  const cards = (title, findings) =>
    findings.length > 0 && [h("h2", title), limited(findings, 20, (each) => findingCard(each, process))];
  const findings = [cards("Findings, costliest first", problems), cards("Normal in a first run", harmless)];
  const columns = [
    data.findings.length > 0 && h("div", findings),
    process.functions.length > 0 && h("div", h("h2", "What was compiled"), functionTable(process)),
  ];
  return h(
    "div.page",
    verdict(process, problems),
    h("div.columns", columns),
    h("footer", `Made by torchglass ${data.version}. This file contains source code. Press ? for the keys.`),
  );
}
