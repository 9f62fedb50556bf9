// Shows the difference between any two listings: two stages, two variants or two ranks.

import { align } from "../common/align.js";
import { CodeView } from "../common/code-view.js";
import { empty, h, select } from "../common/dom.js";
import { count } from "../common/format.js";
import { unfolded } from "../common/listing.js";
import { change, note } from "../common/router.js";
import { isSeveral, listingChoices, listingOf, processAt, processChoices } from "../common/run.js";
import { linesOf } from "../common/store.js";
import { instructionsOf } from "../links/bytecode.js";
import { guardsOf } from "./guards.js";
import { spacer, stageNotice, toggle, toolbar, warnings } from "./parts.js";

const CONTEXT = 3;
const GUARDS = { key: "guards", title: "Guards", kind: "guards" };
const COLLECTIVES = { key: "collectives", title: "Collectives", kind: "collectives" };
const LANGUAGES = { graph: "fx", kernel: "kernel", bytecode: "bytecode" };

const stagesOf = (variant) => [
  ...variant.listings.filter((listing) => listing.text != null),
  ...(variant.collectives.length ? [COLLECTIVES] : []),
  GUARDS,
];

/** Returns the lines of one side, each as {text, shown}. */
async function linesFor({ variant, listing }, raw) {
  if (listing === GUARDS) return (await guardsOf(variant, false)).map(({ text, line }) => ({ text, shown: line }));
  if (listing === COLLECTIVES) return variant.collectives.map((text, at) => ({ text, shown: at + 1 }));
  if (listing.kind === "bytecode") return instructionsOf(listing);
  const textsOf = (line) => (listing.kind === "graph" ? unfolded(line, raw) : [line]);
  const lines = await linesOf(listing.text);
  return lines.flatMap((line, at) => textsOf(line).map((text) => ({ text, shown: at + 1 + listing.skip })));
}

/** Returns a line with the words marked that its partner lacks. */
function contrasted(text, partner) {
  const [ours, theirs] = [text, partner].map((line) => line.match(/\w+|\s+|./g) ?? []);
  const kept = new Set(align(ours, theirs).map(([at]) => at));
  return kept.size < ours.length / 2 ? null : ours.map((word, at) => (kept.has(at) ? word : h("mark", word)));
}

function rowsOf(a, b) {
  const rows = [];
  const textsOf = (lines) => lines.map((line) => line.text);
  const changed = (state, lines, from, to, partners) => {
    for (let at = from; at < to; at++) {
      const partner = partners[at - from];
      rows.push({ ...lines[at], state, parts: () => partner && contrasted(lines[at].text, partner.text) });
    }
  };
  let [i, j] = [0, 0];
  for (const [x, y] of [...align(textsOf(a), textsOf(b)), [a.length, b.length]]) {
    changed("removed", a, i, x, b.slice(j, y));
    changed("added", b, j, y, a.slice(i, x));
    if (y < b.length) rows.push(b[y]);
    [i, j] = [x + 1, y + 1];
  }
  return rows.map((row, at) => ({ ...row, line: at + 1 }));
}

/** Two texts that differ only in what tidying hides are shown raw. */
async function compared(from, to, raw) {
  const rows = rowsOf(...(await Promise.all([from, to].map((side) => linesFor(side, raw)))));
  return raw || rows.some((row) => row.state) ? rows : compared(from, to, true);
}

function folded(rows) {
  const isNearChange = (at) => rows.slice(Math.max(0, at - CONTEXT), at + CONTEXT + 1).some((row) => row.state);
  const shown = [];
  let hidden = 0;
  rows.forEach((row, at) => {
    const isShown = isNearChange(at);
    hidden += !isShown;
    if (hidden && (isShown || at === rows.length - 1)) shown.push({ text: `⋯ ${count(hidden, "unchanged line")}` });
    if (isShown) {
      shown.push(row);
      hidden = 0;
    }
  });
  return shown;
}

const stageOf = (variant, ...keys) =>
  keys.map((key) => stagesOf(variant).find((each) => each.key === key)).find(Boolean) ?? stagesOf(variant)[0];

const talkDifferently = (one, other) =>
  one.collectives.length > 0 && other?.collectives.length > 0 && String(one.collectives) !== String(other.collectives);

/** Equal texts are stored once, so have one number. */
function firstToDiffer(one, other) {
  if (talkDifferently(one, other)) return COLLECTIVES.key;
  const differs = (listing) => listingOf(other, listing.key)?.text !== listing.text;
  return (
    stagesOf(one).find((listing) => ["graph", "kernel"].includes(listing.kind) && differs(listing))?.key ?? GUARDS.key
  );
}

/**
 * By default, a variant against its twin in another process, or the variant before it, or an earlier stage.
 * Where a process lacks the function, it returns a sentence that says so.
 */
