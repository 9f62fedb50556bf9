"""Implements `torchglass reduce`, which shrinks a compiler fault to a script for a bug report."""
