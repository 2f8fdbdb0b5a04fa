"""Finds one's way around parsed code: what encloses a node, what a name refers to, and what a call calls."""

import ast
from collections.abc import Iterator

Function = ast.FunctionDef | ast.AsyncFunctionDef
Variable = tuple[ast.AST | None, str]
"""A name, with the outermost function that binds it. Nested functions share that one's variables."""


def text_of(node: ast.AST | None) -> str:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


def name_of(node: ast.AST) -> str:
    """Return the last name in `name` or `thing.name`."""
    return getattr(node, "id", "") or getattr(node, "attr", "")


def is_self(node: ast.AST) -> bool:
    return isinstance(node, ast.Name) and node.id in ("self", "cls")


def lookup(node: ast.AST) -> tuple[ast.expr, ast.expr] | None:
    """Return the holder and the key of `holder[key]`, `holder.get(key)`, `getattr(holder, key)` or `holder.key`."""
    match node:
        case ast.Attribute(holder, name):
            return holder, ast.Constant(name)
        case (
            ast.Subscript(holder, key)
            | ast.Call(ast.Attribute(holder, "get"), [key, *_])
            | ast.Call(ast.Name("getattr"), [holder, key, *_])
        ):
            return holder, key
    return None


def parameters(function: Function | ast.Lambda) -> list[ast.arg]:
    return [node for node in ast.iter_child_nodes(function.args) if isinstance(node, ast.arg)]


def _children(node: ast.AST) -> Iterator[ast.AST]:
    """Annotations are left out, since they do nothing."""
    skipped = getattr(node, "annotation", None), getattr(node, "returns", None)
    return (child for child in ast.iter_child_nodes(node) if child not in skipped)


class Program:
    """A tree, indexed."""

    def __init__(self, tree: ast.AST) -> None:
        self.nodes = [tree]
        self.parent: dict[ast.AST, ast.AST] = {}
        self.function: dict[ast.AST, Function | None] = {tree: None}
        """The innermost function around each node."""
        self._scope: dict[ast.AST, ast.AST | None] = {tree: None}
        for node in self.nodes:
            for child in _children(node):
                self.nodes.append(child)
                self.parent[child] = node
                self.function[child] = node if isinstance(node, Function) else self.function[node]
                self._scope[child] = self._scope[node] or (node if isinstance(node, Function | ast.Lambda) else None)
        self._definitions = [n for n in self.nodes if isinstance(n, Function | ast.ClassDef) and self._is_plain(n)]
        shared = {(self._scope[n], name) for n in self.nodes if isinstance(n, ast.Global) for name in n.names}
        bound = {(self._scope[node], name) for node in self.nodes if (name := _name_bound_by(node))}
        self.bound: set[Variable] = (bound - shared) | {(None, name) for _, name in shared & bound}

    def variable(self, name: str, place: ast.AST) -> Variable:
        local = self._scope[place], name
        return local if local in self.bound else (None, name)

    def callees(self, call: ast.Call) -> list[Function | ast.ClassDef]:
        """Return the functions, methods and classes of this program that a call may reach."""
        name, on_object = name_of(call.func), isinstance(call.func, ast.Attribute)
        return [found for found in self._definitions if found.name == name and self._is_method(found) == on_object]

    def _is_method(self, definition: ast.AST) -> bool:
        return isinstance(self.parent[definition], ast.ClassDef)

    def _is_plain(self, definition: Function | ast.ClassDef) -> bool:
        """Say whether it is evident where each argument goes. Any other definition counts as one from elsewhere."""
        if isinstance(definition, ast.ClassDef):
            methods = [line for line in definition.body if isinstance(line, Function) and line.name == "__init__"]
            inherits = any(name_of(base) not in ("object", "NamedTuple", "BaseModel") for base in definition.bases)
            return not inherits and all(map(self._is_plain, methods))
        first = [node.arg for node in parameters(definition)[:1]]
        has_self = not self._is_method(definition) or first in (["self"], ["cls"])
        return has_self and not definition.args.vararg and not definition.args.kwarg


def _name_bound_by(node: ast.AST) -> str:
    match node:
        case ast.Name(name, ast.Store()) | ast.arg(name):
            return name
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
            return name
        case ast.alias(name, alias):
            return alias or name.partition(".")[0]
    return ""
