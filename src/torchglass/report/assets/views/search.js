// Searches every text of every process. One that several share is searched once.

import { empty, fill, h } from "../common/dom.js";
import { count, fileName, placeName, titleOf } from "../common/format.js";
import { spelled } from "../common/listing.js";
import { isSeveral, linkTo, listingOf, processAt, variantName } from "../common/run.js";
import { data, jsonOf, unpack } from "../common/store.js";
import { settingLine, settingsOf } from "./config.js";
import { linkToFinding } from "./findings.js";
import { guardsOf } from "./guards.js";
import { limited } from "./parts.js";
import { describeCost } from "./run-time.js";

const ENOUGH = 60; // Texts with a match, after which it waits to be asked for more.
const BEFORE = 60;

const textOf = async (blob) => (await unpack(blob)).split("\n");

/**
 * Yields each text as {title, where, id, lines(), link(index)}, with `numberOf(index)` if its lines are numbered.
 * A line is a list if the views spell it in several ways.
 */
async function* texts(first) {
  const sentence = ({ summary, code, details, fix, traceback }) =>
    [summary, code, ...details, fix, traceback].filter(Boolean).join("  ·  ").replaceAll("\n", " ");
  yield { title: "Findings", lines: () => data.findings.map(sentence), link: (at) => linkToFinding(data.findings[at]) };
  yield* measurements(first);
  for (const number of new Set([first.number, ...data.processes.keys()])) {
    const process = await processAt(number);
    for await (const text of textsOf(process)) yield { ...text, where: [isSeveral && process.name, text.where] };
  }
}

function* measurements(process) {
  if (data.tuned) {
    const { verdict, details, table, patch } = data.tuned;
    const lines = [verdict, ...details, ...table.map((row) => row.join("  ·  ")), ...patch.split("\n")];
    yield { title: "Tuning", lines: () => lines, link: () => process.link("overview") };
  }
  if (!data.run_time) return;
  const { functions, lines, whole } = data.run_time;
  const about = (each) => [each.function, each.verdict, ...each.details, each.next].join("  ·  ");
  yield { title: "Run time", lines: () => [...functions.map(about), ...whole], link: () => process.link("run-time") };
  yield {
    title: "Costliest lines",
    lines: () => lines.map((line) => [placeName(line), line.code, describeCost(line)].join("  ·  ")),
    link: (at) => process.linkToLine(lines[at]),
  };
}

async function* textsOf(process) {
  const { variants } = process;
  const about = (variant) => [
    variantName(variant),
    variant.change ?? [],
    ...variant.reasons.map((each) => each.text),
    ...variant.breaks.map((each) => each.summary),
    ...variant.notes,
  ];
  yield {
    title: "Variants",
    lines: () => variants.map((variant) => about(variant).flat().join("  ·  ")),
    link: (at) => linkTo(variants[at], "panes"),
  };
  for (const { path, text, quotes } of process.files) {
    const numbers = Object.keys(quotes);
    const numberOf = (at) => (text == null ? numbers[at] : at + 1);
    yield {
      title: fileName(path),
      where: !titleOf(path) && path,
      id: text ?? path,
      lines: () => (text == null ? Object.values(quotes) : textOf(text)),
      link: (at) => process.linkToLine({ file: path, line: numberOf(at) }),
      numberOf,
    };
  }
  const settings = await settingsOf(process);
  yield {
    title: "Configuration",
    id: process.configuration,
    lines: () => settings.map(settingLine),
    link: (at) => process.link("config", { filter: `${settings[at].component}.${settings[at].name}` }),
  };
  const steps = async () => [...new Set((await jsonOf(process.timeline)).map((event) => event.name))];
  yield { title: "Timeline", lines: steps, link: () => process.link("timeline") };
  for (const variant of variants) {
    const where = variantName(variant);
    for (const { key, title, kind, text, skip } of variant.listings.filter((listing) => listing.text != null)) {
      const spellings = (line) => [spelled(line, false), spelled(line, true)];
      const lines = async () => (await textOf(text)).map((line) => (kind === "graph" ? spellings(line) : line));
      const link = (at) => linkTo(variant, "panes", { at: `${key}:${at + 1}` });
      yield { title, where, id: text, lines, link, numberOf: kind === "bytecode" ? null : (at) => at + 1 + skip };
    }
    const captured = listingOf(variant, "captured");
    if (captured?.drawing != null) yield await modulesOf(variant, captured, where);
    const lines = async () => {
      const [tidy, raw] = await Promise.all([guardsOf(variant, false), guardsOf(variant, true)]);
      return tidy.map(({ kind, text }, at) => [`${kind}  ${text}`, raw[at].text]);
    };
    const link = (at) => linkTo(variant, "guards", { guard: at + 1 });
    yield { title: "Guards", where, id: variant.guards, lines, link };
  }
}

async function modulesOf(variant, listing, where) {
  const { nodes } = await jsonOf(listing.drawing);
  const firsts = [...Map.groupBy(nodes, (node) => node.path ?? node.module)].filter(([path]) => path);
  const link = (at) => linkTo(variant, "graph", { stage: listing.key, node: firsts[at][1][0].name });
  return { title: "Modules", where, id: listing.drawing, lines: () => firsts.map(([path]) => path), link };
}

function hit(line, query, href, number) {
  const at = line.toLowerCase().indexOf(query);
  const before = at > BEFORE ? `…${line.slice(at - BEFORE, at)}` : line.slice(0, at).trimStart();
  return h(
    "a.hit.stop",
    { href },
    number && h("span.number-of-line", number),
    before,
    h("mark", line.slice(at, at + query.length)),
    line.slice(at + query.length, at + 300),
  );
}

async function scan(process, query, page, status) {
  const seen = new Set();
  let [matches, cards] = [0, 0];
  for await (const { title, where = [], id, lines, link, numberOf } of texts(process)) {
    if (id != null && seen.has(id)) continue;
    seen.add(id);
    const found = (await lines()).flatMap((spellings, at) => {
      const line = [spellings].flat().find((each) => each.toLowerCase().includes(query));
      return line ? [{ line, at }] : [];
    });
    if (page.dataset.left) return;
    if (!found.length) continue;
    matches += found.length;
    const header = h(
      "header",
      h("h3", title),
      h("span.path", where.filter(Boolean).join(" · ")),
      h("span.figures", found.length),
    );
    const hits = limited(found, 4, ({ line, at }) => hit(line, query, link(at), numberOf?.(at)));
    page.append(h("section.card", header, hits));
    fill(status, `${count(matches, "line")} so far`);
    if (++cards % ENOUGH === 0) {
      const more = h("button", "Search on");
      page.append(more);
      await new Promise((resolve) => more.addEventListener("click", resolve));
      more.remove();
    }
  }
  fill(status, matches ? `${count(matches, "line")} found` : "Nothing found");
}

let latest = null;

export function search(process, { q = "" }) {
  if (latest) latest.dataset.left = "yes";
  if (!q.trim()) return empty("Search findings, run time, source, graphs, kernels, guards and settings.");
  const status = h("h2", { role: "status" }, "Searching");
  latest = h("div.page", status);
  scan(process, q.trim().toLowerCase(), latest, status);
  return latest;
}
