from torchglass.dump.events import Place
from torchglass.stepping.places import quoted


def test_a_deep_stack_keeps_its_ends_and_the_line_with_the_breakpoint():
    stack = (*(Place("/src/net.py", line) for line in range(1, 12)), Place("/torch/linear.py", 5))
    assert quoted([stack], ("/torch/",), lambda place: place == Place("/src/net.py", 5)) == [
        *("net.py:1", "... 3 more lines", "net.py:5", "... 3 more lines", "net.py:9", "net.py:10", "net.py:11")
    ]
    assert quoted([stack[-1:]], ("/torch/",), lambda place: False) == ["linear.py:5"]
