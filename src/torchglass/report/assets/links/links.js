// Works out what corresponds to what, across the listings of one variant.
//
// A selection is {places, nodes, calls}: lines of source, nodes by graph, and calls by wrapper. Each is mapped to "lit",
// or to "near" for a caller or a guess.

import { placeKey } from "../common/format.js";
import { jsonOf, memo } from "../common/store.js";

const optional = (blob) => (blob == null ? null : jsonOf(blob));
const own = (table, key) => (table && Object.hasOwn(table, key) ? table[key] : null);
const each = (items, strength) => new Map(items.map((item) => [item, strength]));
const isCaptured = (listing) => listing.key.startsWith("captured");
const homeOf = (node) => `${placeKey(node.place)} ${node.module}`;

/** Says which post-grad nodes each call computes. Before Inductor marked each call, it tracked only kernels' names. */
function attribute(calls, { byHandle, byName }) {
  for (const [name, alike] of Map.groupBy(calls, (call) => call.name)) {
    const ofAnyCall = own(byName, name);
    for (const call of alike) {
      const fragment = call === alike[0] && call.kernel?.fragment;
      const exact = own(byHandle, call.handle) ?? (!call.handle && alike.length === 1 ? ofAnyCall : null);
      call.isExact = Boolean(exact);
      call.computes = exact ?? (fragment?.length ? fragment : call.sources.length ? null : ofAnyCall);
    }
  }
}

/** Bounds each call by the nodes of the calls around it. One that names no node most likely computes those between. */
function confine(calls, captured) {
  const lines = new Map(captured.map((node) => [node.name, node.line]));
  const linesOfCall = (call) => call.sources.map((name) => lines.get(name)).filter(Boolean);
  for (const [order, bound, nearest] of [
    [calls, "after", Math.min],
    [[...calls].reverse(), "before", Math.max],
  ]) {
    let limit = null;
    for (const call of order) {
      call[bound] = limit;
      if (linesOfCall(call).length) limit = nearest(...linesOfCall(call));
    }
  }
}

class Links {
  /** These two are by listing, for those that have been read. */
  nodes = new Map();
  calls = new Map();

  /** `provenance` maps each wrapper to what Inductor tracked for it. */
  constructor(variant, provenance) {
    Object.assign(this, { variant, provenance, listings: variant.listings.filter(({ text }) => text != null) });
  }

  /** Reads a listing, after those that its links pass through. */
  read = memo(async (listing) => {
    const captured = this.capturedFor(listing);
    const before = listing.kind === "kernel" && this.graphBefore(listing);
    const needed = [captured, before].filter((other) => other && other !== listing);
    const [outline] = await Promise.all([jsonOf(listing.outline), ...needed.map(this.read)]);
    if (listing.kind === "graph") {
      this.nodes.set(listing, await nodesOf(listing, outline));
      this.complete(listing, this.nodes.get(listing));
    } else if (listing.kind === "kernel") {
      const calls = outline.map((call) => ({ ...call })); // Equal wrappers share one outline.
      attribute(calls, this.provenance.get(listing) ?? {});
      if (!listing.backward) confine(calls, this.nodes.get(captured) ?? []);
      this.calls.set(listing, calls);
    }
  });

  capturedFor(listing) {
    return this.listings.find((other) => other.graph === listing.graph && isCaptured(other));
  }

  /** Returns the last graph before a wrapper, in whose names its kernels are described. */
  graphBefore(wrapper) {
    const suffix = wrapper.key.slice("kernels".length);
    const find = (key) => this.listings.find((listing) => listing.key === key);
    return find(`post-grad${suffix}`) ?? find(wrapper.backward ? "backward" : "forward");
  }

