// Draws the report's frame: the bar at the top, the keys, and the view that the URL names.

import { definitions, empty, fill, h, icon, isShortcut, select } from "./common/dom.js";
import { change, go, href, note, route, start } from "./common/router.js";
import { isSeveral, processAt, processChoices } from "./common/run.js";
import { data } from "./common/store.js";
import { themeButton, toggleTheme } from "./common/theme.js";
import { config } from "./views/config.js";
import { diff } from "./views/diff.js";
import { graph } from "./views/graph.js";
import { guards } from "./views/guards.js";
import { overview } from "./views/overview.js";
import { panes } from "./views/panes.js";
import { ranks } from "./views/ranks.js";
import { runTime } from "./views/run-time.js";
import { search } from "./views/search.js";
import { source } from "./views/source.js";
import { timeline } from "./views/timeline.js";

const TABS = {
  overview,
  ...(data.run_time && { "run-time": runTime }),
  ...(data.tuned ? { source } : { source, panes, graph, guards, diff, timeline }),
  ...(isSeveral && { ranks }),
  ...(!data.tuned && { config }),
};
const KEYS = {
  "1 to 9, and 0": "Go to a view, in the order of the tabs",
  "/": "Search everything",
  "[ and ]": "Previous or next variant",
  "j and k": "Next or previous line, finding or result",
  Tab: "Next pane or control",
  n: "In a pane, scroll to the next lit lines",
  Arrows: "In a graph, walk along the edges",
  Enter: "In a graph, close or open the node's group",
  "+, - and 0": "Zoom in, out, or to the whole",
  f: "In a graph, find a node",
  t: "Light or dark",
  "?": "These keys",
};

const [nav, chooser, main] = [h("nav"), h("span"), h("main", { tabindex: -1 })];
const box = h("input.search", {
  type: "search",
  placeholder: "Search   /",
  "aria-label": "Search",
  oninput: searchFor,
  onkeydown: leaveBox,
});
const keyList = definitions(KEYS, (keys) => h("kbd", keys));
const help = h("dialog", { onclick: () => help.close() }, keyList);
let [process, variant, latestRequest] = [null, null, 0];

async function show() {
  const request = ++latestRequest;
  const { view, parameters } = route();
  const name = view === "search" || Object.hasOwn(TABS, view) ? view : "overview";
  main.setAttribute("aria-busy", "true");
  let body;
  try {
    const wanted = await processAt(parameters.process);
    const absent = await absentFrom(parameters);
    [process, variant] = [wanted, absent ? null : (parameters.variant ?? (wanted === process ? variant : null))];
    drawBar(name);
    body = absent
      ? empty(absent, ["The link may be for another report. ", h("a", { href: process.link(name) }, "Show this view")])
      : await { ...TABS, search }[name](process, parameters);
    if (parameters.lacks) body = [h("p.notice", `${process.name} never compiled ${parameters.lacks}.`), body];
  } catch (error) {
    body = empty("This view could not be drawn.", String(error));
    reportError(error);
  }
  if (request !== latestRequest) return;
  fill(main, body).removeAttribute("aria-busy");
  if (name === "search" && box.value !== parameters.q) box.value = parameters.q ?? "";
  if (name !== "search") box.value = "";
  if (document.hasFocus() && !(name === "search" && document.activeElement === box)) {
    (
      main.querySelector(`[data-pane="${CSS.escape(parameters.at?.split(":")[0])}"] .scroller`) ??
      main.querySelector(".scroller, .canvas, .flames, .page") ??
      main
    ).focus();
  }
}

/** Says which process or variant the URL names that this report does not have. No other may be shown in its place. */
async function absentFrom(parameters) {
  for (const side of ["", "from-"]) {
    const number = parameters[`${side}process`] ?? parameters.process;
    if (number != null && !data.processes[number]) return `This report has no process ${number}.`;
    const [owner, id] = [await processAt(number), parameters[`${side}variant`] ?? (side ? null : parameters.only)];
    if (id != null && !owner.byId.has(id)) return `${isSeveral ? owner.name : "This report"} has no variant ${id}.`;
  }
  return null;
}

