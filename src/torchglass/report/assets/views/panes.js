// Shows the stages side by side. Selecting a line in one lights its counterparts in the others.

import { empty, fill, h, iconButton, select } from "../common/dom.js";
import { change, note } from "../common/router.js";
import { listingChoices, listingOf } from "../common/run.js";
import { hasGuesses, linksOf } from "../links/links.js";
import { ListingPane, SourcePane } from "./pane.js";
import { guessNotice, spacer, stateBadges, toggle, toolbar, variantSelect } from "./parts.js";

const USUAL = ["source", "transformed", "captured", "forward", "post-grad", "kernels", "backward"];
const MOST_AT_FIRST = 6;
const BY_NAME = "Links to transformed bytecode are guessed from names and constants.";

function keysToShow(variant, parameters, selectedKey) {
  const has = (key) => key === "source" || listingOf(variant, key);
  const asked = [...new Set(parameters.panes?.split(",").filter(has))];
  const keys = asked.length ? asked : USUAL.filter(has).slice(0, MOST_AT_FIRST);
  if (keys.length < 2 && !asked.length) keys.push(...variant.listings.slice(0, 2).map((listing) => listing.key));
  if (!has(selectedKey) || keys.includes(selectedKey)) return keys;
  // Following a link to the backward turns the other panes that way too.
  const turned = (key) => (key === "forward" ? "backward" : has(`${key}-backward`) ? `${key}-backward` : key);
  const shown = [...new Set(listingOf(variant, selectedKey)?.backward ? keys.map(turned).filter(has) : keys)];
  return shown.includes(selectedKey) ? shown : [...shown.slice(0, MOST_AT_FIRST - 1), selectedKey];
}

export async function panes(process, parameters) {
  const variant = process.variant(parameters.variant);
  if (!variant) return empty("Nothing was compiled.");
  const [selectedKey, selectedLine] = parameters.at?.split(":") ?? [];
  const keys = keysToShow(variant, parameters, selectedKey);
  const links = await linksOf(variant, (listing) => keys.includes(listing.key));
  const hint = h("span.hint", "Select a line to light its counterparts.");

  const choose = async (key, line) => {
    const selection = shown.get(key)?.selectionAt(line);
    if (!selection) return;
    const inView = (found) => new Map([...found].filter(([listing]) => shown.has(listing.key)));
    const isLoose = hasGuesses({ ...selection, nodes: inView(selection.nodes), calls: inView(selection.calls) });
    hint.title = [shown.has("bytecode") && BY_NAME, isLoose && guessNotice(variant, "Dotted")]
      .filter(Boolean)
      .join(" ");
    fill(hint, hint.title);
    await Promise.all([...shown].map(([other, pane]) => pane.show(selection, other === key ? line : null)));
  };
  const paneFor = (key) => {
    const onSelect = (line) => {
      note({ variant: variant.id, at: `${key}:${line}`, file: key === "source" ? shown.get(key).path : null });
      choose(key, line);
    };
    return key === "source"
      ? new SourcePane({ links, onSelect })
      : new ListingPane({ links, onSelect, listing: listingOf(variant, key), raw: "raw" in parameters });
  };
  const shown = new Map(keys.map((key) => [key, paneFor(key)]));
  await Promise.all([...shown.values()].map((pane) => pane.open(parameters.file)));
  await choose(selectedKey, Number(selectedLine));

  const choices = [{ value: "source", label: "Source" }, ...listingChoices(variant.listings)];
  const arrange = (wanted) => {
    const at = wanted.includes(currentKey()) ? {} : { at: null };
    change({ variant: variant.id, panes: [...new Set(wanted)].join(), ...at });
  };
  const currentKey = () => [...shown].find(([, pane]) => pane.code?.selected)?.[0];
  const frame = ([key, pane]) =>
    h(
      "section.pane",
      { "data-pane": key },
      h(
        "header",
        { title: pane.listing && [pane.listing.meaning, pane.listing.file].filter(Boolean).join("\n") },
        select("Contents of the pane", choices, key, (other) =>
          arrange(keys.map((each) => (each === key ? other : each === other ? key : each))),
        ),
        pane.tally,
        spacer(),
        pane.tools,
        keys.length > 1 && [
          iconButton("wide", "Show only this pane", () => arrange([key])),
          iconButton("close", "Close this pane", () => arrange(keys.filter((each) => each !== key))),
        ],
      ),
      pane.body,
    );
  const absent = choices.filter((choice) => !keys.includes(choice.value));
  const whyAbsent = variant.absent.map((why) => h("p", why));
  const presets = {
    Forward: USUAL.slice(0, MOST_AT_FIRST),
    Backward: listingOf(variant, "backward") && ["source", "backward", "post-grad-backward", "kernels-backward"],
    Bytecode: listingOf(variant, "bytecode") && ["source", "original-bytecode", "transformed", "bytecode"],
  };
  const offered = Object.entries(presets).filter(([, wanted]) => wanted);
  const preset = ([name, wanted]) => {
    const isShown = wanted
      .filter((key) => choices.some((choice) => choice.value === key))
      .every((key) => shown.has(key));
    return h("button", { onclick: () => arrange(wanted), "aria-pressed": String(isShown) }, name);
  };
  return [
    toolbar(
      variantSelect(variant, "panes", { panes: parameters.panes, raw: parameters.raw }),
      stateBadges(variant),
      offered.length > 1 && h("span.joined", offered.map(preset)),
      absent.length > 0 &&
        select("Add a pane", [{ value: "", label: "Add a pane" }, ...absent], "", (key) => arrange([...keys, key])),
      toggle("Raw", parameters, "raw", "Show graphs and transformed code in full, as they are in their files"),
      spacer(),
      hint,
    ),
    variant.notes.length > 0 && h("p.notice", variant.notes.join(" ")),
    h("div.panes", { style: `--columns:${keys.length === 4 ? 2 : Math.min(keys.length, 3)}` }, [...shown].map(frame)),
    whyAbsent.length > 0 && h("details.absent", h("summary", "Stages that are absent"), whyAbsent),
  ];
}
