"""Commands, steps, passes and settings of a user's own."""

import torch

from torchglass.pipeline import steps

SETTINGS = {"fn": "x:hibou", "args": [4, 7], "opt": []}
TYPES = [torch.float64, "i64"]
SHAPE = torch.Size([2, 5])
STEPS = [steps.parse, steps.resolve]


def inferred(o):
    result = o.run(default=[steps.parse, steps.infer, steps.specialize])
    for name, (dtype, shape) in result["inference_results"].items():
        print(name, dtype, shape)


def echo(o):
    print(o["args"], o["kwargs"], o["grad"], o["scalar"], o["function-nodes"])


def operators(o):
    print(*(node.target for node in o.run(default=[steps.parse])["graph"].graph.find_nodes(op="output")[0].args[0]))


def subtract(module):
    for node in module.graph.find_nodes(op="call_function", target=torch.ops.aten.add.Tensor):
        node.target = torch.ops.aten.sub.Tensor


def subtract_in_graph(graph: torch.fx.Graph):
    subtract(graph.owning_module)


def backend(module, example_inputs):
    assert [int(each) for each in example_inputs] == [4, 7]
    subtract(module)
    return module.forward


def opaque(module):
    return lambda *inputs: (99,)


def retraced(module):
    return torch.fx.symbolic_trace(lambda a, b: a * b)


def doubled_constant(module):
    module.SCALE = module.SCALE * 2


def crashes(module):
    raise KeyError("no such node")


def loses_an_input(module):
    return torch.fx.symbolic_trace(lambda a: a)