async function sides(process, parameters) {
  const other = await processAt(parameters["from-process"] ?? process.number);
  const named = process.variants.filter((each) => each.function === parameters.function);
  if (parameters.function && !named.length && !parameters.variant) {
    return [`${process.name} never compiled ${parameters.function}.`];
  }
  const telling = named.find((each) => talkDifferently(each, other.twinOf(each))) ?? named.at(-1);
  const recompiled = process.variants.find((each) => each.previous && each.state === "compiled");
  const variant = process.variant(parameters.variant ?? (telling ?? recompiled)?.id);
  const usual = other === process ? process.byId.get(variant.previous) : other.twinOf(variant);
  if (other !== process && !usual && !other.byId.has(parameters["from-variant"])) {
    return [`${other.name} never compiled ${variant.function}, ${variant.piece.toLowerCase()}.`];
  }
  const from = other.byId.get(parameters["from-variant"]) ?? usual ?? variant;
  const listing = stageOf(
    variant,
    parameters.stage,
    ...(from === variant ? ["post-grad", "forward"] : [firstToDiffer(variant, from)]),
  );
  const earlier = listing.key === "post-grad" ? ["forward", "captured"] : ["captured"];
  return [
    {
      variant: from,
      listing: stageOf(from, parameters["from-stage"], ...(from === variant ? earlier : [listing.key])),
    },
    { variant, listing },
  ];
}

function picker({ variant, listing }, prefix, pinned) {
  const set = (name) => (value) => change({ ...pinned, row: null, [prefix + name]: value });
  const chooseProcess = async (number) => {
    const twin = (await processAt(number)).twinOf(variant);
    // Without a twin, `sides` says that the process lacks the function.
    const lacking = twin || prefix ? null : variant.function;
    change({ ...pinned, row: null, [`${prefix}process`]: number, [`${prefix}variant`]: twin?.id, function: lacking });
  };
  return h(
    `span.side.${prefix ? "red" : "green"}`,
    h("b", prefix ? "−" : "+"),
    isSeveral && select("Process", processChoices, variant.process.number, chooseProcess),
    select("Variant", variant.process.variantChoices, variant.id, set("variant")),
    select("Stage", listingChoices(stagesOf(variant)), listing.key, set("stage")),
  );
}

/** Says why two sides cannot be compared, if so. */
function obstacle(from, to) {
  const absent = [to.variant, from.variant].find(
    (each) => !["compiled", "exported"].includes(each.state) && each.guards == null,
  );
  if (absent && [from.listing, to.listing].includes(GUARDS)) {
    const reasons = absent.reasons.slice(0, 1).map(({ text }) => `Its call failed this guard: ${text}`);
    return empty(`${absent.label} was never compiled, so it has no guards.`, ...absent.notes, ...reasons);
  }
  const isOne = from.variant === to.variant && from.listing === to.listing;
  return isOne ? empty("There is only this to compare.", "Choose another variant or stage for one side.") : null;
}

export async function diff(process, parameters) {
  if (!process.variants.length) return empty("Nothing was compiled.");
  const [from, to] = await sides(process, parameters);
  if (!to) return empty(from);
  const rows = await compared(from, to, "raw" in parameters);
  const [removed, added] = ["removed", "added"].map((state) => rows.filter((row) => row.state === state).length);
  const pinned = {
    process: isSeveral ? to.variant.process.number : null,
    variant: to.variant.id,
    stage: to.listing.key,
    "from-process": isSeveral ? from.variant.process.number : null,
    "from-variant": from.variant.id,
    "from-stage": from.listing.key,
  };
  const code = new CodeView("whole" in parameters ? rows : folded(rows), {
    language: LANGUAGES[to.listing.kind] ?? "python",
    label: "Difference",
    decorate: ({ state }) => ({ classes: state, margin: h("span.sign", { removed: "−", added: "+" }[state]) }),
    onSelect: (row) => {
      note({ ...pinned, row });
      code.show({ selected: row });
    },
  });
  if (parameters.row) code.show({ selected: Number(parameters.row) });
  return [
    toolbar(
      picker(from, "from-", pinned),
      picker(to, "", pinned),
      spacer(),
      h("code.changes", h("b.red", `−${removed}`), " ", h("b.green", `+${added}`)),
      toggle("Raw", parameters, "raw", "Compare strides, devices and releases too"),
      toggle("Whole", parameters, "whole", "Show the unchanged lines too"),
    ),
    stageNotice(parameters["from-stage"], from.listing),
    stageNotice(parameters.stage, to.listing),
    [...new Set([from.listing, to.listing])].map(warnings),
    obstacle(from, to) ?? (removed + added || "whole" in parameters ? code.element : empty("The two are the same.")),
  ];
}
