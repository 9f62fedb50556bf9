"""Lists the passes that shrink a script, in their order. Each offers smaller scripts to `Shrinker.attempt`."""

from torchglass.reduction.passes import conditions, graph, sizes, values

PASSES = (
    conditions.use_an_earlier_backend,
    conditions.make_one_call,
    conditions.stop_comparing,
    graph.cut_operations,
    graph.cut_switches,
    graph.bypass_operations,
    conditions.drop_the_backward,
    conditions.drop_settings,
    graph.drop_outputs,
    values.unwrap_subclasses,
    values.use_random_values,
    sizes.shrink_sizes,
    values.spell_values,
)
