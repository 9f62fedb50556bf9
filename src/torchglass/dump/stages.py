"""The stages that a graph passes through, in pipeline order."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Stage:
    name: str
    """As it appears in file names."""
    meaning: str
    records: tuple[str, ...]
    """What PyTorch's structured trace calls it, in one release or another."""
    option: str = "aot"
    """The value of the option `stage` that runs this stage, or the nearest one that can run."""


BACKENDS = {"captured": "eager", "aot": "aot_eager"}
"""For each value of the option `stage`, the backend that stops there."""

EXPORTED_PROGRAM = "exported_program"
"""The record of what `torch.export` made. It takes the place of the captured graph."""
EXPORTED_MEANING = "The operations that torch.export traced"

CAPTURED = Stage(
    "Captured_Graph", "The operations that Dynamo captured", ("dynamo_output_graph", EXPORTED_PROGRAM), "captured"
)
BEFORE_PRE_GRAD = Stage("BEFORE_PRE_GRAD", "Before Inductor's pre-grad passes", ("before_pre_grad_graph",), "captured")
AFTER_PRE_GRAD = Stage("AFTER_PRE_GRAD", "After Inductor's pre-grad passes", ("after_pre_grad_graph",), "captured")
JOINT = Stage("Joint_graph", "Forward and backward, traced as one", ("aot_joint_graph",))
FORWARD = Stage("Forward_graph", "The forward, in ATen operations", ("aot_forward_graph", "aot_inference_graph"))
BACKWARD = Stage("Backward_graph", "The backward, in ATen operations", ("aot_backward_graph",))
BEFORE_JOINT = Stage("BEFORE_JOINT", "Before Inductor's joint-graph passes", ("before_joint_graph",))
AFTER_JOINT = Stage("AFTER_JOINT", "After Inductor's joint-graph passes", ("after_joint_graph",))
BEFORE_POST_GRAD = Stage("BEFORE_POST_GRAD", "Before Inductor's post-grad passes", ("before_post_grad_graph",))
AFTER_POST_GRAD = Stage(
    "AFTER_POST_GRAD", "After Inductor's post-grad passes", ("inductor_post_grad_graph", "after_post_grad_graph")
)
KERNEL = Stage("kernel", "Inductor's wrapper and kernels", ("inductor_output_code",))
FINAL = Stage("Final_graph", "The graph as the backend left it", ())
PER_DIRECTION = (BEFORE_POST_GRAD, AFTER_POST_GRAD, KERNEL)

STAGES = (
    Stage(
        "Compiled_autograd", "The backward that compiled autograd captured", ("compiled_autograd_graph",), "captured"
    ),
    CAPTURED,
    Stage(
        "DDP_split",
        "Split at the gradient buckets of DistributedDataParallel",
        ("optimize_ddp_split_graph",),
        "captured",
    ),
    BEFORE_PRE_GRAD,
    AFTER_PRE_GRAD,
    JOINT,
    FORWARD,
    BACKWARD,
    BEFORE_JOINT,
    AFTER_JOINT,
    BEFORE_POST_GRAD,
    AFTER_POST_GRAD,
    KERNEL,
    FINAL,
)
BY_NAME = {stage.name: stage for stage in STAGES}
BY_RECORD = {record: stage for stage in STAGES for record in stage.records}
