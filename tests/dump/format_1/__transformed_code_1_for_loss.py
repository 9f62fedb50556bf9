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
