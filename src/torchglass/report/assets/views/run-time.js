// Shows what was measured at run time: the verdict on each function, and the costliest lines.

import { h } from "../common/dom.js";
import { duration, percent } from "../common/format.js";
import { highlight } from "../common/highlight.js";
import { data } from "../common/store.js";
import { costsOf, findingBadge, linkToFinding } from "./findings.js";
import { badge, figureCells, legend, limited, placeLink, prose, shareBar } from "./parts.js";

const TONES = {
  guards: "teal",
  graphs: "green",
  backward: "violet",
  "eager calls": "amber",
  "Python between graphs": "orange",
};

/** The name of each outcome of a comparison with eager, and its tone. */
export const OUTCOMES = {
  differs: ["Results differ", "red"],
  slower: ["Slower than eager", "orange"],
  faster: ["Faster than eager", "green"],
  even: ["As fast as eager", "grey"],
  timed: ["Not timed against eager", "grey"],
};

export const describeCost = ({ share, seconds, is_shared }) =>
  `${percent(share)} of the time in kernels, or ${duration(seconds)} in the whole run` +
  (is_shared ? ", with its share of fused kernels" : "");

/** Returns the measured lines of one file, by their numbers. */
export function costsIn(path) {
  return new Map((data.run_time?.lines ?? []).filter((cost) => cost.file === path).map((cost) => [cost.line, cost]));
}

function findingRow(finding) {
  return h(
    "p.cause",
    findingBadge(finding),
    h("a.stop", { href: linkToFinding(finding) }, prose(finding.summary)),
    h("span.figures", costsOf(finding).join(" · ")),
  );
}

function functionCard(each, process) {
  const segment = ([name, share]) => h(`i.${TONES[name]}`, { style: `width:${100 * share}%`, title: name });
  const [name, tone] = OUTCOMES[each.outcome];
  return h(
    `article.finding.measured.${tone}`,
    h("header", badge(name, tone), h("code", each.function), placeLink(process, each.place)),
    h("h3", each.verdict),
    each.parts.length > 0 && [
      h("span.bar", each.parts.map(segment)),
      legend(each.parts.map(([name, share]) => [TONES[name], name, h("b", percent(share))])),
    ],
    each.details.map((detail) => h("p.muted", prose(detail, process))),
    limited(each.findings, 4, (at) => findingRow(data.findings[at])),
    each.next && h("p.fix", h("b", "Next: "), prose(each.next, process)),
  );
}

function lineTable(lines, process) {
  const row = (line) =>
    h(
      "div.cost",
      { title: describeCost(line) },
      placeLink(process, line),
      h("code", highlight(line.code, "python")),
      shareBar("orange", line.share / (lines[0].share || 1)),
      figureCells(`${percent(line.share)}${line.is_shared ? "*" : ""}`, duration(line.seconds)),
    );
  const heads = h(
    "div.cost.heads",
    h("span", "Line"),
    h("span", "Code"),
    h("span"),
    figureCells("Share", "In the run"),
  );
  return h("section.card", heads, limited(lines, 24, row));
}

export function runTime(process) {
  const { functions, lines, whole } = data.run_time;
  return h(
    "div.page",
    h("h2", "Each compiled function"),
    limited(functions, 8, (each) => functionCard(each, process)),
    lines.length > 0 && [h("h2", "Costliest lines in graphs"), lineTable(lines, process)],
    lines.some((line) => line.is_shared) &&
      h("p.muted", "* This includes an equal share of each kernel that the line is fused into."),
    whole.map((sentence) => h("p.muted", sentence)),
  );
}
