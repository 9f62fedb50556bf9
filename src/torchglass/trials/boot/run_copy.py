"""`run_copy.py SCRIPT [ARGS]` runs the patched copy of a script, which Python would otherwise read by itself."""

import importlib.machinery
import os
import sys

del sys.argv[0]
_script = os.path.abspath(sys.argv[0])
sys.path[0] = os.path.dirname(os.path.realpath(_script))
_runner, _main = sys.modules["__main__"], type(sys)("__main__")
_main.__file__ = _script
sys.modules["__main__"] = _main
exec(importlib.machinery.SourceFileLoader("__main__", _script).get_code("__main__") or "", vars(_main))
