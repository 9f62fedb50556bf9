# What Dynamo made of <lambda> (train.py:23).
def __transformed_code_0_for_lambda(x):
    tmp_2 = __import_torch_dot__dynamo_dot_utils.record_pregraph_bytecode_enter()
    __import_torch_dot__dynamo_dot_utils.record_pregraph_bytecode_exit(tmp_2)
    graph_out_0 = __compiled_fn_15(x)
    return graph_out_0[0]
