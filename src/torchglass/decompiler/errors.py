"""The decompiler's exceptions."""


class DecompilationError(Exception):
    """No source can be given for this object."""


class Unsupported(DecompilationError):
    """A stage met something that it cannot express. The pipeline tries a plainer route."""


class Damaged(DecompilationError):
    """The bytecode is not valid, so no route can help."""
