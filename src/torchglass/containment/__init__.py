"""Runs a command so that it reads the user's files and its own writes, and afterwards every file is as it was."""
