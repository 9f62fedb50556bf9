// Shows one of the program's files, shaded by what ran compiled, with what happened marked in the margin.

import { CodeView } from "../common/code-view.js";
import { h } from "../common/dom.js";
import { percent } from "../common/format.js";
import { data, linesOf } from "../common/store.js";
import { toneOfFinding } from "./findings.js";
import { costsIn, describeCost } from "./run-time.js";

const UNKNOWN = "The record lacks the text of this line.";
const ORIGINS = {
  quotes: "The record has only these lines of the file. For a log, --source DIR includes the rest.",
  folder: "This file was read with --source. It agrees with every line that the log quotes; the rest may have changed.",
};

/** Returns the findings, graph breaks and failed guards in a file, by line. */
export function marksIn(process, path) {
  const marks = [
    ...data.findings.map((finding) => ({
      place: finding,
      tone: toneOfFinding(finding),
      text: finding.summary,
      finding,
    })),
    ...process.variants.flatMap((variant) => [
      ...variant.breaks.map(({ place, summary }) => ({
        place,
        tone: "amber",
        text: `Graph break: ${summary}`,
        variant,
      })),
      ...variant.reasons.map(({ place, text }) => ({ place, tone: "violet", text: `Guard failed: ${text}`, variant })),
    ]),
  ];
  return Map.groupBy(
    marks.filter((mark) => mark.place?.file === path),
    (mark) => mark.place.line,
  );
}

function quotedRows(file, marks) {
  const lines = [...new Set([...Object.keys(file.quotes).map(Number), ...marks.keys()])].sort((a, b) => a - b);
  return lines.flatMap((line, at) => [
    ...(at && line > lines[at - 1] + 1 ? [{ text: "⋯" }] : []),
    { line, text: file.quotes[line] ?? "", parts: () => (file.quotes[line] ? null : h("span.unknown", UNKNOWN)) },
  ]);
}

export const originNotice = (file) => ORIGINS[file.origin] && h("p.notice.plain", ORIGINS[file.origin]);

export async function sourceCode(process, file, { onSelect, hueOf = () => null, withRemarks = false }) {
  const marks = marksIn(process, file.path);
  const rows = file.text == null ? quotedRows(file, marks) : CodeView.numbered(await linesOf(file.text));
  const costs = costsIn(file.path);
  const heat = (cost) =>
    cost
      ? h("span.heat", { title: describeCost(cost), style: `--share:${cost.share}` }, percent(cost.share))
      : costs.size > 0 && h("span.no-heat");
  const decorate = ({ line }) => {
    const here = marks.get(line) ?? [];
    const dots = [...Map.groupBy(here, (mark) => mark.tone)].map(([tone, alike]) =>
      h(`i.dot.${tone}`, { title: [...new Set(alike.map((mark) => mark.text))].join("\n") }),
    );
    return {
      classes: file.shades[line] && `ran-${file.shades[line]}`,
      margin: [heat(costs.get(line)), h("span.marks", dots)],
      after: withRemarks && here[0] && h(`span.aside.${here[0].tone}`, here[0].text.replaceAll("`", "")),
      hue: hueOf(line),
    };
  };
  return new CodeView(rows, { label: "Source", decorate, onSelect });
}
