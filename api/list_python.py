"""Print what callers can rely on in the Python package at a path, a fact on each line.

It reads the source, so it needs neither the C library nor scikit-learn.
"""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path

PACKAGE = Path(sys.argv[1])


def definitions(body: list[ast.stmt]) -> dict[str, ast.stmt]:
    """Return what a module or class defines, by name."""
    found: dict[str, ast.stmt] = {}
    for node in body:
        match node:
            case ast.FunctionDef(name) | ast.ClassDef(name) | ast.Assign([ast.Name(name)]):
                found[name] = node
            case ast.If():
                found |= definitions(node.body)
            case ast.ImportFrom():
                found |= {alias.name: node for alias in node.names}
    return found


def function(name: str, node: ast.FunctionDef) -> Iterator[str]:
    """Yield what a call must give, and then each thing that it may."""
    if "property" in map(ast.unparse, node.decorator_list):
        yield name
        return
    given = node.args
    positional = [a.arg for a in given.posonlyargs + given.args if a.arg not in ("self", "cls")]
    first = len(positional) - len(given.defaults)
    keywords = dict(zip((a.arg for a in given.kwonlyargs), given.kw_defaults, strict=True))
    required = positional[:first] + sorted(f"{k}=" for k, v in keywords.items() if v is None)
    yield f"{name}({', '.join(required)})"
    for i, default in enumerate(given.defaults, first):
        yield f"{name} argument {i}: {positional[i]}={ast.unparse(default)}"
    yield from (f"{name} keyword {k}={ast.unparse(v)}" for k, v in keywords.items() if v)
    yield from (f"{name} takes {s}" for s, a in [("*", given.vararg), ("**", given.kwarg)] if a)


def members(name: str, node: ast.ClassDef, module: dict[str, ast.stmt]) -> Iterator[str]:
    """Yield a class's public bases and members, with those of its private bases."""
    for base in map(ast.unparse, node.bases):
        if base.startswith("_") and isinstance(inherited := module[base], ast.ClassDef):
            yield from members(name, inherited, module)
        else:
            yield f"{name} is a {base}"
    for member in node.body:
        match member:
            case ast.AnnAssign(ast.Name(field)) if not field.startswith("_"):
                yield f"{name}.{field}"
            case ast.FunctionDef(method) if not method.startswith("_") or method.endswith("__"):
                # A constructor that takes a handle, or the name of a C call, is not for users.
                taken = {a.arg for a in member.args.args}
                if method != "__init__" or not taken & {"handle", "name"}:
                    yield from function(f"{name}.{method}", member)
            case ast.Assign([ast.Name(method)]) if method.endswith("__"):
                yield f"{name}.{method}"


def facts(name: str, module: dict[str, ast.stmt]) -> Iterator[str]:
    """Yield the facts of a dotted name, whose last part a module defines or imports."""
    last = name.rpartition(".")[2]
    match node := module[last]:
        case ast.FunctionDef():
            yield from function(name, node)
        case ast.ClassDef():
            yield f"{name} is a class"
            yield from members(name, node, module)
        case ast.ImportFrom(str(source)) if "._" in source:
            (path,) = PACKAGE.parent.glob(f"{source.replace('.', '/')}.py*")  # or its stub
            yield from facts(name, read(path))
        case _:
            yield name


def read(path: Path) -> dict[str, ast.stmt]:
    """Return the definitions in a file."""
    return definitions(ast.parse(path.read_text(encoding="utf-8")).body)


def main() -> None:
    """Print the facts of each public module."""
    for path in PACKAGE.rglob("*.py"):
        parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
        prefix, module = ".".join(parts).removesuffix(".__init__"), read(path)
        if "._" in prefix:
            continue
        if isinstance(listed := module.get("__all__"), ast.Assign):
            names = ast.literal_eval(listed.value)
        else:
            names = [n for n, d in module.items() if n[0] != "_" and type(d) is not ast.ImportFrom]
        for name in names:
            print(*facts(f"{prefix}.{name}", module), sep="\n")


main()
