// Shows the compiler's phases as a flame chart and as a table, and exports them for Perfetto.

import { empty, fill, h, isShortcut, select } from "../common/dom.js";
import { duration } from "../common/format.js";
import { go } from "../common/router.js";
import { linkTo, processAt, variantName } from "../common/run.js";
import { data, jsonOf } from "../common/store.js";
import { figureCells, limited, phaseLegend, shareBar, spacer, toneOfPhase, toolbar } from "./parts.js";

const ROW = 22;
const TICKS = 10;
const MICROSECONDS = 1e6;

/** Adds each span's row, its phase if it has only its parent's, and the time that is its own. */
function nested(events) {
  const spans = [];
  let rows = 0;
  for (const [, thread] of [...Map.groupBy(events, (event) => event.tid)].sort(([a], [b]) => a - b)) {
    const [around, top] = [[], rows];
    for (const event of thread.filter((each) => each.dur > 0)) {
      const parent = around[event.depth - 1];
      const cat = event.cat || (parent?.cat ?? "Dynamo");
      const span = { ...event, cat, end: event.ts + event.dur, own: event.dur, row: top + event.depth };
      if (parent) parent.own -= span.dur;
      around[event.depth] = span;
      rows = Math.max(rows, span.row + 1);
      spans.push(span);
    }
  }
  return spans.sort((a, b) => a.ts - b.ts);
}

/** Returns round times between two others, in microseconds, each with its label. */
function ticksBetween(from, to) {
  const power = 10 ** Math.floor(Math.log10((to - from) / TICKS));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((each) => (to - from) / each <= TICKS);
  const first = Math.ceil(from / step);
  return Array.from({ length: Math.ceil(to / step) - first }, (_, at) => (first + at) * step).map((time) => ({
    time,
    label: to < MICROSECONDS ? `${time / 1000} ms` : `${time / MICROSECONDS} s`,
  }));
}

async function exportForPerfetto() {
  const traceEvents = [];
  for (const pid of data.processes.keys()) {
    const process = await processAt(pid);
    traceEvents.push({ ph: "M", name: "process_name", pid, args: { name: process.name } });
    for (const { depth: _, ...event } of await jsonOf(process.timeline)) {
      const variant = process.byId.get(event.args.variant);
      traceEvents.push({
        ...event,
        ph: event.dur ? "X" : "i",
        pid,
        args: { ...event.args, variant: variant && variantName(variant) },
      });
    }
  }
  const href = URL.createObjectURL(new Blob([JSON.stringify({ traceEvents })], { type: "application/json" }));
  h("a", { href, download: "torchglass_timeline.json" }).click();
}

