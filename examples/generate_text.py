"""Generates text with a pretrained GPT-2 whose forward is compiled. The first run downloads about 350 MB.

Record it with `torchglass record examples/generate_text.py`. The dump shows the forward being compiled for the
prompt, and again as the key-value cache grows.
"""

import argparse

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "distilbert/distilgpt2"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="The best way to understand a compiler is")
    parser.add_argument("--backend", default="inductor", help="'eager' skips code generation, and is much quicker")
    options = parser.parse_args()

    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForCausalLM.from_pretrained(MODEL).eval()
    model.forward = torch.compile(model.forward, backend=options.backend)

    prompt = tokenizer(options.prompt, return_tensors="pt")
    tokens = model.generate(**prompt, max_new_tokens=16, do_sample=False, pad_token_id=tokenizer.eos_token_id)
    print(tokenizer.decode(tokens[0]))


if __name__ == "__main__":
    main()
