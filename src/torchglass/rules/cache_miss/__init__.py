"""The rules for a graph that PyTorch's caches did not have. Their evidence is a `CacheLookup`."""

RULES = ("cold-cache", "cache-bypass")
