import pytest
from support import python

import torchglass


def test_importing_is_cheap_and_needs_neither_torch_nor_click(tmp_path):
    program = "import sys; before = set(sys.modules); import torchglass; print(*sorted(set(sys.modules) - before))"
    imported = python("-c", program, cwd=tmp_path).stdout.split()
    assert {name.partition(".")[0] for name in imported} - {"importlib", "warnings"} == {"torchglass"}
    assert not [name for name in imported if name.startswith("torchglass.")]


def test_neither_the_public_names_nor_the_command_line_import_torch(tmp_path):
    imports = "import sys, torchglass.cli, torchglass.optimization, torchglass.pipeline; from torchglass import *"
    program = f"{imports}; print('torch' in sys.modules)"
    assert python("-c", program, cwd=tmp_path).stdout == "False\n"


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="no attribute 'nothing'"):
        _ = torchglass.nothing
