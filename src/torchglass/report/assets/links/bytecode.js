// Listings of bytecode, and which line of the decompiled source each instruction became.

import { align } from "../common/align.js";

const NAMED = /^(LOAD|STORE|DELETE)_(FAST|GLOBAL|ATTR|METHOD|DEREF|NAME|CONST|SMALL_INT)/;
const WORD = /'[^']*'|"[^"]*"|\w+/g;

export function instructionsIn(lines) {
  return lines.map((text, index) => {
    const [offset, userLine, operation = "", argument = ""] = text.split("\t");
    return {
      line: index + 1,
      shown: offset,
      text: `${operation.padEnd(18)} ${argument}`,
      userLine: Number(userLine),
      operation,
      argument,
    };
  });
}

/** The words of a line in the order in which they are evaluated, which puts the target of an assignment last. */
function wordsOf(text) {
  const [, target = "", value] = text.match(/^\s*([\w, ]+ = )?(.*)/);
  return /^(#|def )/.test(value) ? [] : (`${value} ${target}`.match(WORD) ?? []);
}

/** For each instruction, a line of the source: names and constants are matched, and the rest go with those. */
export function sourceLines(instructions, lines) {
  const words = lines.flatMap((text, index) => wordsOf(text).map((word) => ({ word, line: index + 1 })));
  const named = instructions.flatMap(({ operation, argument }, at) =>
    NAMED.test(operation) ? (argument.match(WORD) ?? []).map((word) => ({ word, at })) : [],
  );
  const pairs = align(
    named.map(({ word }) => word),
    words.map(({ word }) => word),
  );
  const matched = new Map(pairs.map(([i, j]) => [named[i].at, words[j].line]));
  let line = null;
  return instructions.map((_, at) => {
    line = matched.get(at) ?? line;
    return line;
  });
}
