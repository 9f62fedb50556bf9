# loss (train.py:9), as torch.compile runs it.
# This file is for reading, and does not run. __transformed_code_0_for_loss.py does, and so does the file of
# each other `__transformed_code` function below, inside `with torchglass.debug():` and under `torchglass
# debug`.
#
# Dynamo makes this dispatch in C++, trying the variant that matched last before the others. In the guards, a
# size or stride of None is dynamic, `same_object` compares with the object seen at compile time, and
# `same_global_state` covers autocast, the default dtype, threads and the like.


# --------------------------------------------------- Entry ----------------------------------------------------


def loss(x):
    # Variant 0, compile 1/0.
    # Its __compiled_fn_3 is the graph in __compiled_fn_3.Captured_Graph.0.py.
    if (
        same_global_state(grad_enabled=True)
        # train.py:11: if x.sum() > 0:
        and tensor_like(x, Tensor, torch.float32, "cpu", size=[2], stride=[1], requires_grad=True)
        # Not shown: 8 bookkeeping guards (5 on dynamic-shape marks, 2 on modes, 1 on hooks).
    ):
        return __transformed_code_0_for_loss(x)
    # Variant 1, compile 1/1.
    # Compiled because a guard failed in 1/0: tensor 'x' requires_grad mismatch. expected requires_grad=1
    # Its __compiled_fn_9 is the graph in __compiled_fn_9.Captured_Graph.0.py.
    if (
        same_global_state(grad_enabled=True)
        # train.py:11: if x.sum() > 0:
        and tensor_like(x, Tensor, torch.float32, "cpu", size=[3], stride=[1], requires_grad=False)
        # Not shown: 8 bookkeeping guards (5 on dynamic-shape marks, 2 on modes, 1 on hooks).
    ):
        return __transformed_code_1_for_loss(x)
    # Otherwise Dynamo compiles another variant, or, where it cannot, runs the code as it is.
    return compile_or_run_original(x)


# What Dynamo made of loss (train.py:9).
def __transformed_code_0_for_loss(x):
    tmp_2 = __import_torch_dot__dynamo_dot_utils.record_pregraph_bytecode_enter()
    __import_torch_dot__dynamo_dot_utils.record_pregraph_bytecode_exit(tmp_2)
    graph_out_0 = __compiled_fn_3(x)
    _t0 = graph_out_0[0]
    del graph_out_0
    # train.py:11: if x.sum() > 0:
    if _t0:
        return __resume_at_50_4([], [], x)
    return __resume_at_60_5([], [], x)


# What Dynamo made of loss (train.py:9).
def __transformed_code_1_for_loss(x):
    tmp_2 = __import_torch_dot__dynamo_dot_utils.record_pregraph_bytecode_enter()
    __import_torch_dot__dynamo_dot_utils.record_pregraph_bytecode_exit(tmp_2)
    graph_out_0 = __compiled_fn_9(x)
    _t0 = graph_out_0[0]
    del graph_out_0
    # train.py:11: if x.sum() > 0:
    if _t0:
        return __resume_at_50_10([], [], x)
    return __resume_at_60_11([], [], x)


# --------------------------------------------- Resumed at line 12 ---------------------------------------------


def __resume_at_50_4(__nested_resume_fns, __nested_frame_values, x):
    # Variant 0, compile 2/0.
    # Its __compiled_fn_7 is the graph in __compiled_fn_7.Captured_Graph.0.py.
    if (
        same_global_state(grad_enabled=True)
        # train.py:12: x = x - 1
        and tensor_like(x, Tensor, torch.float32, "cpu", size=[2], stride=[1], requires_grad=True)
        # Not shown: 8 bookkeeping guards (5 on dynamic-shape marks, 2 on modes, 1 on hooks).
    ):
        return __transformed_code_0_for_torch_dynamo_resume_in_loss_at_11(__nested_resume_fns,
                __nested_frame_values, x)
    # Otherwise Dynamo compiles another variant, or, where it cannot, runs the code as it is.
    return __resume_at_50_4_uncompiled(__nested_resume_fns, __nested_frame_values, x)


__resume_at_50_10 = __resume_at_50_4


# What Dynamo made of loss (train.py:9), resumed at line 12.
def __transformed_code_0_for_torch_dynamo_resume_in_loss_at_11(__nested_resume_fns, __nested_frame_values, x):
    tmp_2 = __import_torch_dot__dynamo_dot_utils.record_pregraph_bytecode_enter()
    __import_torch_dot__dynamo_dot_utils.record_pregraph_bytecode_exit(tmp_2)
    graph_out_0 = __compiled_fn_7(x)
    return graph_out_0[0]


# What __resume_at_50_4 is before Dynamo compiles it.
def __resume_at_50_4_uncompiled(__nested_resume_fns, __nested_frame_values, x):
    __is_tracing_resume_prologue = True
    __is_tracing_resume_prologue = False
    # train.py:12: x = x - 1
    x = x - 1
    # train.py:13: return x.log().sum()
    return x.log().sum()


# --------------------------------------------- Resumed at line 13 ---------------------------------------------


def __resume_at_60_5(__nested_resume_fns, __nested_frame_values, x):
    # Variant 0, compile 3/0.
    # Its __compiled_fn_13 is the graph in __compiled_fn_13.Captured_Graph.0.py.
    if (
        same_global_state(grad_enabled=True)
        # train.py:13: return x.log().sum()
        and tensor_like(x, Tensor, torch.float32, "cpu", size=[3], stride=[1], requires_grad=False)
        # Not shown: 8 bookkeeping guards (5 on dynamic-shape marks, 2 on modes, 1 on hooks).
    ):
        return __transformed_code_1_for_torch_dynamo_resume_in_loss_at_11(__nested_resume_fns,
                __nested_frame_values, x)
    # Otherwise Dynamo compiles another variant, or, where it cannot, runs the code as it is.
    return __resume_at_60_5_uncompiled(__nested_resume_fns, __nested_frame_values, x)


__resume_at_60_11 = __resume_at_60_5


# What Dynamo made of loss (train.py:9), resumed at line 13.
def __transformed_code_1_for_torch_dynamo_resume_in_loss_at_11(__nested_resume_fns, __nested_frame_values, x):
    tmp_2 = __import_torch_dot__dynamo_dot_utils.record_pregraph_bytecode_enter()
    __import_torch_dot__dynamo_dot_utils.record_pregraph_bytecode_exit(tmp_2)
    graph_out_0 = __compiled_fn_13(x)
    return graph_out_0[0]


# What __resume_at_60_5 is before Dynamo compiles it.
def __resume_at_60_5_uncompiled(__nested_resume_fns, __nested_frame_values, x):
    __is_tracing_resume_prologue = True
    __is_tracing_resume_prologue = False
    # train.py:13: return x.log().sum()
    return x.log().sum()
