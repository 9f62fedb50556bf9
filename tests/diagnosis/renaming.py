"""Gives every variable, parameter, function, class and import of a program another name, and keeps its lines."""

import ast
import builtins
import re


def renamed(source):
    tree = ast.parse(source)
    members = {node for each in ast.walk(tree) if isinstance(each, ast.ClassDef) for node in _members(each)}
    keywords = {each.arg for each in ast.walk(tree) if isinstance(each, ast.keyword)}
    texts = {
        word
        for each in ast.walk(tree)
        if isinstance(getattr(each, "value", None), str)
        for word in re.findall(r"\w+", each.value)
    }
    bound = {name for node in ast.walk(tree) if node not in members and (name := _bound_by(node))}
    # A parameter that is passed by keyword or named in a string is a part of an interface.
    parameters = {each.arg for each in ast.walk(tree) if isinstance(each, ast.arg)}
    names = {
        name: f"v{number}"
        for number, name in enumerate(sorted(bound - (parameters & (keywords | texts)) - {*dir(builtins)}))
    }
    changes = [change for node in ast.walk(tree) if node not in members for change in _changes(node, names)]
    lines = source.split("\n")
    for line, start, end, text in sorted(changes, reverse=True):
        lines[line - 1] = lines[line - 1][:start] + text + lines[line - 1][end:]
    return "\n".join(lines)


def _members(definition):
    for statement in definition.body:
        yield from (statement, *getattr(statement, "targets", ()))


def _bound_by(node):
    match node:
        case ast.Name(name, ast.Store()) | ast.arg(name) | ast.FunctionDef(name) | ast.ClassDef(name):
            return name
        case ast.alias(name, alias):
            return alias or name.partition(".")[0]
    return None


def _changes(node, names):
    match node:
        case ast.Name(name) | ast.arg(name) if name in names:
            yield node.lineno, node.col_offset, node.col_offset + len(name), names[name]
        case ast.FunctionDef(name) | ast.ClassDef(name) if name in names:
            start = node.col_offset + len("def " if isinstance(node, ast.FunctionDef) else "class ")
            yield node.lineno, start, start + len(name), names[name]
        case ast.alias(name, None) if (root := name.partition(".")[0]) in names:
            text = f"{name} as {names[root]}" if name == root else f"{name} as _, {root} as {names[root]}"
            yield node.lineno, node.col_offset, node.end_col_offset, text
