# What Dynamo made of gate (train.py:4).
def __transformed_code_0_for_gate(x):
    tmp_2 = __import_torch_dot__dynamo_dot_utils.record_pregraph_bytecode_enter()
    __import_torch_dot__dynamo_dot_utils.record_pregraph_bytecode_exit(tmp_2)
    graph_out_0 = __compiled_fn_1(x)
    return graph_out_0[0]
