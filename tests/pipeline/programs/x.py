"""The module of the manual's examples."""

import numpy as np

x1 = 4
x2 = 8.5
x3 = np.arange(24.0).reshape(4, 6)


def hibou(x, y):
    return x + y


def cube(x):
    return x**3
