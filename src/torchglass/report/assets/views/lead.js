// Builds what the first screen leads with after `profile` or `tune`: the verdict, the costliest line and the next step.

import { definitions, h } from "../common/dom.js";
import { count, percent } from "../common/format.js";
import { highlight } from "../common/highlight.js";
import { data } from "../common/store.js";
import { diffBlock, placeLink, prose } from "./parts.js";
import { describeCost, OUTCOMES } from "./run-time.js";

const capitalized = (text) => text.charAt(0).toUpperCase() + text.slice(1);

const quoted = (process, place) => [placeLink(process, place), h("code.quote", highlight(place.code, "python"))];

function ofProfile(process) {
  const { functions, lines, results } = data.run_time;
  const [first, [line]] = [functions[0], lines];
  const others = functions.length - 1;
  const more = others ? `Run time has ${count(others, "more function")}` : "More under Run time";
  return {
    tone: OUTCOMES[first.outcome][1],
    headline: `${first.function}: ${first.difference ?? first.verdict}`,
    steps: definitions({
      Results: results,
      "Costliest line": line ? [quoted(process, line), h("span.muted", describeCost(line))] : "No line was timed.",
      "What to do next": [prose(first.next, process), ". ", h("a", { href: process.link("run-time") }, `${more} →`)],
    }),
  };
}

function nextAfterTuning({ patch, is_applied, has_winner }) {
  if (is_applied) return "The patch below has been written. Run `torchglass profile` to measure the whole program.";
  if (patch)
    return "Make the change below, or run `torchglass tune --apply`, which searches again and writes its patch.";
  return has_winner ? "Leave the program as it is." : "The table says why each row was ruled out or not measured.";
}

function ofTuning(process) {
  const { verdict, has_winner, costliest, share, place } = data.tuned;
  const cost = h(
    "span.muted",
    `${costliest} takes ${percent(share)} of an eager step. tune does not time single lines.`,
  );
  return {
    tone: has_winner ? "green" : "amber",
    headline: capitalized(verdict),
    steps: definitions({
      "Costliest part": costliest && [place && quoted(process, place), cost],
      "What to do next": prose(nextAfterTuning(data.tuned)),
    }),
  };
}

/** Returns {tone, headline, steps}, or null if nothing was measured. */
export function leadOf(process) {
  return data.tuned ? ofTuning(process) : data.run_time && ofProfile(process);
}

/** Returns the patch and the table of `tune`. */
export function tuningCards() {
  const { patch, table, details } = data.tuned;
  const [heads, ...rows] = table;
  const cells = (row) =>
    row.map((text, at) => h("td", { colspan: at === row.length - 1 && heads.length - at }, text.replace(/^\* /, "")));
  const lines = patch.replace(/\n$/, "").split("\n");
  const change = (text) => (/^(---|\+\+\+|@@) /.test(text) ? ["", null, text] : [text[0] ?? " ", null, text.slice(1)]);
  return [
    patch && [h("h2", "The patch"), h("section.card.patch", diffBlock("", lines.map(change)))],
    h("h2", "What was tried"),
    h(
      "section.card.trials",
      h(
        "table",
        h(
          "tr.heads",
          heads?.map((head) => h("th", head)),
        ),
        rows.map((row) => h("tr", { class: row[0].startsWith("* ") && "winner" }, cells(row))),
      ),
    ),
    details.map((sentence) => h("p.muted", capitalized(sentence))),
  ];
}
