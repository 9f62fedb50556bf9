"""Compiles that failed."""

from __future__ import annotations

import re
from collections.abc import Iterator

from torchglass.diagnosis import scene
from torchglass.diagnosis.break_advice import explain
from torchglass.diagnosis.breaks import GIVING_UP
from torchglass.diagnosis.findings import Finding, found
from torchglass.dump import events
from torchglass.dump.history import Compile, History
from torchglass.dump.places import nearest_of_user
from torchglass.dump.text import one_line
from torchglass.dump.trace import parse_stack

_RAISED = re.compile(r"got (\w+)\((['\"])(.*?)\2\)?", re.DOTALL)


def findings(history: History) -> Iterator[Finding]:
    by_cause: dict[tuple[object, ...], list[tuple[Compile, events.CompileFinished]]] = {}
    for compile in history.all_compiles:
        for finished in filter(None, (compile.finished, compile.backward_finished)):
            explained = finished.error in GIVING_UP and compile.breaks
            if finished.error and not explained and not scene.hit_limit(compile):
                key = compile.started and compile.started.function, finished.place, _account(finished)
                by_cause.setdefault(key, []).append((compile, finished))
    for failures in by_cause.values():
        compile, finished = failures[0]
        name, (cause, fix) = scene.name_of(history, compile), _account(finished)
        stack = parse_stack(finished.reason or "") or tuple(filter(None, [finished.place]))
        place = nearest_of_user(scene.whole_stack(compile, stack)) if stack else scene.home(history, compile)
        yield found(
            "compile_error",
            scene.quoted(history, place or finished.place),
            name,
            f"{'the backward of ' * finished.backward}{name or 'a graph'} failed to compile: {cause}",
            fix,
            cause=finished.error or "",
            compiles=[compile for compile, _ in failures],
            count=len(failures),
            seconds=scene.seconds(compile for compile, _ in failures),
        )


def _account(finished: events.CompileFinished) -> tuple[str, str]:
    """The cause, and the fix."""
    reason = re.sub(r" at 0x[0-9a-f]+", "", finished.reason or "")
    if finished.error in (*GIVING_UP, "UserError"):
        explanation = explain(reason)
        return f"{explanation.cause} ({finished.error}, as under fullgraph=True)", explanation.fix
    if finished.error == "TorchRuntimeError":
        raised = _RAISED.search(reason)
        cause = f"{raised[1]}: {raised[3]}" if raised else reason
        return one_line(cause, 300), "correct this line: it would also fail without torch.compile, for these inputs"
    cause = one_line(f"{finished.error}: " + reason.partition("\n\n")[0], 300)
    if re.search(r"InvalidCxxCompiler|No working C\+\+ compiler", f"{finished.error} {reason}"):
        return cause, "install a C++ compiler such as g++, or name one in the variable CXX"
    if finished.error in ("BackendCompilerFailed", "InductorError") or finished.backward:
        return cause, 'the backend raised. To get going, compile with backend="aot_eager" or, failing that, "eager"'
    return cause, "leave this function uncompiled with torch.compiler.disable, and report the error to PyTorch"