  /** Gives each node its callers. One that was replayed from a cache names another run's line, so goes by its text. */
  complete(listing, nodes) {
    const captured = (this.nodes.get(this.capturedFor(listing)) ?? []).filter((node) => node.place);
    const byCode = Map.groupBy(captured, (node) => node.code);
    const known = memo((code) => {
      const alike = byCode.get(code) ?? [];
      return {
        places: alike.map((node) => node.place),
        stack: [...new Set(alike.flatMap((node) => node.stack ?? []))],
      };
    });
    const linesOfStack = memo((stack) => memo((last) => new Set([...stack.map(placeKey), ...(last ? [last] : [])])));
    const byName = new Map(captured.map((node) => [node.name, node]));
    const tracked = [...this.provenance].find(([wrapper]) => this.graphBefore(wrapper) === listing)?.[1];
    for (const node of nodes) {
      // A pass that makes a node may give it no line, but provenance knows what it was made from.
      const parent = !node.place && byName.get(own(tracked?.nodes, node.name)?.[0]);
      if (parent)
        Object.assign(node, { place: parent.place, code: parent.code, module: parent.module, stack: parent.stack });
      if (node.place && !node.stack && this.variant.replayed) {
        const { places } = known(node.code);
        node.place = places.find((place) => placeKey(place) === placeKey(node.place)) ?? places[0];
      }
      node.lines = linesOfStack(node.stack ?? known(node.code).stack)(node.place && placeKey(node.place));
    }
  }

  fromSource(key) {
    const isFromLine = (node) => node.lines.has(key);
    const nodes = new Map([...this.nodes].map(([listing, all]) => [listing, each(all.filter(isFromLine), "lit")]));
    return { places: new Map([[key, "lit"]]), nodes, calls: this.callsFor(nodes) };
  }

  /** A line of a graph stands for its node, and a comment for all the nodes under it. */
  fromLine(listing, line) {
    const seeds = this.nodes
      .get(listing)
      .filter((node) => (node.line <= line && line <= node.last) || node.heading === line);
    return this.fromNodes(listing, seeds);
  }

  fromNodes(listing, seeds) {
    const nodes = new Map([...this.nodes.keys()].map((other) => [other, this.counterparts(listing, seeds, other)]));
    const places = new Map([
      ...seeds.flatMap((node) => [...node.lines].map((key) => [key, "near"])),
      ...seeds.flatMap((node) => (node.place ? [[placeKey(node.place), "lit"]] : [])),
    ]);
    return { places, nodes, calls: this.callsFor(nodes) };
  }

  /** A line of a wrapper stands for the call on it, or for all calls of the kernel that it is part of. */
  fromWrapperLine(wrapper, line) {
    const isInKernel = ({ kernel }) => kernel?.first <= line && line <= kernel.last;
    const calls = this.calls.get(wrapper).filter((call) => call.line === line || isInKernel(call));
    const computed = new Set(calls.flatMap((call) => call.computes ?? []));
    const listing = computed.size ? this.graphBefore(wrapper) : this.capturedFor(wrapper);
    const isSeed = (node) => (computed.size ? computed.has(node.name) : calls.some((call) => resembles(call, node)));
    const selection = this.fromNodes(listing, (this.nodes.get(listing) ?? []).filter(isSeed));
    const isLoose = !calls.every((call) => call.isExact);
    return { ...selection, isLoose, calls: new Map([[wrapper, each(calls, "lit")]]) };
  }

  /** Matches nodes by name where they keep it or Inductor tracked them, and otherwise by line and module. */
  counterparts(from, seeds, to) {
    if (from === to) return each(seeds, "lit");
    if (from?.graph !== to.graph) return new Map();
    const all = this.nodes.get(to);
    const codes = new Set(seeds.map((node) => node.code));
    const names = this.translated(from, new Set(seeds.map((node) => node.name)), to);
    const exact = all.filter((node) => names.has(node.name) && (from.level !== to.level || codes.has(node.code)));
    return exact.length ? each(exact, "lit") : this.byLine(from, seeds, to);
  }

  /** Matches nodes by line and module. That is certain only if the seeds are all that the line did in the module. */
  byLine(from, seeds, to) {
    const chosen = new Set(seeds.filter((node) => node.place));
    const [places, homes] = [(node) => placeKey(node.place), homeOf].map((keyOf) => new Set([...chosen].map(keyOf)));
    const onTheLines = (listing) => this.nodes.get(listing).filter(({ place }) => place && places.has(placeKey(place)));
    const shared = new Set(onTheLines(from).flatMap((node) => (chosen.has(node) ? [] : [homeOf(node)])));
    const alike = onTheLines(to);
    const closer = alike.filter((node) => homes.has(homeOf(node)));
    const isCertain = (node) => !(shared.has(homeOf(node)) || from.guessed || to.guessed);
    if (!closer.length) return each(alike, "near");
    return new Map(closer.map((node) => [node, isCertain(node) ? "lit" : "near"]));
  }

