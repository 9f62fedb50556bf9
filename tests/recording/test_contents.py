"""What a dump holds, and what it says about what it lacks."""

import ast
import functools
import inspect
import re

import pytest
import torch
from recording.programs import branch, eager
from support import events_of, history_of, index_of, names, text_of

import torchglass
from torchglass import prepare_debug
from torchglass.dump import events

pytestmark = pytest.mark.filterwarnings("error:torchglass")


def line_of(function, fragment):
    lines, first = inspect.getsourcelines(function)
    return first + next(offset for offset, line in enumerate(lines) if fragment in line)


def stages(dump):
    return [name.split(".", 1)[1].removesuffix(".py") for name in names(dump, "__compiled_fn_*")]


def test_a_tensor_branch_from_end_to_end(dump):
    with prepare_debug(str(dump)) as result:
        eager(branch)(torch.ones(3), torch.ones(3))
    assert result.path == dump
    assert result == torchglass.load(dump)

    at = line_of(branch, "if b.mean()")
    assert names(dump, "__transformed*") == [
        "__transformed_code_0_for_branch.py",
        f"__transformed_code_0_for_torch_dynamo_resume_in_branch_at_{at}.py",
    ]
    entry = text_of(dump, "*_0_for_branch.py")
    assert f"# programs.py:{at}: if b.mean() < 0:" in entry
    assert "def __transformed_code_0_for_branch(a, b):" in entry

    index = index_of(dump)
    assert set(re.findall(r"\]\((.*?)\)", index)) == set(names(dump, "*.py"))
    assert f"Graph break at `programs.py:{at}`, `if b.mean() < 0:`: Data-dependent branching" in index
    assert re.search(rf"### Resumed at line {at + 1}, as `__resume_at_\w+`\n\nNot compiled", index)
    assert re.search(rf"### Resumed at line {at + 2}, as `__resume_at_\w+`\n\n- Compile `1/0`", index)

    story = text_of(dump, "full_code_for_branch_0.py")
    assert entry in story
    defined = {node.name for node in ast.parse(story).body if isinstance(node, ast.FunctionDef)}
    assert set(re.findall(r"\b(?:__resume_at|__transformed_code)_\w+", story)) <= defined
    assert "b = -b" in story, "the arm that never ran is there too"


def test_guards_are_readable_and_name_the_users_line(dump):
    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(3, 3)
            self.mode = "a  # b"

        def forward(self, x, y):
            if self.mode.startswith("a"):
                x = self.layer(x)
            if x.shape[0] > 2 * y.shape[0]:
                x = x + 1
            return x

    with prepare_debug(dump):
        torch.compile(Net(), backend="eager", dynamic=True)(torch.ones(9, 3), torch.ones(2))
    story = text_of(dump, "full_code_for_forward_0.py")
    groups = dict(re.findall(r"# test_contents.py:\d+: (.*)\n((?: +and .*\n)+)", story))
    assert "self.mode == 'a  # b'" in groups['if self.mode.startswith("a"):']
    assert 'tensor_like(self.layer.weight, Parameter, torch.float32, "cpu", size=[3, 3]' in groups["x = self.layer(x)"]
    assert "x.size()[0] > 2*y.size()[0]" in groups["if x.shape[0] > 2 * y.shape[0]:"]
    assert "bookkeeping guards" in story
    assert not re.search(r"_forward_hooks|_dynamo_dynamic|\d{9}|L\[", story)

    (guards,) = events_of(dump, events.Guards)
    assert any("_forward_hooks" in guard.text for guard in guards.guards), "the record folds nothing away"
    assert {place.file for place in guards.places} == {__file__}


def test_the_record_has_what_a_diagnosis_needs(dump):
    def inner(x):
        print("break")
        return x.view(-1, 3) * 2

    def outer(x):
        return inner(x + 1)

    with prepare_debug(dump):
        eager(outer)(torch.ones(3))
        with torch._dynamo.config.patch(verify_correctness=False, recompile_limit=77):
            eager(outer)(torch.ones(6))

    first = events_of(dump, events.CompileStarted)[0]
    assert (first.label, first.backend) == ("0/0", "eager")
    assert (first.stack[-1].file, first.stack[-1].code) == (__file__, "eager(outer)(torch.ones(3))")
    cut = events_of(dump, events.GraphBreak)[0]
    assert (cut.compile, cut.place.file, cut.place.line) == (0, __file__, line_of(inner, "print"))
    assert [place.function for place in cut.stack[-2:]] == ["outer", "inner"]
    assert "Hint:" in cut.reason
    assert "size mismatch at index 0. expected 3, actual 6" in events_of(dump, events.Recompiled)[0].reasons[0]
    assert any(shape.stack[-1].code == "return x.view(-1, 3) * 2" for shape in events_of(dump, events.Shape))
    finished = events_of(dump, events.CompileFinished)[0]
    phases = {phase.name: phase.seconds for phase in events_of(dump, events.Phase) if phase.compile == 0}
    assert 0 < phases["build_guards"] < finished.seconds
    assert finished.metrics["graph_op_count"] == 1
    settings = [event.settings for event in events_of(dump, events.Configured) if event.component == "dynamo"]
    assert (settings[0]["recompile_limit"], settings[1]) == (8, {"recompile_limit": 77})


