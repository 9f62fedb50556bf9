// Builds the page of `torchglass show`: a tab for each graph, with its code beside it.

import { CodeView } from "./common/code-view.js";
import { empty, fill, h, icon, isShortcut } from "./common/dom.js";
import { go, href, note, route, start } from "./common/router.js";
import { data, jsonOf, linesOf } from "./common/store.js";
import { themeButton, toggleTheme } from "./common/theme.js";
import { GraphView } from "./graph/view.js";

const SIGNS = { "+": "added", "-": "removed" };

const nav = h("nav");
const main = h("main");

function currentTab() {
  const number = Number(route().parameters.tab);
  return data.tabs[number] ? number : data.tabs.length - 1;
}

async function tabBody(tab) {
  const lines = tab.code == null ? [] : await linesOf(tab.code);
  const facts = h("div.node-facts");
  let graph = null;
  const code = new CodeView(CodeView.numbered(lines), {
    language: tab.language,
    label: "Code",
    decorate: ({ text }) => ({ classes: SIGNS[text[0]] }),
    onSelect: (line) => {
      graph?.chooseWhere((node) => node.line === line);
      code.show({ selected: line });
    },
  });
  if (tab.drawing == null) {
    return [data.undrawn && h("p.notice", data.undrawn), lines.length ? code.element : empty("There is no graph.")];
  }
  graph = new GraphView(await jsonOf(tab.drawing), (node) => {
    fill(facts, node && graph.facts(node, node.text));
    code.show({ selected: node?.line });
    note({ node: node?.name }, "graph");
  });
  const wanted = route().parameters.node;
  if (wanted) graph.chooseWhere((node) => node.name === wanted);
  return h("div.split", graph.element, h("aside.with-code", lines.length > 0 && code.element, facts));
}

async function show() {
  const number = currentTab();
  const tab = data.tabs[number];
  const link = ({ title }, at) =>
    h("a", { href: href("graph", { tab: at }), "aria-current": at === number && "page" }, title);
  fill(nav, data.tabs.map(link));
  const body = tab ? [tab.note && h("p.notice.plain", tab.note), await tabBody(tab)] : empty("There is no graph.");
  if (number === currentTab()) fill(main, body);
}

addEventListener("keydown", (event) => {
  if (!isShortcut(event)) return;
  const tab = { "[": currentTab() - 1, "]": currentTab() + 1 }[event.key] ?? Number(event.key) - 1;
  if (data.tabs[tab]) go(href("graph", { tab }));
  else if (event.key === "t") toggleTheme();
});

const brand = h("span.brand", icon("logo"), "torchglass");
document.body.append(h("header.top", brand, h("span.subject", data.title), nav, themeButton()), main);
start(show);
