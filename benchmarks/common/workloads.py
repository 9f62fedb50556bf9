"""The programs that the benchmarks compile. Each function gives a step, whose first call compiles."""

import torch
import transformers


def gpt2_training(backend, layers=12):
    """GPT-2's layers at a small width: the compiler does the same work, and the arithmetic does not hide it."""
    config = transformers.GPT2Config(
        n_layer=layers, n_embd=64, n_head=4, vocab_size=512, use_cache=False, bos_token_id=0, eos_token_id=0
    )
    model = transformers.GPT2LMHeadModel(config).train()
    model.loss_type = "ForCausalLM"
    compiled = torch.compile(model, backend=backend)
    tokens = torch.randint(0, 512, (2, 16))
    return lambda: compiled(tokens, labels=tokens).loss.backward()


def longformer(backend):
    config = transformers.LongformerConfig(
        num_hidden_layers=1,
        num_attention_heads=2,
        hidden_size=16,
        intermediate_size=32,
        vocab_size=64,
        attention_window=4,
    )
    compiled = torch.compile(transformers.LongformerModel(config).eval(), backend=backend)
    tokens = torch.randint(3, 64, (1, 10))
    attends_globally = (torch.arange(10) == 0).long()[None]
    return lambda: compiled(tokens, global_attention_mask=attends_globally)


def optimizer(backend, parameters=500):
    weights = [torch.nn.Parameter(torch.randn(4, 4)) for _ in range(parameters)]
    for weight in weights:
        weight.grad = torch.randn(4, 4)
    adam = torch.optim.Adam(weights, foreach=True)
    return torch.compile(adam.step, backend=backend)


def frames(backend, count):
    """That many functions, each with a graph break."""
    source = "def step_{n}(x):\n    x = x * {n}\n    if x.sum() > 0:\n        x = x.sin()\n    return x + 1\n"
    scope = {"__name__": "frames"}
    exec("".join(source.format(n=n + 1) for n in range(count)), scope)
    steps = [torch.compile(scope[f"step_{n + 1}"], backend=backend) for n in range(count)]
    x = torch.ones(4)
    return lambda: [step(x) for step in steps]
