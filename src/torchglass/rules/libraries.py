"""What is known of libraries: the option that leads into a piece of their code, and how they call `torch.compile`.

A key is a pattern for the qualified name of a function, without its class, or of a class. No advice here touches a
library's private state.
"""

from __future__ import annotations

import fnmatch
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import NamedTuple

from torchglass.formats.files import module_name_of
from torchglass.formats.resumes import original_name
from torchglass.formats.stacks import Place


class Option(NamedTuple):
    meaning: str
    advice: str
    keywords: Mapping[str, tuple[str, ...]] = MappingProxyType({})
    """For the class of what the user calls, the arguments that avoid the code and cannot change a result."""


_NN = "torch.nn.modules.transformer"
_LIGHTNING_LOG = Option(
    "Lightning's self.log() keeps its books in Python",
    "compile only the network inside the LightningModule, with self.net.compile() in __init__, so that self.log() and "
    "the rest of training_step stay outside",
)
_CACHE = Option(
    "the key/value cache of transformers is Python state that each layer changes",
    "unless you decode token by token, pass use_cache=False to the model, or set its config.use_cache = False. "
    'For decoding, pass cache_implementation="static" to generate()',
)
_OFFLOADING = Option(
    "Accelerate's hooks move weights between devices in each call",
    "if the model fits on one device, load it without device_map and without offloading. Otherwise call .compile() on "
    "the modules inside each hooked block",
)
_TIMESTEP = Option(
    "the scheduler of diffusers looks up its step from the timestep's value",
    "compile the denoiser alone (pipe.unet or pipe.transformer), and leave the scheduler outside. To skip the look-up, "
    "call scheduler.set_begin_index(0) if the loop starts at the first timestep",
)

IN_FUNCTIONS = {
    f"{_NN}._detect_is_causal_mask": Option(
        "PyTorch compares the mask with a causal one, since is_causal is not given",
        "pass is_causal=False (tgt_is_causal for a decoder), which uses the mask as it is. If the mask is always the "
        "causal one, is_causal=True may be faster",
        {
            f"{_NN}.TransformerEncoder": ("is_causal=False",),
            f"{_NN}.TransformerDecoder": ("tgt_is_causal=False",),
            f"{_NN}.Transformer": ("src_is_causal=False", "tgt_is_causal=False"),
        },
    ),
    "torch.nn.utils.rnn.pa*_sequence": Option(
        "a packed sequence has sizes that depend on the lengths",
        "pack, run the recurrent module and unpack outside the compiled function",
    ),
    "torch.distributions.*._validate_sample": Option(
        "the distribution checks its sample",
        "pass validate_args=False to the distribution, if you can do without the check",
    ),
    "torch.distributions.distribution.__init__": Option(
        "the distribution checks its parameters",
        "pass validate_args=False to the distribution, if you can do without the check",
    ),
    "transformers.cache_utils.*": _CACHE,
    "transformers.modeling_rope_utils.*_frequency_update": Option(
        "this rope_type computes its rotary frequencies again from the longest position",
        "call .compile() on each decoder layer and not on the model, which leaves the rotary embedding outside. "
        "Another rope_type, or other frequencies, would change the model's results",
    ),
    "transformers.modeling_utils.warn_if_padding_and_no_attention_mask": Option(
        "transformers looks for padding, since no attention_mask is given", "pass an attention_mask"
    ),
    "transformers.modeling_flash_attention_utils.*": Option(
        "flash attention removes the padding, whose amount depends on the data",
        'load the model with attn_implementation="sdpa"',
    ),
    "transformers.modeling_layers.__call__": Option(
        "gradient_checkpointing is on, and the layer adjusts its arguments for that and warns",
        "set the model's config.use_cache = False, and enable it with "
        'gradient_checkpointing_enable(gradient_checkpointing_kwargs={"use_reentrant": False})',
    ),
    "transformers.*.make_inputs_require_grads": Option(
        "gradient_checkpointing has put a hook on the embeddings, which sets requires_grad",
        'enable gradient_checkpointing with gradient_checkpointing_kwargs={"use_reentrant": False}, which does not '
        "need the hook, and then call disable_input_require_grads(). Or call .compile() on each layer",
    ),
    "transformers.generation.*": Option(
        "generate() decides in Python which token comes next, and when to stop",
        "compile the model's forward and not generate(): model.forward = torch.compile(model.forward), with "
        'cache_implementation="static"',
    ),
    "diffusers.schedulers.*": _TIMESTEP,
    "diffusers.hooks.*": Option(
        "a hook of diffusers, for offloading or caching, decides in Python",
        "call compile_repeated_blocks() on the model in place of compiling all of it",
    ),
    "peft.tuners.*._mixed_batch_forward": Option(
        "PEFT splits the batch by adapter, since adapter_names is given",
        "send one adapter's samples in each call, chosen with set_adapter(), and leave adapter_names out",
    ),
    "peft.*._enable_peft_forward_hooks": Option(
        "PEFT sets up its hooks in each call",
        "call .compile() on each layer of the base model, and not on the PeftModel",
    ),
    "accelerate.hooks.*": _OFFLOADING,
    "accelerate.accelerator.*": Option(
        "the Accelerator's methods keep their books in Python",
        "call the Accelerator's methods, such as backward() and gather(), outside the compiled function",
    ),
    "lightning.pytorch.core.module.log*": _LIGHTNING_LOG,
    "pytorch_lightning.core.module.log*": _LIGHTNING_LOG,
    "torchmetrics.metric.*": Option(
        "a metric keeps its state in Python",
        "return the predictions, and update the metric outside the compiled function",
    ),
}
"""For a break, or a recompile, that Dynamo meets in these or below them."""