def test_aot_eager_with_and_without_gradients(dump):
    compiled = torch.compile(lambda x: x.sin(), backend="aot_eager")
    with prepare_debug(dump):
        compiled(torch.ones(2, requires_grad=True))
    assert stages(dump) == ["Backward_graph.0", "Captured_Graph.0", "Forward_graph.0", "Joint_graph.0"]
    assert "aten.cos" in text_of(dump, "*Backward*")

    torch.compiler.reset()
    with prepare_debug(dump):
        compiled(torch.ones(2))
    assert stages(dump) == ["Captured_Graph.0", "Forward_graph.0"]
    ast.parse(text_of(dump, "*Forward*"))
    assert "Absent: Joint_graph, Backward_graph. No output of this graph needs a gradient." in index_of(dump)


def test_a_custom_backend(dump):
    def my_backend(graph, inputs):
        return graph.forward

    with prepare_debug(dump):
        torch.compile(lambda x: x.cos(), backend=my_backend)(torch.ones(2))
    assert "cos()" in text_of(dump, "__compiled_fn_*.Captured_Graph.0.py")
    assert "with the backend `my_backend`" in index_of(dump)


def test_a_failing_backend_leaves_its_graph_and_its_error(dump):
    def broken(graph, inputs):
        raise RuntimeError("no such luck")

    with pytest.raises(torch._dynamo.exc.BackendCompilerFailed), prepare_debug(dump):
        torch.compile(lambda x: x.cos(), backend=broken)(torch.ones(2))
    assert re.fullmatch(r"__compiled_fn_\d+\.Captured_Graph\.0\.py", *names(dump, "__*"))
    assert re.search("The compile failed with BackendCompilerFailed: .*no such luck", index_of(dump))


def test_frames_that_dynamo_gave_up_on_are_explained(dump):
    def tagged(x, tag):
        return x + len(tag)

    with prepare_debug(dump), torch._dynamo.config.patch(recompile_limit=2):
        for tag in ("a", "bb", "ccc"):
            eager(tagged)(torch.ones(1), tag)
    last = index_of(dump).partition("### Entry, variant 2")[2]
    assert "tag == 'bb'" in last
    assert "Dynamo gave up on this frame: Dynamo recompile limit exceeded" in last


def test_a_frame_with_nothing_to_compile_is_explained(dump):
    with prepare_debug(dump):
        eager(lambda x: x)(torch.ones(1))
    assert "Dynamo found nothing to compile in this frame" in index_of(dump)


def test_functions_are_named_as_the_user_knows_them(dump):
    def forwarding(function):
        def wrapped_func(*args, **kwargs):
            return function(*args, **kwargs)

        return wrapped_func

    def scaling(function):
        @functools.wraps(function)
        def wrapper(x):
            x = x * 2
            torch._dynamo.graph_break()
            return function(x)

        return wrapper

    @forwarding
    @torch.no_grad()
    def encode(x):
        return x.sin()

    @scaling
    def decode(x):
        return x.cos()

    class Scaler:
        def __call__(self, x):
            return x * 3

    def calls_a_helper(x):
        return decode.__wrapped__(x)

    with prepare_debug(dump):
        for target in (encode, decode, calls_a_helper, torch.nn.ReLU(), torch.nn.Tanh(), torch.erf, Scaler()):
            eager(target)(torch.ones(1))
    expected = ["encode", "decode", "calls_a_helper", "ReLU.forward", "Tanh.forward", "erf", "Scaler.__call__"]
    assert [function.place.function for function in history_of(dump).functions.values()] == expected
    assert names(dump, "*resume_in_decode_at_*")
    assert not [name for name in names(dump) if re.search("wrap|inner", name)]


def test_file_names_are_portable(dump):
    def template(x):
        return x + 1

    titles = ["<lambda>", "Step", "step", "x" * 240, "x" * 241, 'a/b\\c:*?"|\n', "前向" * 40, "{}"]
    with prepare_debug(dump, run_source=True):
        for title in titles:
            function = type(template)(template.__code__.replace(co_name=title), globals())
            assert eager(function)(torch.ones(1)) == 2
    files = names(dump)
    assert len(names(dump, "__transformed*")) == len(names(dump, "full_code*")) == len(titles)
    assert len({name.lower() for name in files}) == len(files)
    assert all(re.fullmatch(r"[\w.]+", name) and len(name.encode()) < 100 for name in files)
    for file in dump.glob("*.py"):
        compile(file.read_bytes(), file, "exec")


def test_export_is_explained(dump):
    with prepare_debug(dump):
        torch.export.export(torch.nn.ReLU(), (torch.ones(1),), strict=True)
    assert "torch.export traced this frame" in index_of(dump)
    assert names(dump, "*Captured_Graph*")


def test_functions_compiled_before_the_block_are_listed(dump):
    layer = eager(torch.nn.Softsign())
    layer(torch.ones(1))
    eager(branch)(torch.ones(1), torch.ones(1))
    advice = r"nothing was compiled inside the block.*torch.compiler.reset\(\)"
    with pytest.warns(RuntimeWarning, match=advice), prepare_debug(dump):
        eager(branch)(torch.ones(1), torch.ones(1))
    listed = index_of(dump).partition("## Compiled before recording began")[2]
    assert "torch.compiler.reset()" in listed
    assert f"- `branch`, `{branch.__code__.co_filename}:{branch.__code__.co_firstlineno}`" in listed
    assert "resume" not in listed


def test_an_empty_dump_explains_itself(dump):
    with prepare_debug(dump):
        eager(branch)
    assert "compiles a function when it is first called" in index_of(dump)
