// The first screen: is anything wrong, and what was compiled?

import { h, icon } from "../common/dom.js";
import { count, duration } from "../common/format.js";
import { linkTo } from "../common/run.js";
import { data } from "../common/store.js";
import { badge, findingCard, limited, phaseBar, phaseLegend, placeLink, stateBadges, toneOfFinding } from "./parts.js";

const CACHE_TONES = { hit: "green", miss: "grey", bypass: "amber" };

function verdict(process) {
  const problems = data.findings.filter((finding) => !finding.harmless);
  const tone = !problems.length
    ? "green"
    : problems.some((finding) => toneOfFinding(finding) === "red")
      ? "red"
      : "amber";
  const total = data.phases.reduce((sum, [, seconds]) => sum + seconds, 0);
  const facts = [
    count(process.functions.length, "function"),
    count(process.breaks, "graph break"),
    count(process.recompiles, "recompile"),
    process.versions.torch && `torch ${process.versions.torch}`,
  ];
  const whose = data.processes.length > 1 ? `${process.name}: ` : "";
  return h(
    `section.card.verdict.${tone}`,
    null,
    h("span.seal", null, icon(problems.length ? "alert" : "check")),
    h("div", null, h("h1", null, data.verdict), h("p.muted", null, whose, facts.filter(Boolean).join(" · "))),
    total > 0 &&
      h("a.phases", { href: process.link("timeline") }, phaseBar(data.phases, total), phaseLegend(data.phases)),
  );
}

function variantRow(variant, longest) {
  const { cache, reasons, breaks } = variant;
  const remark = (tone, text) => h("span.remark", { title: text }, h(`i.dot.${tone}`), text);
  return h(
    "a.variant.stop",
    { href: linkTo(variant, "panes") },
    h("code.muted", null, variant.label),
    h("span.piece", null, variant.piece, stateBadges(variant)),
    h("span.figure", null, variant.operations > 0 ? count(variant.operations, "op") : h("span.muted", null, "–")),
    phaseBar(Object.entries(variant.phases), longest),
    h("span.figure", null, duration(variant.seconds)),
    cache ? badge(cache.state, CACHE_TONES[cache.state], cache.lookups.join("\n")) : h("span.muted.none", null, "–"),
    reasons[0] && remark("violet", `Guard failed: ${reasons[0].text}`),
    breaks[0] && remark("amber", `Break: ${breaks[0].summary}`),
    variant.state !== "compiled" && variant.notes[0] && remark("grey", variant.notes[0]),
  );
}

function functionCard(process, { name, place, wrapper, variants }, longest) {
  const own = variants.map((id) => process.byId.get(id));
  const backends = [...new Set(own.map((variant) => variant.backend))].filter((each) => each && each !== "unknown");
  return h(
    "section.card.function",
    null,
    h(
      "header",
      null,
      h("h3", null, name),
      place?.line > 0 && placeLink(process, place),
      h("span.figures", null, backends.join(", ")),
    ),
    wrapper && h("p.wrapper", null, "Through its wrapper at ", placeLink(process, wrapper)),
    h(
      "div.variant.heads",
      null,
      ["Id", "Variant", "Graph", "Compile time", "", "Cache"].map((head) => h("span", null, head)),
    ),
    limited(own, 12, (variant) => variantRow(variant, longest)),
  );
}

export function overview(process) {
  const longest = process.variants.reduce((most, variant) => Math.max(most, variant.seconds ?? 0), 0.001);
  const findings = data.findings.length > 0 && [
    h("h2", null, "Findings, costliest first"),
    limited(data.findings, 20, (finding) => findingCard(finding, process)),
  ];
  const functions = process.functions.length > 0 && [
    h("h2", null, "What was compiled"),
    limited(process.functions, 30, (each) => functionCard(process, each, longest)),
  ];
  return h(
    "div.page",
    null,
    verdict(process),
    h(
      "div.columns",
      null,
      [findings, functions].map((column) => column && h("div", null, column)),
    ),
    data.notes.length > 0 &&
      h(
        "ul.notes",
        null,
        data.notes.map((note) => h("li", null, note)),
      ),
    h("footer", null, `Made by torchglass ${data.version}. This file contains source code. Press ? for the keys.`),
  );
}
