"""Runs one call of the program again from its saved state: eagerly, compiled, or with other code or settings."""