/** The views of one variant open on the one that was last in view, and on the selected line of the source. */
function linkToTab(name) {
  const { view, parameters } = route();
  const { file, at } = parameters;
  const line =
    view === "panes" ? at?.match(/^source:(\d+)$/)?.[1] : ["source", "graph"].includes(view) && parameters.line;
  const [latest, there] = [
    process.byId.has(parameters.variant) ? parameters.variant : variant,
    process.file(file)?.variants[line] ?? [],
  ];
  const chosen = there.includes(latest) ? latest : (there[0] ?? latest);
  const place =
    file && line && { source: { file, line }, graph: { file, line }, panes: { file, at: `source:${line}` } }[name];
  return process.link(name, { variant: ["panes", "graph", "guards", "diff"].includes(name) ? chosen : null, ...place });
}

/** Turns to another process, and stays with the function that is in view. */
async function chooseProcess(number) {
  const shown = process.byId.get([...main.querySelectorAll("select[aria-label=Variant]")].at(-1)?.value);
  const twin = shown && (await processAt(number)).twinOf(shown);
  const { view, parameters } = route();
  const [lacks, name] = [shown && !twin ? shown.function : null, view === "timeline" ? "only" : "variant"];
  const owner = parameters["from-variant"] && process.number;
  const ofDiff = view === "diff" && { function: lacks, "from-process": parameters["from-process"] ?? owner };
  change({ process: number, [name]: twin?.id, ...(ofDiff || { lacks }) });
}

function drawBar(current) {
  const title = (name) => name[0].toUpperCase() + name.slice(1).replace("-", " ");
  const tab = (name) => h("a", { href: linkToTab(name), "aria-current": name === current && "page" }, title(name));
  fill(nav, Object.keys(TABS).map(tab));
  fill(chooser, isSeveral && select("Process", processChoices, process.number, chooseProcess));
}

function searchFor() {
  if (route().view !== "search") return go(process.link("search", { q: box.value }));
  note({ q: box.value }); // One step of the history for the whole search, and not one for each letter.
  return show();
}

function leaveBox(event) {
  if (event.key === "Enter" || event.key === "ArrowDown") stepThroughStops(1, event);
  else if (event.key === "Escape") main.focus();
}

function stepThroughStops(by, event) {
  const stops = [...main.querySelectorAll(".stop")];
  event.preventDefault();
  stops[Math.max(0, stops.indexOf(document.activeElement) + by)]?.focus();
}

function stepThroughVariants(by) {
  const menu = [...main.querySelectorAll("select[aria-label=Variant]")].at(-1);
  if (!menu?.options[menu.selectedIndex + by]) return;
  menu.selectedIndex += by;
  menu.dispatchEvent(new Event("change"));
}

addEventListener("keydown", (event) => {
  if (!isShortcut(event) || event.defaultPrevented || !process) return;
  const tab = Object.keys(TABS)["1234567890".indexOf(event.key)];
  const action = {
    "/": () => box.focus(),
    "?": () => (help.open ? help.close() : help.showModal()),
    "[": () => stepThroughVariants(-1),
    "]": () => stepThroughVariants(1),
    j: () => stepThroughStops(1, event),
    k: () => stepThroughStops(-1, event),
    t: toggleTheme,
  }[event.key];
  if (tab || action) event.preventDefault();
  if (tab) go(linkToTab(tab));
  else action?.();
});

const brand = h("a.brand", { href: href("overview") }, icon("logo"), "torchglass");
const subject = h("span.subject", { title: data.title }, data.title);
document.body.append(h("header.top", brand, subject, nav, chooser, box, themeButton()), main, help);
start(show, () => process && drawBar(route().view));
