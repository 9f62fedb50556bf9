# The forward, in ATen operations, for loss (train.py:9).
# This file runs inside `with torchglass.debug():` and under `torchglass debug`, with breakpoints and edits.
# Anywhere else PyTorch runs its own copy.
class _lambda_(torch.nn.Module):
    def forward(
        self,
        arg0_1: "f32[2][1]cpu",  # PlainAOTInput(idx=0)
    ):
        # File: /srv/demo/train.py:11 in loss, code: if x.sum() > 0:
        sum_1: "f32[][]cpu" = torch.ops.aten.sum.default(arg0_1);  arg0_1 = None
        gt: "b8[][]cpu" = torch.ops.aten.gt.Scalar(sum_1, 0);  sum_1 = None
        return (
            gt,  # PlainAOTOutput(idx=0)
        )
