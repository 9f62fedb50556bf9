# The operations that Dynamo captured, for loss (train.py:9).
# This file does not run: __compiled_fn_3.Forward_graph.0.py does.
# To make it run, record with stage="captured" (--stage captured).
class GraphModule(torch.nn.Module):
    def forward(self, L_x_: "f32[2][1]cpu"):
        l_x_ = L_x_

        # File: /srv/demo/train.py:11 in loss, code: if x.sum() > 0:
        sum_1: "f32[][]cpu" = l_x_.sum();  l_x_ = None
        gt: "b8[][]cpu" = sum_1 > 0;  sum_1 = None
        return (gt,)