OF_CLASSES = {
    "transformers.cache_utils.Cache": _CACHE,
    "accelerate.hooks.ModelHook": _OFFLOADING,
    "diffusers.schedulers.scheduling_utils.SchedulerMixin": _TIMESTEP,
    "*lightning*.trainer.trainer.Trainer": _LIGHTNING_LOG,
    "*lightning*.logger_connector.result._Result*": _LIGHTNING_LOG,
    "torchmetrics.metric.Metric": IN_FUNCTIONS["torchmetrics.metric.*"],
}
"""For a recompile on a value that an object of such a class holds."""

CACHE = "transformers.cache_utils.Cache"
CACHE_ARGUMENT = "past_key_values"
GROWING_WITH_THE_CACHE = ("attention_mask", "decoder_attention_mask")
"""The further arguments of a model's forward that `generate()` makes longer with each token."""
STATIC_CACHES = ("transformers.cache_utils.StaticCache", "transformers.cache_utils.StaticLayer")
PUBLIC_STATE = (
    "transformers.configuration_utils.PretrainedConfig",
    "transformers.configuration_utils.PreTrainedConfig",
)
"""Classes whose attributes are the user's to set."""

GENERATE, TRAINER = "transformers.generation.*.generate", "transformers.trainer*.*"
MAKING_DYNAMIC = {
    ("accelerate", TRAINER): "run with the environment variable ACCELERATE_DYNAMO_USE_DYNAMIC=true",
    ("accelerate", "*"): "pass dynamo_plugin=TorchDynamoPlugin(backend=..., dynamic=True) to Accelerator",
    ("transformers", GENERATE): "pass compile_config=CompileConfig(dynamic=True) to generate()",
    ("diffusers", "*"): "pass dynamic=True to compile_repeated_blocks()",
}
"""How to make sizes dynamic, by the package that calls `torch.compile` and a function that leads to the call."""


def name_of(place: Place) -> str:
    """Return the qualified name of a library's function, without its class. The user's own have none."""
    module = module_name_of(place.file)
    return f"{module}.{original_name(place.function).rpartition('.')[2]}" if module else ""


def is_among(pattern: str, calls: Iterable[Place]) -> bool:
    return pattern == "*" or any(fnmatch.fnmatchcase(name_of(call), pattern) for call in calls)


def option_for(names: Iterable[str], table: Mapping[str, Option]) -> Option | None:
    """Return what is known of the first of these functions or classes of which anything is."""
    return next((each for name in names for key, each in table.items() if fnmatch.fnmatchcase(name, key)), None)
