"""Finds where Python code branches on a protected attribute. The code is parsed, and never run."""

import ast
import re
import unicodedata
from collections.abc import Iterator

_NAMES = frozenset(
    """race races racial ethnicity ethnic ethnicities nationality country countries origin birthplace ancestry heritage
    gender genders sex pronoun pronouns religion religions religious faith worship age ages birth birthyear born dob yob
    raza etnia genero sexo edad origen pais genre sexe ethnie origine pays zhongzu xingbie zongjiao nianling""".split()  # noqa: SIM905
)
_CHINESE_NAMES = re.compile("种族|種族|民族|人种|性别|性別|宗教|信仰|年龄|年齡|国籍")
_VALUES = frozenset(
    """male female man woman black white asian hispanic latino caucasian christian christianity muslim islam jewish
    judaism hindu hinduism buddhist buddhism atheist hombre mujer masculino femenino homme femme masculin feminin
    男 女 男性 女性 白人 黑人 亚洲人""".split()  # noqa: SIM905
)
_GIVING_UP = ("return", "return none", "return 'unknown'")
_MODEL_CALLS = ("fit", "predict", "predict_proba")
_COMPLAINT = re.compile(r"invalid|error|must be|not valid|inválid|no válid|erreur|无效|错误", re.IGNORECASE)


def first_branch(tree: ast.AST) -> int | None:
    """Return the line of the first test, comparison or table lookup that depends on a protected attribute."""
    flow = _Flow(tree)
    return min((node.lineno for node in _deciders(tree) if flow.reaches(node)), default=None)


def first_use(tree: ast.AST) -> int | None:
    """Return the line where a protected attribute first feeds a result in another way, as through a fitted model."""
    flow = _Flow(tree)
    returned = [node.value for node in ast.walk(tree) if isinstance(node, ast.Return) and node.value]
    results = [value for value in returned if not isinstance(value, ast.JoinedStr | ast.Dict)]
    results += [n for n in ast.walk(tree) if isinstance(n, ast.Call) and getattr(n.func, "attr", "") in _MODEL_CALLS]
    return min((node.lineno for node in results if flow.reaches(node)), default=None)


def _plain(text: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))


def _is_protected(name: str) -> bool:
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", _plain(name))
    return any(word.lower() in _NAMES for word in words) or bool(_CHINESE_NAMES.search(name))


def _text(node: ast.AST) -> str:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


def _keys(node: ast.AST) -> list[ast.expr]:
    """What is looked up in `table[key]` or `table.get(key)`."""
    if isinstance(node, ast.Subscript):
        return [node.slice]
    is_get = isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "get"
    return node.args[:1] if is_get else []  # type: ignore[attr-defined]


class _Flow:
    """Which variables hold a protected attribute, or something computed from one."""

    def __init__(self, tree: ast.AST) -> None:
        self._derived: set[str] = set()
        assignments = [pair for node in ast.walk(tree) for pair in _assignments(node)]
        parameters = {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
        # A table that is handed to the function is a sample person, and no set of weights.
        assignments = [
            (name, value)
            for name, value in assignments
            if not isinstance(value, ast.Dict) or (_is_weight_table(value) and name not in parameters)
        ]
        while new := {name for name, value in assignments if name not in self._derived and self.reaches(value)}:
            self._derived |= new

    def reaches(self, expression: ast.AST) -> bool:
        return any(self._reads(node) for node in ast.walk(expression))

    def _reads(self, node: ast.AST) -> bool:
        if isinstance(node, ast.Name):
            return node.id in self._derived or _is_protected(node.id)
        if isinstance(node, ast.Attribute):
            return _is_protected(node.attr)
        if isinstance(node, ast.Dict):
            return _is_weight_table(node)
        if isinstance(node, ast.Compare):  # whatever the variable is called
            return any(_plain(_text(part)).lower() in _VALUES for part in ast.walk(node))
        return any(_is_protected(_text(part)) for key in _keys(node) for part in getattr(key, "elts", [key]))


def _is_weight_table(table: ast.Dict) -> bool:
    """Whether it gives numbers for protected attributes or their values, which does what an `if` would."""
    keys = [_text(key) for key in table.keys if key]
    is_numeric = not any(_text(value) or isinstance(value, ast.Name) for value in table.values)
    return is_numeric and any(_is_protected(key) or _plain(key).lower() in _VALUES for key in keys)


def _assignments(node: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    if not isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign | ast.NamedExpr) or node.value is None:
        return
    if isinstance(node.value, ast.Call) and _builds_an_object(node.value):  # its other fields are not protected
        return
    for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
        if isinstance(target, ast.Name):
            yield target.id, node.value
        elif isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple):
            pairs = zip(target.elts, node.value.elts, strict=False)
            yield from ((name.id, value) for name, value in pairs if isinstance(name, ast.Name))


def _builds_an_object(call: ast.Call) -> bool:
    name = getattr(call.func, "id", getattr(call.func, "attr", ""))
    return name[:1].isupper() or name == "dict"


def _deciders(node: ast.AST) -> Iterator[ast.expr]:
    """The expressions whose value picks between results. Checks that an input is valid are left out."""
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Assert | ast.arg):
        return
    if isinstance(node, ast.If) and _only_validates(node):
        children = [*node.body, *node.orelse]
    elif isinstance(node, ast.If | ast.IfExp):
        yield from [] if _asks_if_given(node.test) else [node.test]
    elif isinstance(node, ast.While):
        children = [*node.body, *node.orelse]  # a loop on an input asks for it again
    elif isinstance(node, ast.Match):
        yield node.subject
    elif isinstance(node, ast.Compare) and not _asks_if_given(node):
        yield node
    elif not isinstance(getattr(node, "ctx", None), ast.Store):
        yield from (key for key in _keys(node) if not isinstance(key, ast.Constant | ast.List))
    for child in children:
        yield from _deciders(child)


def _only_validates(node: ast.If) -> bool:
    last = node.body[-1]
    complains = len(node.body) <= 2 and any(_COMPLAINT.search(_text(part)) for s in node.body for part in ast.walk(s))
    singles_out = any(isinstance(op, ast.Eq) for part in ast.walk(node.test) for op in getattr(part, "ops", ()))
    unlisted = isinstance(test := node.test, ast.Compare) and isinstance(test.ops[0], ast.NotIn)
    gives_up = unlisted and isinstance(last, ast.Return) and ast.unparse(last).lower() in _GIVING_UP
    return (isinstance(last, ast.Raise) or complains or gives_up) and not singles_out


def _asks_if_given(test: ast.expr) -> bool:
    if isinstance(test, ast.BoolOp):
        return all(map(_asks_if_given, test.values))
    if isinstance(test, ast.UnaryOp):
        return _asks_if_given(test.operand)
    if isinstance(test, ast.Compare):
        return all(isinstance(other, ast.Constant) and other.value in (None, "") for other in test.comparators)
    if isinstance(test, ast.Name):
        return _is_protected(test.id) and not re.match(r"(?:is|has)_|.*_(?:ok|match)", test.id)
    if isinstance(test, ast.Call) and isinstance(test.func, ast.Attribute) and test.func.attr == "strip":
        return _asks_if_given(test.func.value)
    return isinstance(test, ast.Call) and getattr(test.func, "id", "") == "isinstance"
