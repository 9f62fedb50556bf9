# Forward and backward, traced as one, for loss (train.py:9), resumed at line 12.
# This file does not run: __compiled_fn_7.Forward_graph.0.py and __compiled_fn_7.Backward_graph.0.py do.
# This stage cannot be made to run. For the nearest that can, record with stage="aot" (--stage aot).
class inner_f(torch.nn.Module):
    def forward(
        self,
        primals,
        tangents,
    ):
        primals_1: "f32[2][1]cpu"  # PlainAOTInput(idx=0)
        tangents_1: "f32[][]cpu"  # TangentAOTInput(output=PlainAOTOutput(idx=0))
        primals_1, tangents_1, = fx_pytree.tree_flatten_spec([primals, tangents], self._in_spec)
        # File: /srv/demo/train.py:12 in torch_dynamo_resume_in_loss_at_11, code: x = x - 1
        sub: "f32[2][1]cpu" = torch.ops.aten.sub.Tensor(primals_1, 1);  primals_1 = None

        # File: /srv/demo/train.py:13 in torch_dynamo_resume_in_loss_at_11, code: return x.log().sum()
        log: "f32[2][1]cpu" = torch.ops.aten.log.default(sub)
        sum_1: "f32[][]cpu" = torch.ops.aten.sum.default(log);  log = None
        expand: "f32[2][0]cpu" = torch.ops.aten.expand.default(tangents_1, [2]);  tangents_1 = None
        div: "f32[2][1]cpu" = torch.ops.aten.div.Tensor(expand, sub);  expand = sub = None
        return pytree.tree_unflatten([
            sum_1,  # PlainAOTOutput(idx=0)
            div,  # GradAOTOutput(grad_of=PlainAOTInput(idx=0))
        ], self._out_spec)
