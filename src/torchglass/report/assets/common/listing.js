// Spells the lines of a listing as a view wants them. report/contents.py describes the marks in a graph's text.

const [START, SHORT, END, UNFOLDED] = ["\x01", "\x02", "\x03", "\x04"];
const PIECE = new RegExp(`${START}([^${SHORT}]*)${SHORT}([^${END}]*)${END}`, "g");

/** Returns a line of a graph as PyTorch printed it if `raw`, and otherwise in its short form, which may be empty. */
export const spelled = (line, raw) => line.split(UNFOLDED)[0].replace(PIECE, raw ? "$1" : "$2");

/** Returns the lines that a diff shows for a line of a graph: one for each input or output, or a whole statement. */
export function unfolded(line, raw) {
  const [whole, ...parts] = line.split(UNFOLDED);
  return (parts.length ? parts.filter(Boolean) : [whole])
    .map((part) => spelled(part, raw))
    .filter((text) => raw || text);
}
