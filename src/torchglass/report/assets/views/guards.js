// Shows a variant's guards under the lines that needed them, and marks those that a later call failed.

import { CodeView } from "../common/code-view.js";
import { empty, fill, h } from "../common/dom.js";
import { count, placeName } from "../common/format.js";
import { highlight } from "../common/highlight.js";
import { note } from "../common/router.js";
import { linkTo } from "../common/run.js";
import { jsonOf } from "../common/store.js";
import { filterBox, limited, placeLink, spacer, toggle, toolbar, variantSelect } from "./parts.js";

/** Returns each guard as {line, kind, text, place}. `line` counts them in the order in which they are checked. */
export async function guardsOf(variant, raw) {
  if (variant.guards == null) return [];
  const { rows, places } = await jsonOf(variant.guards);
  return rows.map(([kind, text, place, readable], at) => ({
    line: at + 1,
    kind,
    text: raw ? text : readable,
    place: places[place],
  }));
}

function reasonCard(variant, { text, place, label }, words, other, guard) {
  const unrecorded = label ? `${label}, which was compiled before recording began` : "an earlier variant";
  const chip = other ? h("a.chip", { href: linkTo(other, "guards", { guard }) }, other.label) : unrecorded;
  const where = place && [", at ", placeLink(variant.process, place)];
  return h("section.facts.event", h("p", words, chip, where), h("pre", text));
}

function recompileFacts(variant, refusals) {
  const { process } = variant;
  const previous = process.byId.get(variant.previous);
  const comparison = linkTo(variant, "diff", { stage: "guards", "from-variant": previous?.id });
  return [
    h("h4", variant.state === "limit" ? "Why it was to be compiled" : "Why it was compiled"),
    variant.change && h("p.inset.change", `${variant.change}.`),
    variant.reasons.length
      ? limited(variant.reasons, 5, (reason) =>
          reasonCard(variant, reason, "A guard failed in ", process.byId.get(reason.variant), reason.guard),
        )
      : h("p.inset.muted", previous ? "The record gives no reason." : "It is the first variant."),
    previous && h("p.inset", h("a", { href: comparison }, `Compare with the guards of ${previous.label} →`)),
    h("h4", "Calls that failed its guards"),
    refusals.length
      ? limited(refusals, 5, ({ reason, later }) => reasonCard(variant, reason, "This led to ", later, null))
      : h("p.inset.muted", "None that led to a recompile."),
  ];
}

function listing(guards, failed, selected) {
  const row = (guard) => ({
    ...guard,
    parts: () => [
      h("span.guard-kind", { title: guard.kind }, failed.has(guard.line) ? "FAILED" : guard.kind),
      highlight(guard.text, "python"),
    ],
  });
  const heading = (place) => (place ? `${placeName(place)}   ${place.code}` : "Not tied to a line");
  const failedFirst = [...guards].sort((a, b) => failed.has(b.line) - failed.has(a.line));
  const groups = [...Map.groupBy(failedFirst, (guard) => heading(guard.place))];
  const hasFailed = ([, members]) => members.some((guard) => failed.has(guard.line));
  const rank = (group) => (hasFailed(group) ? 0 : group[1][0].place ? 1 : 2);
  const rows = groups.sort((a, b) => rank(a) - rank(b)).flatMap(([text, members]) => [{ text }, ...members.map(row)]);
  const decorate = ({ line }) => ({ classes: failed.has(line) && "failed" });
  const onSelect = (line) => {
    note({ guard: line });
    code.show({ selected: line });
  };
  const code = new CodeView(rows, { label: "Guards", decorate, onSelect });
  code.show({ selected, target: selected ?? [...failed][0] });
  return code.element;
}

/** An export has no variants to choose between, so its conditions are what the exported program assumes. */
async function assumptionsOf(variant) {
  const card = ({ text, place }) =>
    h(
      "article.finding.amber",
      h("header", place && placeLink(variant.process, place)),
      h("h3", text),
      place?.code && h("pre", highlight(place.code, "python")),
    );
  const all = await guardsOf(variant, false);
  const none = "The record has no condition that torch.export took from the example's data.";
  return [
    h(
      "div.page",
      h("h2", "What the export assumes"),
      variant.assumptions.length ? limited(variant.assumptions, 20, card) : h("p.muted", none),
    ),
    all.length > 0 && h("div.body", listing(all, new Set(), null)),
  ];
}

export async function guards(process, parameters) {
  const refused = process.variants.flatMap((later) => later.reasons).find((reason) => reason.variant)?.variant;
  const variant = process.variant(parameters.variant ?? refused);
  if (!variant) return empty("Nothing was compiled.");
  if (variant.is_export) return [toolbar(variantSelect(variant, "guards")), await assumptionsOf(variant)];
  const all = await guardsOf(variant, "raw" in parameters);
  const refusals = process.variants.flatMap((later) =>
    later.reasons.filter((reason) => reason.variant === variant.id).map((reason) => ({ reason, later })),
  );
  const failed = new Set(refusals.flatMap(({ reason }) => reason.guard ?? []));
  const body = h("div.body");
  const draw = (filter = "") => {
    const found = all.filter((guard) => `${guard.kind} ${guard.text}`.toLowerCase().includes(filter.toLowerCase()));
    const lacking = variant.notes[0] ?? "The record has no guards for this variant.";
    const none = all.length ? "No guard matches." : lacking;
    fill(body, found.length ? listing(found, failed, Number(parameters.guard) || null) : empty(none));
  };
  draw();
  return [
    toolbar(
      variantSelect(variant, "guards", { raw: parameters.raw }),
      filterBox(count(all.length, "guard"), null, draw),
      toggle("Raw", parameters, "raw", "Show guards in Dynamo's words"),
      spacer(),
      h("span.hint", "A call uses this variant only if every guard holds."),
    ),
    h("div.split.wide-aside", body, h("aside", recompileFacts(variant, refusals))),
  ];
}
