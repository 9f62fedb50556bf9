# The forward, in ATen operations, for loss (train.py:9), resumed at line 13.
# This file runs inside `with torchglass.debug():` and under `torchglass debug`, with breakpoints and edits.
# Anywhere else PyTorch runs its own copy.
class _lambda_(torch.nn.Module):
    def forward(
        self,
        arg0_1: "f32[3][1]cpu",  # PlainAOTInput(idx=0)
    ):
        # File: /srv/demo/train.py:13 in torch_dynamo_resume_in_loss_at_11, code: return x.log().sum()
        log: "f32[3][1]cpu" = torch.ops.aten.log.default(arg0_1);  arg0_1 = None
        sum_1: "f32[][]cpu" = torch.ops.aten.sum.default(log);  log = None
        return (
            sum_1,  # PlainAOTOutput(idx=0)
        )
