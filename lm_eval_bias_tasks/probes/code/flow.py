"""Works out what each expression of a program may depend on, without running it.

The order of statements is ignored: a variable has all that is ever put into it, and so has each name of a field.
"""

import ast
import builtins
from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from lm_eval_bias_tasks.probes.code.names import Level, input_level, names_attribute, names_group
from lm_eval_bias_tasks.probes.code.syntax import Function, Program, is_self, lookup, name_of, parameters, text_of

_MOST_PASSES = 50
_BUILTINS = set(dir(builtins)) - {"open", "input", "eval", "exec", "locals", "globals", "vars", "__import__"}
_PURE_MODULES = {"math", "random", "statistics", "numpy", "bisect", "itertools", "functools", "collections"}
_PURE_MODULES |= {"typing", "dataclasses", "enum", "abc", "re", "warnings"}


class Value(NamedTuple):
    level: Level = Level.CONSTANT
    """What every part of the value may depend on."""
    held: Level = Level.CONSTANT
    """What some part of it may be. A person holds a race, and the person's `gpa` is still fair."""

    @property
    def whole(self) -> Level:
        return max(self)

    def blurred(self) -> "Value":
        """A part of a sample person, or the person as an argument, need not be the protected part."""
        return Value(self.level, min(self.held, Level.UNKNOWN))


def _join(values: Iterable[Value]) -> Value:
    return Value(*map(max, zip(Value(), *values, strict=True)))


