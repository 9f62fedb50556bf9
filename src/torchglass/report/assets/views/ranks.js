// Shows where the ranks diverge, and what each process did.

import { h } from "../common/dom.js";
import { duration } from "../common/format.js";
import { href } from "../common/router.js";
import { data } from "../common/store.js";
import { badge, figureCells, limited, shareBar } from "./parts.js";

const numberOfRank = (rank) => data.processes.findIndex((process) => process.rank === rank);

function divergenceRows({ function: name, groups }) {
  const usual = numberOfRank(groups[0].ranks[0]);
  return groups.map(({ ranks, name: whose, did }, at) => {
    const process = numberOfRank(ranks[0]);
    return h(
      "tr",
      at === 0 && h("th", { rowspan: groups.length }, h("code", name)),
      h("td", h("a", { href: href("overview", { process }) }, badge(whose, at ? "red" : "grey"))),
      h("td", did),
      h(
        "td.figure",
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
      h("span.piece", process.name, odd.has(process.rank) && badge("diverges", "red")),
      figureCells(process.compiled, process.recompiles, process.breaks),
      shareBar("blue", process.seconds / longest),
      h("span.figure", duration(process.seconds)),
    );
  const heads = ["Function", "Ranks", "What they did", ""].map((head) => h("th", head));
  return h(
    "div.page",
    h("h2", "Where the ranks diverge"),
    h(
      "section.card",
      data.divergences.length
        ? h("table", h("tr.heads", heads), data.divergences.map(divergenceRows))
        : h("p.facts.muted", "Nowhere: they all compiled alike."),
    ),
    h("h2", "Each process"),
    h(
      "section.card",
      h(
        "div.rank.heads",
        h("span", "Process"),
        figureCells("Frames compiled", "Recompiles", "Breaks"),
        h("span", "Compile time"),
      ),
      limited([...data.processes.entries()], 64, row),
    ),
  );
}
