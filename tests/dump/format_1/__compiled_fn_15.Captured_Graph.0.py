# The operations that Dynamo captured, for <lambda> (train.py:23).
# This file runs inside `with torchglass.debug():` and under `torchglass debug`, with breakpoints and edits.
# That is, if the backend runs the graph that it keeps. Anywhere else PyTorch runs its own copy.
class GraphModule(torch.nn.Module):
    def forward(self, L_x_: "f32[2][1]cpu"):
        l_x_ = L_x_

        # File: /srv/demo/train.py:23 in <lambda>, code: torch.compile(lambda x: x.cos(), backend=halving)(torch.ones(2))
        cos: "f32[2][1]cpu" = l_x_.cos();  l_x_ = None
        return (cos,)
