# gate (train.py:4), as torch.compile runs it.
# This file is for reading, and does not run. __transformed_code_0_for_gate.py does, and so does the file of
# each other `__transformed_code` function below, inside `with torchglass.debug():` and under `torchglass
# debug`.
#
# Dynamo makes this dispatch in C++, trying the variant that matched last before the others. In the guards, a
# size or stride of None is dynamic, `same_object` compares with the object seen at compile time, and
# `same_global_state` covers autocast, the default dtype, threads and the like.


# --------------------------------------------------- Entry ----------------------------------------------------


def gate(x):
    # Variant 0, compile 0/0.
    # Its __compiled_fn_1 is the graph in __compiled_fn_1.Captured_Graph.0.py.
    if (
        same_global_state(grad_enabled=True)
        # train.py:6: return (x * 2).sigmoid()
        and tensor_like(x, Tensor, torch.float32, "cpu", size=[2], stride=[1], requires_grad=False)
        # Not shown: 8 bookkeeping guards (5 on dynamic-shape marks, 2 on modes, 1 on hooks).
    ):
        return __transformed_code_0_for_gate(x)
    # Otherwise Dynamo compiles another variant, or, where it cannot, runs the code as it is.
    return compile_or_run_original(x)


# What Dynamo made of gate (train.py:4).
def __transformed_code_0_for_gate(x):
    tmp_2 = __import_torch_dot__dynamo_dot_utils.record_pregraph_bytecode_enter()
    __import_torch_dot__dynamo_dot_utils.record_pregraph_bytecode_exit(tmp_2)
    graph_out_0 = __compiled_fn_1(x)
    return graph_out_0[0]