function chart(process, spans) {
  const whole = [spans[0].ts, spans.reduce((last, span) => Math.max(last, span.end), 0)];
  const lowest = spans.reduce((most, span) => Math.max(most, span.row), 0);
  let [from, to] = whole;
  const zoom = (start, end) => {
    const length = Math.min(Math.max(end - start, 100), whole[1] - whole[0]);
    from = Math.max(whole[0], Math.min(start, whole[1] - length));
    to = from + length;
    draw();
  };
  const zoomAbout = (factor, share) => {
    const at = from + (to - from) * share;
    zoom(at - (at - from) * factor, at + (to - at) * factor);
  };
  const shift = (share) => zoom(from + (to - from) * share, to + (to - from) * share);
  const placed = (span, row) => {
    const [left, right] = [span.ts, span.end].map(
      (time) => (100 * (Math.max(from, Math.min(time, to)) - from)) / (to - from),
    );
    return `left:${left}%;width:${right - left}%;top:${row * ROW + 26}px`;
  };
  const labelled = (span, text) => span.dur > (to - from) / 22 && text;
  const bar = (span) => {
    const title = `${span.name}: ${duration(span.dur / MICROSECONDS)}`;
    return h(
      `span.span.${toneOfPhase(span.cat)}`,
      { style: placed(span, span.row + 1), title, onclick: () => zoom(span.ts, span.end) },
      labelled(span, span.name),
    );
  };
  const owner = (span) => {
    const variant = process.byId.get(span.args.variant);
    return (
      variant &&
      h(
        "a.span.owner",
        { style: placed(span, 0), href: linkTo(variant, "panes"), title: variantName(variant) },
        span.dur > (to - from) / 8 ? variantName(variant) : span.dur > (to - from) / 40 && variant.label,
      )
    );
  };
  const tick = ({ time, label }) =>
    h("span.tick", { style: `left:${(100 * (whole[0] + time - from)) / (to - from)}%` }, label);
  const draw = () => {
    const visible = spans.filter((span) => span.end > from && span.ts < to && span.dur > (to - from) / 1500);
    fill(
      element,
      ticksBetween(from - whole[0], to - whole[0]).map(tick),
      visible.filter((span) => !span.depth).map(owner),
      visible.map(bar),
    );
  };
  const onwheel = (event) => {
    const { left, width } = element.getBoundingClientRect();
    if (event.ctrlKey || event.metaKey)
      zoomAbout(Math.exp(Math.sign(event.deltaY) / 6), (event.clientX - left) / width);
    else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) shift(event.deltaX / width);
    else return;
    event.preventDefault();
  };
  const keys = {
    "+": () => zoomAbout(0.5, 0.5),
    "-": () => zoomAbout(2, 0.5),
    0: () => zoom(...whole),
    ArrowLeft: () => shift(-0.2),
    ArrowRight: () => shift(0.2),
  };
  const onkeydown = (event) => {
    if (!(isShortcut(event) && keys[event.key])) return;
    event.preventDefault();
    keys[event.key]();
  };
  const element = h("div.flames", { tabindex: 0, style: `height:${(lowest + 2) * ROW + 32}px`, onwheel, onkeydown });
  draw();
  return { element, reset: keys[0] };
}

function table(spans) {
  const sum = (alike, key) => alike.reduce((total, span) => total + Math.max(span[key], 0), 0) / MICROSECONDS;
  const rows = [...Map.groupBy(spans, (span) => span.name)]
    .map(([name, alike]) => ({
      name,
      cat: alike[0].cat,
      calls: alike.length,
      own: sum(alike, "own"),
      total: sum(alike, "dur"),
    }))
    .sort((a, b) => b.own - a.own);
  const row = ({ name, cat, calls, own, total }) =>
    h(
      "div.step",
      h("code", name),
      shareBar(toneOfPhase(cat), own / rows[0].own),
      figureCells(duration(own), duration(total), calls),
    );
  const heads = h("div.step.heads", h("span", "Step"), h("span"), figureCells("Own time", "In all", "Calls"));
  return h("section.card", heads, limited(rows, 12, row));
}

export async function timeline(process, parameters) {
  const only = process.byId.get(parameters.only);
  const spans = nested((await jsonOf(process.timeline)).filter((event) => !only || event.args.variant === only.id));
  const choices = [{ value: "", label: "All variants" }, ...process.variantChoices];
  const chooser = select("Variant", choices, only?.id ?? "", (id) =>
    go(process.link("timeline", { only: id || null })),
  );
  if (!spans.length) return [toolbar(chooser), empty("The record has no timings.")];
  const { element, reset } = chart(process, spans);
  const phases = Map.groupBy(
    (only ? [only] : process.variants).flatMap((variant) => Object.entries(variant.phases)),
    ([name]) => name,
  );
  return [
    toolbar(
      chooser,
      h("button", { onclick: reset }, "Zoom out"),
      h("span.hint", "Click a span to zoom in."),
      spacer(),
      h(
        "button",
        { onclick: exportForPerfetto, title: "Saves a trace that Perfetto and chrome://tracing open" },
        "Export for Perfetto",
      ),
    ),
    h(
      "div.page",
      h(
        "section.card.chart",
        phaseLegend([...phases].map(([name, parts]) => [name, parts.reduce((sum, part) => sum + part[1], 0)])),
        element,
      ),
      table(spans),
    ),
  ];
}
