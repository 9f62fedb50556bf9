"""Reads the facts at a graph break and at a failed guard.

Nothing here realises a lazy variable, adds a guard or runs the program's code. So it uses no `isinstance`, which does
the first for a variable of Dynamo's and the last for a proxy, and it finds attributes only in dictionaries.
"""
