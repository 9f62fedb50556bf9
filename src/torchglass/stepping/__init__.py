"""Stepping through recorded code in a debugger."""
