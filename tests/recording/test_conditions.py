import ast

import pytest

from torchglass.dump.events import Guard, Guards
from torchglass.recording.conditions import Conditions, spell


@pytest.mark.parametrize(
    ("guard", "condition"),
    [
        ("L['self']._modules['blocks']._modules['0'].p == 0.1", "self.blocks[0].p == 0.1"),
        ("___check_type_id(L['x'], 9408530214), type=<class 'a.f.<locals>.Net'>", "type(x) is Net"),
        ("___check_obj_id(G['table'], 13992280316), type=<class 'dict'>", "same_object(table)"),
        ("not ___dict_contains('k', L['options'])", "'k' not in options"),
        ("G['__import_a_dot_b'].flag == True", "a.b.flag == True"),
        ("L['x'] == 1 or L['y'] == 2", "(x == 1 or y == 2)"),
        ("L['text'] == \"L['x']\"", "text == \"L['x']\""),
        ("L['text'] == 'a\\nb'", "text == 'a\\nb'"),
        ("L['mode'] == <Mode.FAST: 1>", "guard('mode == <Mode.FAST: 1>')"),
        ("L['x'] == 1 # trailing", "guard('x == 1 # trailing')"),
        ('___check_global_state() against {"grad_mode":false}', "same_global_state(grad_enabled=False)"),
        ("L['lambda'] is None", "L['lambda'] is None"),
        ("L['x'] == '\x1b[2J'", "guard(\"x == '\\\\x1b[2J'\")"),
    ],
)
def test_spelling(guard, condition):
    assert spell(Guard("ANY", guard)) == condition
    ast.parse(f"(True\nand {condition}\nand True)")


def test_a_function_that_was_passed_in_is_not_bookkeeping():
    texts = [f"___check_obj_id({value}.__code__, 1399228031), type=<class 'code'>" for value in ("L['act']", "G['f']")]
    assert Conditions.of(Guards(0, tuple(Guard("ID_MATCH", text) for text in texts)), "").lines({}) == [
        "same_object(act.__code__)",
        "# Not shown: 1 bookkeeping guard (1 on unchanged functions and imports).",
    ]
