"""Gives the live functions of a file the code of another version of that file."""

from __future__ import annotations

import contextlib
import difflib
import gc
import os
import warnings
import weakref
from collections.abc import Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from types import CodeType, FunctionType

from torchglass.dynamo.private import find
from torchglass.formats.resumes import is_resume

_transformed: weakref.WeakSet[FunctionType] = weakref.WeakSet()
"""The functions seen to have Dynamo's own code. Dynamo forgets that code when it is reset."""


class CannotSwap(Exception):
    """The message says why."""


class CodeSwap:
    def __init__(self, versions: Mapping[str, tuple[str, str]]) -> None:
        """For the real path of each file, `versions` has the file whose text is running, and the other one."""
        self._pairs: list[tuple[FunctionType, CodeType, CodeType]] = []
        self._lines: dict[str, dict[int, int]] = {}
        functions: dict[str, list[FunctionType]] = {}
        for each in _written_functions() if versions else ():
            functions.setdefault(each.__code__.co_filename, []).append(each)
        for name, live in functions.items():
            if (file := os.path.realpath(name)) in versions:
                running, other = (Path(each).read_bytes() for each in versions[file])
                self._lines[file] = dict(_matching(running.splitlines(), other.splitlines()))
                self._add(live, _codes(running, name), _codes(other, name), running, other)

    def _add(
        self, live: list[FunctionType], old: list[_Named], new: list[_Named], running: bytes, other: bytes
    ) -> None:
        pairs = _matching(_keys(old, running), _keys(new, other))
        twins = {old[ours][1]: new[theirs][1] for ours, theirs in pairs}
        known = {code for _, code in old}
        # No source gives a constant that cannot be hashed. Dynamo's own code can have one, under the file's name.
        for function in (each for each in live if all(isinstance(x, Hashable) for x in each.__code__.co_consts)):
            if (code := function.__code__) not in known:
                raise CannotSwap(f"{code.co_name} does not run the code that its file has")
            if (twin := twins.get(code, code)).co_freevars != code.co_freevars:
                raise CannotSwap(f"{code.co_name} would need other variables of the function around it")
            self._pairs.append((function, code, twin))

    def line(self, file: str, line: int) -> int:
        """Return where a line of the running text is in the other version."""
        lines = self._lines.get(os.path.realpath(file), {})
        known = max((each for each in lines if each < line), default=None)
        return line if known is None else lines[known] + line - known

    @contextlib.contextmanager
    def applied(self, is_other: bool = True) -> Iterator[None]:
        """Run the other version in the block or, from inside such a block, the first one again."""
        earlier = [function.__code__ for function, _, _ in self._pairs]
        try:
            for function, running, other in self._pairs:
                function.__code__ = other if is_other else running
            yield
        finally:
            for (function, _, _), code in zip(self._pairs, earlier, strict=True):
                function.__code__ = code


def _written_functions() -> list[FunctionType]:
    """List the live functions that Dynamo has not made.

    It runs transformed code in a copy of the function, with the same name and file, which a traceback can keep alive.
    """
    originals = find("_dynamo.utils:orig_code_map")
    functions = [each for each in gc.get_objects() if type(each) is FunctionType]
    _transformed.update(each for each in functions if each.__code__ in originals)
    return [each for each in functions if each not in _transformed and not is_resume(each.__code__.co_name)]


_Named = tuple[str, CodeType]


def _codes(text: bytes, file: str) -> list[_Named]:
    def walk(code: CodeType, name: str) -> Iterator[_Named]:
        yield name, code
        for inner in (each for each in code.co_consts if type(each) is CodeType):
            yield from walk(inner, f"{name}.{inner.co_name}")

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return list(walk(compile(text, file, "exec", dont_inherit=True), ""))


def _keys(codes: list[_Named], text: bytes) -> list[object]:
    """Lambdas have one name, and an edit may add some, so their lines tell them apart."""
    lines = text.splitlines()
    return [(name, lines[code.co_firstlineno - 1].strip() if name.endswith(">") else b"") for name, code in codes]


def _matching(old: Sequence[object], new: Sequence[object]) -> Iterator[tuple[int, int]]:
    """Pair the positions of what has stayed, or has been replaced one for one."""
    for kind, start, end, other_start, other_end in difflib.SequenceMatcher(None, old, new, False).get_opcodes():
        if kind == "equal" or end - start == other_end - other_start:
            yield from zip(range(start, end), range(other_start, other_end), strict=True)
