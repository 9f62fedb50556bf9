"""Trains a T5 of six layers to reverse its input. With --wrong-relu, Inductor computes relu wrongly."""

import sys

import torch
import transformers

if "--wrong-relu" in sys.argv:
    torch._inductor.config.cpp.inject_relu_bug_TESTING_ONLY = "accuracy"

torch.manual_seed(0)
sizes = {"num_layers": 3, "d_model": 128, "d_kv": 32, "num_heads": 4, "d_ff": 512, "vocab_size": 1000}
config = transformers.T5Config(**sizes, dropout_rate=0.0, decoder_start_token_id=0, use_cache=False)
model = transformers.T5ForConditionalGeneration(config)
optimizer = torch.optim.AdamW(model.parameters())


@torch.compile
def loss_of(tokens, labels):
    loss = model(tokens, labels=labels).loss
    if loss.isnan().any():
        raise FloatingPointError("the loss is NaN")
    return loss


for _ in range(100):
    tokens = torch.randint(2, 1000, (8, 32))
    loss = loss_of(tokens, tokens.flip(1))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(f"loss {loss.item():.3f}")
