// Defines what each kind of pane shows, what selecting a line means, and which lines a selection lights.
//
// Each is {rows, language, hueOf(line), selectionAt(line), litBy(selection)}.

import { CodeView } from "../common/code-view.js";
import { placeKey } from "../common/format.js";
import { spelled } from "../common/listing.js";
import { listingOf } from "../common/run.js";
import { jsonOf, linesOf } from "../common/store.js";
import { instructionsOf, sourceLines } from "./bytecode.js";

const all = (lines, strength = "lit") => lines.map((line) => [line, strength]);

const span = (first, last) => Array.from({ length: last - first + 1 }, (_, offset) => first + offset);

/** Neighbouring lines of source get colours that are far apart. */
export const hueOfLine = (line) => (line * 137.5 + 90) % 360;

function graph(links, listing, lines, raw) {
  const nodes = links.nodes.get(listing);
  const hues = new Map(
    nodes.flatMap((node) =>
      node.place ? all([node.heading, ...span(node.line, node.last)], hueOfLine(node.place.line)) : [],
    ),
  );
  return {
    rows: CodeView.numbered(lines.map((line) => spelled(line, raw))).filter((row) => raw || row.text),
    language: "fx",
    start: nodes[0]?.heading,
    hueOf: (line) => hues.get(line),
    selectionAt: (line) => links.fromLine(listing, line),
    litBy: ({ nodes, isLoose }) =>
      [...nodes.get(listing)].flatMap(([node, strength]) =>
        all(span(node.line, node.last), isLoose ? "near" : strength),
      ),
  };
}

function kernel(links, listing, lines) {
  const calls = links.calls.get(listing);
  return {
    rows: CodeView.numbered(lines),
    language: "kernel",
    start: calls[0]?.line,
    selectionAt: (line) => links.fromWrapperLine(listing, line),
    litBy: (selection) =>
      [...(selection.calls.get(listing) ?? [])].flatMap(([call, strength]) =>
        all([call.line, ...(call.kernel ? span(call.kernel.first, call.kernel.last) : [])], strength),
      ),
  };
}

/** A line that calls a graph stands for all its nodes. Any other has the user's line that the bytecode gives it. */
async function transformed(links, listing, lines, raw) {
  const { start } = links.variant;
  const { graphs, plumbing } = await jsonOf(listing.outline);
  const graphAt = (line) => links.capturedFor({ graph: graphs[line] });
  const keyAt = (line) => listing.lines[line] && placeKey({ file: start.file, line: listing.lines[line] });
  const rows = CodeView.numbered(lines);
  for (const [first, last, purpose] of raw ? [] : plumbing.toReversed()) {
    rows.splice(first - 1, last - first + 1, { text: `⋯ ${last - first + 1} lines that ${purpose}. Raw shows them.` });
  }
  return {
    rows,
    language: "python",
    start: rows.find(({ line }) => graphAt(line))?.line,
    selectionAt: (line) => ({
      ...(graphAt(line)
        ? links.fromNodes(graphAt(line), links.nodes.get(graphAt(line)))
        : links.fromSource(keyAt(line))),
      transformed: line,
    }),
    litBy: (selection) => {
      if (selection.transformed) return all([selection.transformed]);
      const isLit = (line) =>
        graphAt(line) ? selection.nodes.get(graphAt(line)).size : selection.places.get(keyAt(line)) === "lit";
      return all(rows.map((row) => row.line).filter(isLit));
    },
  };
}

async function bytecode(links, listing) {
  const rows = await instructionsOf(listing);
  const code = listing.key === "bytecode" && listingOf(links.variant, "transformed");
  if (code?.text == null) {
    const keyOf = (row) => placeKey({ file: links.variant.start.file, line: row?.userLine });
    return {
      rows,
      language: "bytecode",
      hueOf: (line) => hueOfLine(rows[line - 1].userLine),
      selectionAt: (line) => links.fromSource(keyOf(rows[line - 1])),
      litBy: ({ places }) => all(rows.filter((row) => places.has(keyOf(row))).map((row) => row.line)),
    };
  }
  const decompiled = await transformed(links, code, await linesOf(code.text), true);
  const became = sourceLines(rows, (await jsonOf(code.outline)).words);
  return {
    rows,
    language: "bytecode",
    selectionAt: (line) => decompiled.selectionAt(became[line - 1]),
    litBy: (selection) => {
      const lit = new Map(decompiled.litBy(selection));
      return all(rows.filter((row) => lit.has(became[row.line - 1])).map((row) => row.line));
    },
  };
}

export async function contentOf(links, listing, raw) {
  return { graph, kernel, transformed, bytecode }[listing.kind](links, listing, await linesOf(listing.text), raw);
}
