"""`file_operations.py SEED` does random things to the files in the working folder, and prints what it sees."""

import errno
import glob
import os
import random
import shutil
import sys
from pathlib import Path

draw = random.Random(int(sys.argv[1]))


def name():
    return os.path.join(*draw.choices("abc", k=draw.choice((1, 1, 2, 2, 3))))


def append(path):
    with open(path, "a") as file:
        file.write("+")


def tree():
    for folder, folders, files in os.walk("."):
        folders.sort()
        yield folder, folders[:], [(each, os.lstat(f"{folder}/{each}").st_size) for each in sorted(files)]


OPERATIONS = {
    "write": lambda a, b: Path(a).write_text(b),
    "read": lambda a, b: Path(a).read_text(),
    "append": lambda a, b: append(a),
    "create": lambda a, b: open(a, "x").close(),
    "truncate": lambda a, b: os.truncate(a, 1),
    "mkdir": lambda a, b: os.mkdir(a),
    "makedirs": lambda a, b: os.makedirs(a, exist_ok=True),
    "remove": lambda a, b: os.remove(a),
    "rmdir": lambda a, b: os.rmdir(a),
    "rmtree": lambda a, b: shutil.rmtree(a),
    "replace": lambda a, b: os.replace(a, b),
    "copy": lambda a, b: shutil.copy2(a, b),
    "symlink": lambda a, b: os.symlink(b, a),
    "exists": lambda a, b: (os.path.exists(a), os.path.isdir(a), os.path.islink(a)),
    "list": lambda a, b: sorted(os.listdir(a)),
    "glob": lambda a, b: (sorted(glob.glob(f"{a}/*")), sorted(map(str, Path(a).glob("*/*")))),
    "resolve": lambda a, b: os.path.relpath(os.path.realpath(a)),
}

for _ in range(int(sys.argv[2])):
    (what, operation), first, second = draw.choice(list(OPERATIONS.items())), name(), name()
    try:
        result = operation(first, second)
    except OSError as error:
        # Where a rename has two faults, systems differ in which they report.
        result = "fails" if what == "replace" else errno.errorcode.get(error.errno)
    print(what, first, second, result, list(tree()))
