# The operations that Dynamo captured, for loss (train.py:9), resumed at line 13.
# This file does not run: __compiled_fn_13.Forward_graph.0.py does.
# To make it run, record with stage="captured" (--stage captured).
class GraphModule(torch.nn.Module):
    def forward(self, L_x_: "f32[3][1]cpu"):
        l_x_ = L_x_

        # File: /srv/demo/train.py:13 in torch_dynamo_resume_in_loss_at_11, code: return x.log().sum()
        log: "f32[3][1]cpu" = l_x_.log();  l_x_ = None
        sum_1: "f32[][]cpu" = log.sum();  log = None
        return (sum_1,)