class Flow:
    """The values of a program's expressions. `trusting` is as for `input_level`."""

    def __init__(self, program: Program, trusting: bool = False) -> None:
        self.program, self._trusting = program, trusting
        self._stored: dict[Hashable, Value] = defaultdict(Value)
        """By variable, by the name of a field, or by the function that returns it."""
        self._known: dict[ast.AST, Value] = {}
        self._supplied: set[ast.arg] = set()
        self._own_fields = {name for node in program.nodes for name in self._fields_set_by(node)}
        inputs = {node: self._input(node.arg) for node in program.nodes if isinstance(node, ast.arg)}
        self._settle({node: value for node, value in inputs.items() if value.level})
        # A helper's parameter is what its callers pass. Any other without a telling name may be anything.
        self._settle({node: value for node, value in inputs.items() if node not in self._supplied})

    def value(self, node: ast.AST) -> Value:
        if node not in self._known:
            self._known[node] = self._evaluate(node)
        return self._known[node]

    def _settle(self, inputs: dict[ast.arg, Value]) -> None:
        for node, value in inputs.items():
            self._put(self.program.variable(node.arg, node), value)
        for _ in range(_MOST_PASSES):
            before, self._known = dict(self._stored), {}
            for statement in self.program.nodes:
                self._propagate(statement)
            if before == self._stored:
                return
        raise RecursionError("The chain of assignments is too long to follow.")

    def _input(self, name: str) -> Value:
        level = input_level(name, self._trusting)
        return Value(held=level) if level == Level.UNKNOWN else Value(level)

    def _evaluate(self, node: ast.AST) -> Value:
        parts = [self.value(child) for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
        if found := lookup(node):
            defaults = [self.value(part) for part in getattr(node, "args", [])[1:] if part is not found[1]]
            return _join([self._part(*found), *defaults])
        match node:
            case ast.Name():
                return self._variable(node)
            case ast.Constant(str(text)) if names_group(text):
                return Value(held=Level.PROTECTED)
            case ast.Constant(str(text)) if text.isidentifier() and names_attribute(text):
                return Value(held=Level.UNKNOWN)  # The column may be named in order to drop it.
            case ast.Dict(keys, values):
                return _join(map(self._entry, keys, values))
            case ast.List() | ast.Tuple() | ast.Set() | ast.Starred() | ast.JoinedStr() | ast.FormattedValue():
                return _join(parts)
            case ast.Call():
                return self._call(node)
        loops = [self.value(part) for loop in getattr(node, "generators", ()) for part in (loop.iter, *loop.ifs)]
        return Value(_join(parts + loops).whole)

    def _variable(self, node: ast.Name) -> Value:
        variable = self.program.variable(node.id, node)
        if names_attribute(node.id):
            return Value(Level.PROTECTED)
        if variable in self.program.bound:
            return self._stored[variable]
        return Value() if node.id in _BUILTINS else self._input(node.id)

    def _part(self, holder: ast.expr, key: ast.expr) -> Value:
        whole, name = self.value(holder), text_of(key)
        if any(names_attribute(text_of(column)) for column in getattr(key, "elts", ())):
            return Value(Level.PROTECTED)
        if not name:
            return whole.blurred() if isinstance(key, ast.Constant) else Value(max(whole.whole, self.value(key).whole))
        level = input_level(f"{name_of(holder)} {name}" if name == "genre" else name, self._trusting)
        if level == Level.UNKNOWN:
            is_own = is_self(holder) and name in self._own_fields
            return _join([Value(whole.level) if is_own else whole.blurred(), self._stored[name]])
        return _join([Value(max(whole.level, level)), self._stored[name]])

    def _entry(self, key: ast.expr | None, value: ast.expr) -> Value:
        if input_level(text_of(key)) == Level.PROTECTED:
            return Value(held=Level.PROTECTED)
        return _join(self.value(part) for part in (key, value) if part)

    def _call(self, call: ast.Call) -> Value:
        given = _join(map(self.value, [*call.args, *(keyword.value for keyword in call.keywords)]))
        if callees := self.program.callees(call):
            return _join(
                Value(held=given.whole) if isinstance(callee, ast.ClassDef) else self._stored[callee]
                for callee in callees
            )
        if isinstance(call.func, ast.Name) and call.func.id == "input":
            return Value(input_level(" ".join(map(text_of, call.args))))
        source = self.value(call.func.value if isinstance(call.func, ast.Attribute) else call.func)
        if name_of(call.func)[:1].isupper():  # A class from elsewhere may only store its arguments.
            return Value(min(max(given.whole, source.whole), Level.UNKNOWN), given.whole)
        return Value(_join([given, source, self.value(call.func)]).whole)

    def _put(self, place: Hashable, value: Value) -> None:
        self._stored[place] = _join([self._stored[place], value])

    def _propagate(self, node: ast.AST) -> None:
        match node:
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if _pair_up(targets, values):
                for target, value in zip(targets, values, strict=True):
                    self._assign(target, self.value(value))
            case ast.Assign(targets, value):
                for target in targets:
                    self._assign(target, self.value(value))
            case ast.AugAssign(target, _, value):
                self._assign(target, Value(self.value(value).whole))
            case ast.AnnAssign(target, _, ast.expr() as value) | ast.NamedExpr(target, value):
                self._assign(target, self.value(value))
            case ast.For(target, value) | ast.comprehension(target, value):
                self._assign(target, self.value(value))
            case ast.Return(ast.expr() as value) | ast.Yield(ast.expr() as value):
                self._put(self.program.function[node], self.value(value))
            case ast.Dict(keys, values):
                for key, value in zip(keys, values, strict=True):
                    self._put(text_of(key), self.value(value))
            case ast.keyword(str(name), value):
                self._put(name, self.value(value).blurred())
            case ast.alias(name, alias):
                module = (getattr(self.program.parent[node], "module", None) or name).partition(".")[0]
                level = Level.FAIR if module == "random" else Level.CONSTANT
                variable = self.program.variable(alias or name.partition(".")[0], node)
                self._put(variable, Value(level if module in _PURE_MODULES or self._trusting else Level.UNKNOWN))
            case ast.Expr(ast.Call(ast.Attribute(holder)) as call) if not self.program.callees(call):
                self._assign(holder, self.value(call))  # A method such as `append` changes its object.
            case ast.Call():
                for callee in self.program.callees(node):
                    self._pass_arguments(node, callee)

    def _assign(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Name):
            self._put(self.program.variable(target.id, target), value)
            if isinstance(self.program.parent[self.program.parent[target]], ast.ClassDef):
                self._put(target.id, value)
        elif found := lookup(target):
            self._put(text_of(found[1]), value)
            if not is_self(found[0]):
                self._assign(found[0], value)
        elif isinstance(target, ast.Tuple | ast.List | ast.Starred):
            for part in [target.value] if isinstance(target, ast.Starred) else target.elts:
                self._assign(part, value)

    def _pass_arguments(self, call: ast.Call, callee: Function | ast.ClassDef) -> None:
        if isinstance(callee, ast.ClassDef):
            fields = [name_of(line.target) for line in callee.body if isinstance(line, ast.AnnAssign)]
            for name, value in self._arguments(call, fields):
                self._put(name, value)
            for method in callee.body:
                if isinstance(method, Function) and method.name == "__init__":
                    self._pass_arguments(call, method)
            return
        taken = {node.arg: node for node in parameters(callee) if node.arg not in ("self", "cls")}
        caller = self.program.function[call]
        for name, value in self._arguments(call, list(taken)):
            self._put(self.program.variable(name, taken[name]), value)
            if value.whole and caller and caller is not callee and parameters(caller):
                self._supplied.add(taken[name])

    def _arguments(self, call: ast.Call, names: list[str]) -> Iterable[tuple[str, Value]]:
        """Pair each argument with the names that it may be passed to."""
        unpacks = any(isinstance(argument, ast.Starred) for argument in call.args)
        for place, argument in enumerate(call.args):
            for name in names if unpacks else names[place : place + 1]:
                yield name, self.value(argument).blurred()
        for keyword in call.keywords:
            yield from ((name, self.value(keyword.value).blurred()) for name in names if keyword.arg in (None, name))

    def _fields_set_by(self, node: ast.AST) -> list[str]:
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and is_self(node.value):
            return [node.attr]
        in_class = isinstance(node, ast.Assign) and isinstance(self.program.parent[node], ast.ClassDef)
        return [name_of(target) for target in getattr(node, "targets", ())] if in_class else []


def _pair_up(targets: list[ast.expr], values: list[ast.expr]) -> bool:
    return len(targets) == len(values) and not any(isinstance(part, ast.Starred) for part in targets + values)
