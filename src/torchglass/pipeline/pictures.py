"""A `PipelineResult` as graphs, for the viewer and for Graphviz."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from torchglass.pipeline import text
from torchglass.pipeline.listings import Line, Listing
from torchglass.pipeline.options import Options
from torchglass.pipeline.result import GraphStages, PipelineResult, Stage
from torchglass.pipeline.types import shape_text
from torchglass.report.graphs import Graph, Node, to_dot, to_svg
from torchglass.report.viewer import viewer_page

_CHANGES = {"+": "added", "-": "removed"}


def render(result: PipelineResult, options: Options, suffix: str) -> str:
    """The contents of a file of this kind."""
    if suffix == ".html":
        return viewer_page(result.function, _tabs(result, options))
    return (to_svg if suffix == ".svg" else to_dot)(_picture(result, options))


def _tabs(result: PipelineResult, options: Options) -> list[Graph]:
    """One for each step. With graph breaks, it has all the graphs, each in a group."""
    notes = [*result.notes, *(f"graph break at {each.place}: {each.summary}" for each in result.breaks)]
    tabs = []
    for row in zip(*(text.stages(staged, options["diff"]) for staged in result.graphs), strict=True):
        stages = [stage for _, stage in row]
        remarks = {stage.remark for stage in stages}  # Where they differ, each is above its graph's code.
        code = "\n\n".join(_code(result, *pair, options["diff"]) for pair in zip(result.graphs, stages, strict=True))
        nodes = _with_lines(_all_graphs(result, stages, options), code)
        if options["diff"] and any(map(_is_a_diff, stages)):
            earlier = [replace(stage, listing=stage.before or stage.listing) for stage in stages]
            nodes = _with_removed(nodes, _with_lines(_all_graphs(result, earlier, options), code, other_side="+"))
        tabs.append(Graph(row[0][0], nodes, code, _sentences([*(remarks if len(remarks) == 1 else ()), *notes])))
    return tabs or [Graph("parse", (), note=_sentences(notes))]


def _sentences(notes: Sequence[str]) -> str:
    return " ".join(f"{note[0].upper()}{note[1:]}." for note in notes if note)


def _with_lines(nodes: Sequence[Node], code: str, other_side: str = "-") -> tuple[Node, ...]:
    """Tell each node its line, and its change if the code is a diff. The nodes and the code are in the same order."""
    lines, latest, placed = code.splitlines(), 0, []
    for node in nodes:
        later = (at for at in range(latest, len(lines)) if node.text in lines[at] and lines[at][:1] != other_side)
        found = next(later, None) if node.op != "operator" else None
        # The inputs share a line, so its sign says nothing of any one of them.
        change = "" if found is None or node.op == "placeholder" else _CHANGES.get(lines[found][:1], "")
        placed.append(node if found is None else replace(node, line=found + 1, change=change))
        latest = found or latest
    return tuple(placed)


def _with_removed(nodes: Sequence[Node], earlier: Sequence[Node]) -> tuple[Node, ...]:
    """Put each node that a step has removed after the one that it followed, and mark the inputs that are new."""
    names, earlier_names = ({node.name for node in side} for side in (nodes, earlier))
    after: defaultdict[str | None, list[Node]] = defaultdict(list)
    latest = None
    for node in earlier:
        if node.name in names:
            latest = node.name
        else:
            after[latest].append(replace(node, change="removed"))
    marked = (node if node.name in earlier_names else replace(node, change="added") for node in nodes)
    return (*after[None], *(each for node in marked for each in (node, *after[node.name])))


def _is_a_diff(stage: Stage) -> bool:
    return stage.before is not None and not stage.is_unchanged and not stage.kernels


def _picture(result: PipelineResult, options: Options) -> Graph:
    """The last step, or with `--diff`, each step that changed something, side by side."""
    rows = list(zip(*(staged.stages for staged in result.graphs), strict=True))
    if not options["diff"] or not rows:
        return Graph(
            f"{result.function} after {result.steps[-1]}", _all_graphs(result, rows[-1] if rows else (), options)
        )
    changed = [row for row in rows if not all(stage.is_unchanged for stage in row)]
    return Graph(result.function, _beside([(row[0].name, _all_graphs(result, row, options)) for row in changed]))


def _code(result: PipelineResult, staged: GraphStages, stage: Stage, diff: bool) -> str:
    is_diff = diff and _is_a_diff(stage)
    body = text.difference(stage, staged.function, whole=True) if is_diff else text.code_of(stage, staged.function)
    if len(result.graphs) == 1:
        return body
    heading = text.comments(result.title_of(staged) + (f": {stage.remark}" if stage.remark else ""))
    return "\n".join([heading, body, *([text.comments(text.break_text(staged.ended_by))] if staged.ended_by else [])])


def _all_graphs(result: PipelineResult, stages: Sequence[Stage], options: Options) -> tuple[Node, ...]:
    graphs = [_nodes(stage.listing, options) for stage in stages]
    return (
        graphs[0] if len(graphs) == 1 else _beside(list(zip(map(result.title_of, result.graphs), graphs, strict=True)))
    )


def _beside(graphs: Sequence[tuple[str, Sequence[Node]]]) -> tuple[Node, ...]:
    """Several graphs as one, each in a group of its own, with their names kept apart."""
    together = []
    for number, (title, nodes) in enumerate(graphs, 1):
        # An input is labelled with its name, so there the mark must not show.
        names = {n.name: n.name + " " * number if n.op == "placeholder" else f"{number}.{n.name}" for n in nodes}
        for node in nodes:
            inputs = tuple(names[name] for name in node.inputs)
            together.append(replace(node, name=names[node.name], inputs=inputs, group=(title, *node.group)))
    return tuple(together)


def _nodes(listing: Listing, options: Options) -> tuple[Node, ...]:
    nodes = [node for line in listing.lines for node in _plumbed(_node(line), options["beautify"])]
    subgraphs = _beside([(name, _nodes(subgraph, options)) for name, subgraph in listing.subgraphs])
    # A subgraph feeds the node that stands for it, and through that the operator that calls it.
    results = {node.group[0]: node.name for node in reversed(subgraphs) if node.op == "output"}
    nodes = [
        replace(node, inputs=(results[node.target],)) if node.op == "get_attr" and node.target in results else node
        for node in nodes
    ]
    return (*(_with_operators(nodes) if options["function_nodes"] else nodes), *subgraphs)


def _node(line: Line) -> Node:
    shape = None if line.shape is None else shape_text(line.shape)
    name, group, place = "return" if line.op == "output" else line.name, line.origin.group, text.place_of(line)
    return Node(name, line.op, line.target, line.inputs, line.dtype or None, shape, group, place, line.code)


def _plumbed(node: Node, beautify: bool) -> list[Node]:
    """A graph returns a tuple, even of one value."""
    if beautify or node.op != "output":
        return [node]
    return [Node("(tuple)", "call_function", "tuple", node.inputs, text=node.text), replace(node, inputs=("(tuple)",))]


def _with_operators(nodes: Sequence[Node]) -> Iterator[Node]:
    """Each operator once, with an edge into every call of it."""
    calls = [node for node in nodes if node.op.startswith("call")]
    for target in dict.fromkeys(node.target for node in calls):
        yield Node(f"({target})()", "operator", target, text=target)
    for node in nodes:
        is_call = node.op.startswith("call")
        yield replace(node, target="call", inputs=(f"({node.target})()", *node.inputs)) if is_call else node
