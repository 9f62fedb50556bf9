# Before Inductor's joint-graph passes, for gate (train.py:4).
# This file does not run: __compiled_fn_1.kernel_0.py does.
# This stage cannot be made to run. For the nearest that can, record with stage="aot" (--stage aot).
class _lambda_(torch.nn.Module):
    def forward(self, arg0_1: "f32[2][1]cpu"):
        # File: /srv/demo/train.py:6 in gate, code: return (x * 2).sigmoid()
        mul: "f32[2][1]cpu" = torch.ops.aten.mul.Tensor(arg0_1, 2);  arg0_1 = None
        sigmoid: "f32[2][1]cpu" = torch.ops.aten.sigmoid.default(mul);  mul = None
        return (sigmoid,)
