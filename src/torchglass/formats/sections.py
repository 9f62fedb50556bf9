"""The comments that divide a file of transformed code."""

GATHER = "Gather the graph's inputs"
CALL = "Call the graph"
REBUILD = "Rebuild the results"
REPLAY = "Replay side effects"
GO_ON = "Go on after the graph break"

_MARK = "# --- "


def heading(section: str) -> str:
    return _MARK + section


def section_of(line: str) -> str | None:
    """Return the section that this line begins, if it is a heading."""
    return line.strip().removeprefix(_MARK) if line.lstrip().startswith(_MARK) else None
