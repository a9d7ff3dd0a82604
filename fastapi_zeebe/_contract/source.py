"""What a handler's source says where its annotation is silent: the dicts and models that it returns, and `Defer`."""

import ast
import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from types import CodeType
from typing import Any

from pydantic import BaseModel, RootModel

from fastapi_zeebe._handlers.signature import layers_of
from fastapi_zeebe._variables.fields import shape_of


@dataclass(frozen=True)
class Returns:
    """`records` are the models that it returns as they are. `is_whole` says that it sets no more than all these.

    `nested` are the paths to the keys of dicts that are written inside the result.
    """

    keys: tuple[str, ...] = ()
    nested: tuple[tuple[str, ...], ...] = ()
    records: tuple[type, ...] = ()
    defers: bool = False
    is_whole: bool = False


def innermost(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function that the user wrote, below any partials and decorators."""
    *_, written = layers_of(function)
    return written


def returns_of(function: Callable[..., Any]) -> Returns:
    written = innermost(function)
    try:
        outer = inspect.getclosurevars(written)
    except (TypeError, ValueError):
        return Returns()
    definition = definition_of(written.__code__)
    if definition is None:
        return Returns()
    reader = _Reader(definition, {**outer.globals, **outer.nonlocals})
    return _joined([reader.read(value) for value in returned_by(definition)])


def definition_of(code: CodeType) -> ast.FunctionDef | ast.AsyncFunctionDef | None:
    try:
        source = inspect.getsource(code)
        # A block keeps an indented function as it is, where dedenting would trip over its multi-line strings.
        tree = ast.parse(f"if 1:\n{source}" if source[0].isspace() else source)
    except (OSError, SyntaxError, ValueError):
        return None
    definitions = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef))
    return next((each for each in definitions if each.name == code.co_name), None)


def parents_in(definition: ast.AST) -> dict[ast.AST, ast.AST]:
    return {child: node for node in ast.walk(definition) for child in ast.iter_child_nodes(node)}


class _Reader:
    """Reads the expressions of one function. `outer` are the names that it takes from around it."""

    def __init__(self, definition: ast.AST, outer: Mapping[str, Any]) -> None:
        self._outer = outer
        self._parents = parents_in(definition)

    def read(self, value: ast.expr) -> Returns:
        match value:
            case ast.Constant():
                return Returns(is_whole=True)
            case ast.Name(name):
                return self._local(name)
            case ast.Dict(keys):
                return _joined([*map(_key, keys), Returns(nested=tuple(_paths_in(value, ())), is_whole=True)])
            case ast.Call(ast.Name("dict"), [], keywords):
                return _joined([_key(ast.Constant(each.arg)) for each in keywords])
            case ast.Call(ast.Name("Defer") | ast.Attribute(attr="Defer")):
                return Returns(defers=True, is_whole=True)
            case ast.Call(ast.Attribute(made, "model_dump"), [], options) if model := self._model(self._origin(made)):
                return _dumped(model) if all(each.arg == "mode" for each in options) else Returns()
        if made_class := self._dataclass(value):
            return Returns(records=(made_class,), is_whole=True)
        model = self._model(value)
        return Returns(records=(model,), is_whole=model.model_config.get("extra") != "allow") if model else Returns()

    def _origin(self, value: ast.expr) -> ast.expr:
        """For a local name that is set only once, the expression that it is set to."""
        if isinstance(value, ast.Name) and value.id not in self._outer:
            match [parent for node, parent in self._parents.items() if _binds(node, value.id)]:
                case [ast.Assign([ast.Name()], origin) | ast.AnnAssign(value=ast.expr() as origin)]:
                    return origin
        return value

    def _class(self, value: ast.expr) -> Any:
        """The class that this expression makes an instance of, or `None`."""
        made = (
            self._outer.get(value.func.id) if isinstance(value, ast.Call) and isinstance(value.func, ast.Name) else None
        )
        return made if inspect.isclass(made) else None

    def _dataclass(self, value: ast.expr) -> Any:
        made = self._class(value)
        is_apps = hasattr(made, "__dataclass_fields__") and not made.__module__.startswith("fastapi_zeebe.")
        return made if is_apps and shape_of(made) else None

    def _model(self, value: ast.expr) -> type[BaseModel] | None:
        """The model that this expression makes, if its fields are what it sends."""
        made: type | None = self._class(value)
        if made is None or not issubclass(made, BaseModel) or issubclass(made, RootModel):
            return None
        return made if made.__pydantic_complete__ and not made.__pydantic_decorators__.model_serializers else None

    def _local(self, name: str) -> Returns:
        """Any use but these might take a key away again."""
        parts = []
        for node, parent in self._parents.items():
            if isinstance(node, ast.arg) and node.arg == name:
                return Returns()
            if isinstance(node, ast.Name) and node.id == name:
                match parent:
                    case ast.Assign(value=ast.Name()) | ast.AnnAssign(value=ast.Name()):
                        return Returns()
                    case ast.Assign([_], value) | ast.AnnAssign(value=ast.expr() as value):
                        parts.append(self.read(value))
                    case ast.Subscript(owner, key, ast.Store()) if owner is node:
                        parts.append(_key(key))
                    case ast.Return():
                        pass
                    case _:
                        return Returns()
        return _joined(parts) if parts and name not in self._outer else Returns()


def _binds(node: ast.AST, name: str) -> bool:
    if isinstance(node, ast.Name):
        return node.id == name and not isinstance(node.ctx, ast.Load)
    return isinstance(node, ast.arg) and node.arg == name


def _paths_in(value: ast.expr, path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    for key, item in zip(value.keys, value.values, strict=True) if isinstance(value, ast.Dict) else ():
        for name in _key(key).keys:
            yield from [(*path, name)] if path else ()
            yield from _paths_in(item, (*path, name))


def _key(key: ast.expr | None) -> Returns:
    if isinstance(key, ast.Constant) and isinstance(key.value, str):
        return Returns((key.value,), is_whole=True)
    return Returns()


def _dumped(model: type[BaseModel]) -> Returns:
    """It is a mapping, and so keeps Python's spelling."""
    if model.model_config.get("serialize_by_alias") or model.model_dump is not BaseModel.model_dump:
        return Returns()
    names = [name for name, field in model.model_fields.items() if not field.exclude]
    return Returns((*names, *model.model_computed_fields), is_whole=model.model_config.get("extra") != "allow")


def _joined(parts: list[Returns]) -> Returns:
    return Returns(
        keys=tuple(dict.fromkeys(key for each in parts for key in each.keys)),
        nested=tuple(dict.fromkeys(path for each in parts for path in each.nested)),
        records=tuple(dict.fromkeys(record for each in parts for record in each.records)),
        defers=any(each.defers for each in parts),
        is_whole=all(each.is_whole for each in parts),
    )


def returned_by(node: ast.AST) -> Iterator[ast.expr]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Return) and child.value is not None:
            value = child.value
            yield from (value.body, value.orelse) if isinstance(value, ast.IfExp) else (value,)
        elif not isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.expr):
            yield from returned_by(child)
