# What Dynamo made of loss (train.py:9), resumed at line 13.
def __transformed_code_1_for_torch_dynamo_resume_in_loss_at_11(__nested_resume_fns, __nested_frame_values, x):
    tmp_2 = __import_torch_dot__dynamo_dot_utils.record_pregraph_bytecode_enter()
    __import_torch_dot__dynamo_dot_utils.record_pregraph_bytecode_exit(tmp_2)
    graph_out_0 = __compiled_fn_13(x)
    return graph_out_0[0]
