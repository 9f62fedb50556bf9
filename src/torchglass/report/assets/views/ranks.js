// Where the ranks diverge, and what each process did.

import { h } from "../common/dom.js";
import { duration } from "../common/format.js";
import { href } from "../common/router.js";
import { data } from "../common/store.js";
import { badge, limited } from "./parts.js";

const numberOfRank = (rank) => data.processes.findIndex((process) => process.rank === rank);

function divergenceRows({ function: name, groups }) {
  const usual = numberOfRank(groups[0].ranks[0]);
  return groups.map(({ ranks, name: whose, did }, at) => {
    const process = numberOfRank(ranks[0]);
    return h(
      "tr",
      null,
      at === 0 && h("th", { rowspan: groups.length }, h("code", null, name)),
      h("td", null, h("a", { href: href("overview", { process }) }, badge(whose, at ? "red" : "grey"))),
      h("td", null, did),
      h(
        "td.figure",
        null,
        at > 0 && h("a", { href: href("diff", { process, "from-process": usual, function: name }) }, "Compare"),
      ),
    );
  });
}

export function ranks() {
  const odd = new Set(data.divergences.flatMap(({ groups }) => groups.slice(1).flatMap((group) => group.ranks)));
  const longest = data.processes.reduce((most, process) => Math.max(most, process.seconds), 0.001);
  const row = ([number, process]) =>
    h(
      "a.rank.stop",
      { href: href("overview", { process: number }) },
      h("span.piece", null, process.name, odd.has(process.rank) && badge("diverges", "red")),
      [process.frames, process.recompiles, process.breaks].map((figure) => h("span.figure", null, figure)),
      h("span.bar", null, h("i.blue", { style: `width:${(100 * process.seconds) / longest}%` })),
      h("span.figure", null, duration(process.seconds)),
    );
  const heads = h(
    "tr.heads",
    null,
    ["Function", "Ranks", "What they did", ""].map((head) => h("th", null, head)),
  );
  return h(
    "div.page",
    null,
    h("h2", null, "Where the ranks diverge"),
    h(
      "section.card",
      null,
      data.divergences.length
        ? h("table", null, heads, data.divergences.map(divergenceRows))
        : h("p.facts.muted", null, "Nowhere: they all compiled alike."),
    ),
    h("h2", null, "Each process"),
    h(
      "section.card",
      null,
      h(
        "div.rank.heads",
        null,
        h("span", null, "Process"),
        ["Frames", "Recompiles", "Breaks"].map((head) => h("span.figure", null, head)),
        h("span", null, "Compile time"),
      ),
      limited([...data.processes.entries()], 64, row),
    ),
  );
}
