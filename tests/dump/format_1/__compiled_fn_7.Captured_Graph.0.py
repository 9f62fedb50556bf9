# The operations that Dynamo captured, for loss (train.py:9), resumed at line 12.
# This file does not run: __compiled_fn_7.Forward_graph.0.py and __compiled_fn_7.Backward_graph.0.py do.
# To make it run, record with stage="captured" (--stage captured).
class GraphModule(torch.nn.Module):
    def forward(self, L_x_: "f32[2][1]cpu"):
        l_x_ = L_x_

        # File: /srv/demo/train.py:12 in torch_dynamo_resume_in_loss_at_11, code: x = x - 1
        x: "f32[2][1]cpu" = l_x_ - 1;  l_x_ = None

        # File: /srv/demo/train.py:13 in torch_dynamo_resume_in_loss_at_11, code: return x.log().sum()
        log: "f32[2][1]cpu" = x.log();  x = None
        sum_1: "f32[][]cpu" = log.sum();  log = None
        return (sum_1,)
