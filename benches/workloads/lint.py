"""Parses modules of the standard library, ranks their functions by branches, and reformats them."""

import ast
import collections
import difflib
import pathlib

MODULES = "argparse ast configparser dataclasses difflib enum inspect pathlib tarfile typing".split()
BRANCHES = (ast.If, ast.For, ast.While, ast.Try, ast.BoolOp, ast.IfExp, ast.comprehension)

library = pathlib.Path(ast.__file__).parent
names, branches = collections.Counter(), collections.Counter()
for module in MODULES:
    source = (library / f"{module}.py").read_text(encoding="utf-8")
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            names[node.id] += 1
        elif isinstance(node, ast.FunctionDef):
            count = sum(isinstance(inner, BRANCHES) for inner in ast.walk(node))
            branches[f"{module}.{node.name}"] = count
    changes = difflib.unified_diff(source.splitlines(), ast.unparse(tree).splitlines())
    print(module, sum(1 for _ in changes))
print(names.most_common(20))
print(branches.most_common(20))
