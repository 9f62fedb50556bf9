# The backward, in ATen operations, for loss (train.py:9), resumed at line 12.
# This file runs inside `with torchglass.debug():` and under `torchglass debug`, with breakpoints and edits.
# Anywhere else PyTorch runs its own copy.
class GraphModule(torch.nn.Module):
    def forward(
        self,
        primals_1: "f32[2][1]cpu",  # PlainAOTInput(idx=0)
        tangents_1: "f32[][]cpu",  # TangentAOTInput(output=PlainAOTOutput(idx=0))
    ):
        # File: /srv/demo/train.py:13 in torch_dynamo_resume_in_loss_at_11, code: return x.log().sum()
        expand: "f32[2][0]cpu" = torch.ops.aten.expand.default(tangents_1, [2]);  tangents_1 = None

        # File: /srv/demo/train.py:12 in torch_dynamo_resume_in_loss_at_11, code: x = x - 1
        sub: "f32[2][1]cpu" = torch.ops.aten.sub.Tensor(primals_1, 1);  primals_1 = None

        # File: /srv/demo/train.py:13 in torch_dynamo_resume_in_loss_at_11, code: return x.log().sum()
        div: "f32[2][1]cpu" = torch.ops.aten.div.Tensor(expand, sub);  expand = sub = None
        return (
            div,  # GradAOTOutput(grad_of=PlainAOTInput(idx=0))
        )
