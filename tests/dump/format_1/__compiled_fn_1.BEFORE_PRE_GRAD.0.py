# Before Inductor's pre-grad passes, for gate (train.py:4).
# This file does not run: __compiled_fn_1.kernel_0.py does.
# This stage cannot be made to run. For the nearest that can, record with stage="captured" (--stage captured).
class GraphModule(torch.nn.Module):
    def forward(self, L_x_: "f32[2][1]cpu"):
        l_x_ = L_x_

        # File: /srv/demo/train.py:6 in gate, code: return (x * 2).sigmoid()
        mul: "f32[2][1]cpu" = l_x_ * 2;  l_x_ = None
        sigmoid: "f32[2][1]cpu" = mul.sigmoid();  mul = None
        return (sigmoid,)
