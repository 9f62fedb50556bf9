"""Programs to tune. Their backend makes compiling pay by a margin that no busy machine can turn around."""

import json
import textwrap

from support import python, write

BACKEND = '''
"""`costly` sleeps when it runs eagerly, and the backend drops it. Each one takes a while to compile."""
import inspect, os, time, torch

@torch.library.custom_op("toy::costly", mutates_args=())
def _costly(x: torch.Tensor) -> torch.Tensor:
    time.sleep(0.004)
    return x.clone()

_costly.register_fake(torch.empty_like)
_costly.register_autograd(lambda context, gradient: gradient)
costly = torch.ops.toy.costly.default

@torch._dynamo.register_backend
def toy(graph, inputs):
    targets = {getattr(node.target, "__name__", node.target) for node in graph.graph.nodes}
    if "sinh" in targets:
        os.abort()
    if "cosh" in targets:
        time.sleep(3600)
    if "erf" in targets:
        raise MemoryError
    for node in graph.graph.nodes:
        if node.target is costly:
            time.sleep(float(os.environ.get("COMPILE_SECONDS", 0)))
            node.target = torch.clone
        elif node.target == "tan":
            node.target = "sin"
    graph.recompile()
    return graph

if hasattr(torch.compiler, "set_default_backend"):
    torch.compiler.set_default_backend("toy")
else:
    inspect.unwrap(torch.compile).__kwdefaults__["backend"] = "toy"
'''

TOWER = """
import torch
from torch import nn
from toy import costly

class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.Linear(4, 4)

    def forward(self, x):
        return x + costly(self.mix(x)).tanh()

class Tower(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(Block() for _ in range(6))

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return x.square().mean()

torch.manual_seed(0)
model = Tower()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
# Train it.
for step in range(8):
    optimizer.zero_grad()
    loss = model(torch.randn(3, 4))
    loss.backward()
    optimizer.step()
print(f"{loss.item():.4f}", list(model.state_dict()))
"""

LAYER = """
import torch
from toy import costly

class Layer(torch.nn.Linear):
    def forward(self, x):
        return costly(super().forward(x))

model, x = Layer(4, 4), torch.randn(3, 4)
for step in range(8):
    y = model(x)
    y.backward(x)
"""


def place(folder, source):
    write(folder / "toy.py", BACKEND)
    return write(folder / "train.py", textwrap.dedent(source))


def tune(folder, *options, **variables):
    """Tune the program in a folder. Returns the finished process, and its JSON."""
    done = python("-m", "torchglass", "tune", "--json", *options, "train.py", cwd=folder, **variables)
    assert done.returncode in (0, 1) and done.stdout, done.stderr
    return done, json.loads(done.stdout)


def winner(found):
    return next(each for each in found["candidates"] if each["winner"])


def row(found, name):
    (only,) = (each for each in found["candidates"] if each["name"] == name)
    return only
