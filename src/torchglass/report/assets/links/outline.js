// Finds what links are made of in a listing's lines: the nodes of a graph, and the kernels and calls of a wrapper.

const ORIGIN = /^\s*#.* File: (.+?):(\d+) in \S+, code: ?(.*)/;
const DEFINITION = /^\s+(\w+)(?: ?: (?:"[^"]*"|[^="]+?))? = (.*)/;
const RESULT_AFTER_STATEMENT = /; {2}(\w+)(?:: "[^"]*")? = (?!None$)\w+(?:;|$)/;
const SYMBOLS = { "+": "add", "-": "sub", "*": "mul", "/": "div", "**": "pow", "@": "mm" };

function operatorOf(value) {
  const call = value.match(/^([\w.]+)\(/);
  return call ? call[1].split(".").at(-1) : SYMBOLS[value.split(" ")[1]];
}

/** Each is {line, heading, name, operator, place, code}, and has `module` and `stack` if those were recorded. */
export function nodesIn(lines, origins) {
  const nodes = [];
  const stacks = origins?.stacks.map((stack) => stack.map((at) => origins.places[at]).filter(Boolean));
  let [origin, run, scope] = [{}, null, null];
  lines.forEach((text, index) => {
    const comment = text.match(ORIGIN);
    const subgraph = text.match(/^\s+class (\w+)\(/);
    if (comment)
      origin = { place: { file: comment[1], line: Number(comment[2]) }, code: comment[3], heading: index + 1 };
    else if (subgraph) [origin, run, scope] = [{}, null, subgraph[1]];
    else if (/^\s*# .*No stacktrace/.test(text)) origin = {};
    else if (!/^\s*(#|return\b)/.test(text)) {
      const [, assigned, value = ""] = text.match(DEFINITION) ?? [];
      const name = text.match(RESULT_AFTER_STATEMENT)?.[1] ?? assigned;
      if (!name || /^[LG]_\w+$/.test(value)) return;
      if (!scope && origins && Object.hasOwn(origins.runs, name)) run = origins.runs[name];
      const recorded = run && { module: origins.modules[run[0]], stack: stacks[run[1]] };
      nodes.push({
        line: index + 1,
        name: scope ? `${scope}.${name}` : name,
        operator: operatorOf(value),
        ...origin,
        ...recorded,
      });
    }
  });
  return nodes;
}

/** Each call is {line, name, mark, sources, definition}, where a definition is {from, to, fragment}. */
export function callsIn(lines) {
  const definitions = new Map();
  const calls = [];
  let [open, said] = [null, { fragment: [] }];
  lines.forEach((text, index) => {
    const line = index + 1;
    if (open) {
      open.to = line;
      if (text.startsWith("'''")) open = null;
      return;
    }
    const [, defined] = text.match(/^(\w+) = async_compile\./) ?? [];
    const [, called] = text.match(/^\s+(?:\w+ = )?([\w.]+?)(?:\.run)?\(/) ?? [];
    if (defined) {
      const definition = { from: line, to: line, fragment: said.fragment };
      definitions.set(defined, definition);
      [open, said] = [text.endsWith("'''") ? definition : null, { fragment: [] }];
    } else if (definitions.has(called) || /^(extern_kernels|torch\.ops|aten)\./.test(called)) {
      calls.push({
        line,
        name: called,
        mark: said.mark,
        sources: said.sources ?? [],
        definition: definitions.get(called),
      });
      said = { fragment: [] };
    } else {
      said.mark = text.match(/# \[Provenance debug handles\] (\S+)/)?.[1] ?? said.mark;
      said.sources =
        text
          .match(/# .*Source Nodes: \[(.*?)\]/)?.[1]
          .split(", ")
          .filter(Boolean) ?? said.sources;
      said.fragment.push(...(text.match(/^# +%(\w+) .*= call_function/)?.slice(1) ?? []));
    }
  });
  return calls;
}
