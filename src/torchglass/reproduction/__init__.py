"""Holds what `reduce` and the numerics checks share to show a fault of a graph again.

That is a copy of the graph, its comparison with eager, the search for the failing stage, and the script.
"""
