"""Classifies frames with a pretrained ResNet-18, one at a time. The first run downloads about 47 MB.

Random pixels stand in for a camera. docs/walkthrough.md makes this script faster.
"""

import statistics
import time

import torch
from transformers import AutoModelForImageClassification

torch.manual_seed(0)
model = AutoModelForImageClassification.from_pretrained("microsoft/resnet-18").eval()

confidences, seconds = [], []
with torch.no_grad():
    for _ in range(200):
        frame = torch.randn(1, 3, 224, 224)
        start = time.perf_counter()
        logits = model(frame).logits
        confidences.append(logits.softmax(-1).max().item())
        seconds.append(time.perf_counter() - start)

print(f"mean confidence: {statistics.mean(confidences):.4f}")
print(f"median time: {statistics.median(seconds) * 1000:.1f} ms a frame")