  translated(from, names, to) {
    if (from.level === to.level) return names;
    if (to.backward) return new Set();
    const tracked = [...this.provenance].filter(([wrapper]) => wrapper.graph === to.graph && !wrapper.backward);
    const pairs = tracked.flatMap(([, found]) => Object.entries(found?.nodes ?? {}));
    return new Set(
      pairs.flatMap(([late, early]) =>
        to.level === "torch" ? (names.has(late) ? early : []) : early.some((name) => names.has(name)) ? [late] : [],
      ),
    );
  }

  callsFor(nodes) {
    const of = (wrapper, calls) => {
      const late = new Map([...(nodes.get(this.graphBefore(wrapper)) ?? [])].map(([node, how]) => [node.name, how]));
      const early = [...(nodes.get(this.capturedFor(wrapper))?.keys() ?? [])];
      const isFor = (call) =>
        call.computes ? call.computes.some((name) => late.has(name)) : early.some((node) => resembles(call, node));
      const isCertain = (call) => call.isExact && call.computes.some((name) => late.get(name) === "lit");
      return new Map(calls.filter(isFor).map((call) => [call, isCertain(call) ? "lit" : "near"]));
    };
    return new Map([...this.calls].map(([wrapper, calls]) => [wrapper, of(wrapper, calls)]));
  }
}

/** Whether any of a selection's links is a guess. */
export function hasGuesses({ isLoose, nodes, calls }) {
  return isLoose || [...nodes.values(), ...calls.values()].some((found) => [...found.values()].includes("near"));
}

/** Guesses whether a call computes a node, from the comment above it or else from the operators in its name. */
function resembles(call, node) {
  if (call.sources.length) return call.sources.includes(node.name);
  const isBetween = node.line >= (call.after ?? 0) && node.line <= (call.before ?? Infinity);
  return isBetween && Boolean(node.operator) && call.words.includes(`_${node.operator}_`);
}

/**
 * Returns a graph's nodes, each as {line, last, name, operator, heading, place, code, module, stack}.
 * Where modules were not recorded, the drawing has those that were inferred.
 */
async function nodesOf(listing, { runs, places, lengths }) {
  const origins = await optional(listing.origins);
  const stacks = origins?.stacks.map((stack) => stack.map((at) => origins.places[at]).filter(Boolean));
  const quoted = places.map(([file, line, code]) => ({ place: { file, line }, code }));
  const drawn = listing.guessed ? (await jsonOf(listing.drawing)).nodes : [];
  const modules = new Map(drawn.map((node) => [node.line, node.module]));
  let recorded = null;
  return runs.flatMap(([heading, place, nodes]) =>
    nodes.map(([offset, name, operator]) => {
      // A name with a dot is in a subgraph, for which nothing is recorded.
      recorded = name.includes(".") ? null : (own(origins?.runs, name) ?? recorded);
      const line = heading + offset;
      const module = origins?.modules[recorded?.[0]] ?? modules.get(line) ?? "";
      const last = line + (lengths[line] ?? 1) - 1;
      return { line, last, name, operator, heading, ...quoted[place], module, stack: stacks?.[recorded?.[1]] };
    }),
  );
}

const unread = memo(async (variant) => {
  const wrappers = variant.listings.filter((listing) => listing.kind === "kernel");
  const tracked = await Promise.all(wrappers.map(async (wrapper) => [wrapper, await optional(wrapper.provenance)]));
  return new Links(variant, new Map(tracked));
});

/** Returns the links of the captured graphs and of the listings that are wanted. To read them all would be slow. */
export async function linksOf(variant, isWanted = () => false) {
  const links = await unread(variant);
  await Promise.all(links.listings.filter((listing) => isCaptured(listing) || isWanted(listing)).map(links.read));
  return links;
}
