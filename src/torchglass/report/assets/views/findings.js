// Builds the card of a finding, with its costs, its edit and its traceback.

import { h } from "../common/dom.js";
import { count, duration, fileName, placeName } from "../common/format.js";
import { highlight } from "../common/highlight.js";
import { href } from "../common/router.js";
import { isSeveral, linkTo, processOf, variantName } from "../common/run.js";
import { badge, diffBlock, limited, prose } from "./parts.js";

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

export const toneOfFinding = (finding) => (finding.alarming ? "red" : (KINDS[finding.kind]?.[1] ?? "grey"));

export const findingBadge = (finding) =>
  badge(finding.title || (KINDS[finding.kind]?.[0] ?? finding.kind), toneOfFinding(finding));

export function linkToFinding(finding) {
  const process = isSeveral ? processOf(finding) : null;
  if (finding.file) return href("source", { process, file: finding.file, line: finding.line });
  return href(finding.kind === "rank_divergence" ? "ranks" : "panes", { process, variant: finding.variants[0]?.[1] });
}

/** Returns the figures of a finding, each with what it measures. */
export function costsOf({ calls, run_seconds, seconds }) {
  return [
    calls != null && count(calls, "call"),
    run_seconds > 0 && `${duration(run_seconds)} at run time`,
    seconds > 0 && `${duration(seconds)} of compiling`,
  ].filter(Boolean);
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

function editBlock({ file, rows, what, caveat, is_in_a_library, is_the_advice }, process) {
  const command = `\`torchglass fix${caveat ? " --unsafe" : ""}\``;
  const whose = is_in_a_library ? " The file is a library's." : "";
  const risk = caveat && !is_the_advice ? `With this edit, ${caveat}. ` : "";
  return [
    diffBlock(`${is_the_advice ? "" : "Or, in "}${fileName(file)}: ${what}`, rows),
    h("p.muted", prose(`${risk}This edit has not been tried. For a script, ${command} tries it.${whose}`, process)),
  ];
}

function tracebackBlock(text) {
  const block = h("pre.traceback", text);
  const ontoggle = () => block.scrollTo(0, block.scrollHeight); // The cause is at the end.
  return h("details", { ontoggle }, h("summary", "Traceback"), block);
}

export function findingCard(finding, process, { withCode = true } = {}) {
  const chips = variantChips(finding, process);
  const figures = [finding.whose, finding.count > 1 && count(finding.count, "time"), ...costsOf(finding)];
  return h(
    `article.finding.${toneOfFinding(finding)}`,
    h(
      "header",
      findingBadge(finding),
      withCode && h("a.place.stop", { href: linkToFinding(finding) }, finding.file ? placeName(finding) : "Show"),
      h("span.figures", figures.filter(Boolean).join(" · ")),
    ),
    h("h3", prose(finding.summary, process)),
    withCode && finding.code && h("pre", highlight(finding.code, "python")),
    finding.details.map((detail) => h("p.muted", prose(detail, process))),
    finding.fix && h("p.fix", h("b", "Fix: "), prose(finding.fix, process)),
    finding.edit ? editBlock(finding.edit, process) : finding.new_code && h("pre.new-code", finding.new_code),
    finding.traceback && tracebackBlock(finding.traceback),
    chips && h("div.chips", chips),
  );
}
