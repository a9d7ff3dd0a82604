"""Every public name is documented, and every type that it gives to a user can be imported from a public module."""

import ast
import dataclasses
import functools
import importlib
import inspect
import re
import sys
import textwrap

import pytest
from fastapi import FastAPI

from fastapi_zeebe import JobRouter, Zeebe, ZeebeError

MODULES = [importlib.import_module(f"fastapi_zeebe{name}") for name in ("", ".sql", ".testing", ".ai")]
EXPORTED = {name: getattr(module, name) for module in MODULES for name in module.__all__}
CLASSES = [exported for exported in EXPORTED.values() if inspect.isclass(exported)]


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("fastapi_zeebe")


def functions():
    """Each exported function, and each public method and property of an exported class, with its name."""
    yield from ((name, exported) for name, exported in EXPORTED.items() if inspect.isfunction(exported))
    for cls in CLASSES:
        for name in dir(cls):
            member = inspect.getattr_static(cls, name)
            if isinstance(member, property):
                member = member.fget
            elif isinstance(member, functools.cached_property):
                member = member.func
            member = inspect.unwrap(getattr(member, "__func__", member))
            if not name.startswith("_") and inspect.isfunction(member) and is_ours(member):
                yield f"{cls.__name__}.{name}", member


def classes_in(annotation):
    """Our classes that an annotation names, at any depth."""
    origin = getattr(annotation, "__origin__", annotation)
    origin = getattr(origin, "__pydantic_generic_metadata__", {}).get("origin") or origin
    if inspect.isclass(origin) and is_ours(origin):
        yield origin
    for argument in getattr(annotation, "__args__", ()):
        yield from classes_in(argument)


def returned_classes(function):
    annotation = function.__annotations__.get("return")
    if not isinstance(annotation, str):
        return classes_in(annotation)
    return classes_named(annotation, function.__globals__)


def classes_named(text, namespace):
    return [found for word in re.findall(r"\w+", text) for found in classes_in(namespace.get(word))]


def attribute_classes(cls):
    """The classes of the public fields of a dataclass or a model, and of the attributes that a docstring lists."""
    for base in filter(is_ours, cls.__mro__):
        annotations = dict(inspect.get_annotations(base))
        if not dataclasses.is_dataclass(base) and "__init__" in vars(base):
            annotations |= attributes_set_by(base)
        for name, annotation in annotations.items():
            if not name.startswith("_"):
                namespace = vars(sys.modules[base.__module__])
                found = classes_named(annotation, namespace) if isinstance(annotation, str) else classes_in(annotation)
                yield from ((f"{cls.__name__}.{name}", kind) for kind in found)


def attributes_set_by(cls):
    """The documented attributes that `__init__` sets, with the text of their annotation or of their value."""
    init = ast.parse(textwrap.dedent(inspect.getsource(cls.__init__))).body[0]
    parameters = {p.arg: ast.unparse(p.annotation) for p in (*init.args.args, *init.args.kwonlyargs) if p.annotation}
    documented = re.findall(r"^ {4}(\w+):", inspect.cleandoc(cls.__doc__).partition("Attributes:")[2], re.MULTILINE)
    attributes = {}
    for node in ast.walk(init):
        if isinstance(node, ast.Assign | ast.AnnAssign):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            text = ast.unparse(getattr(node, "annotation", None) or getattr(node.value, "func", node.value))
            if getattr(target, "attr", None) in documented:
                attributes[target.attr] = parameters.get(text, text)
    return attributes


def descendants(cls):
    return [found for child in cls.__subclasses__() for found in (child, *descendants(child))]


DOCSTRINGS = {cls.__name__: vars(cls)["__doc__"] for cls in CLASSES}
DOCSTRINGS |= {name: inspect.getdoc(function) for name, function in functions()}
EXAMPLES = {
    name: examples
    for name, text in DOCSTRINGS.items()
    if (examples := re.findall(r"```python\n(.*?)```", inspect.cleandoc(text or ""), re.DOTALL))
}


def test_every_public_name_has_a_docstring_of_its_own():
    # A dataclass with no docstring is given its signature.
    assert [name for name, text in DOCSTRINGS.items() if not text or text.startswith(f"{name}(")] == []


def test_every_type_that_a_user_is_given_is_exported():
    given = [(name, cls) for name, function in functions() for cls in returned_classes(function)]
    given += [attribute for cls in CLASSES for attribute in attribute_classes(cls)]
    assert {"Zeebe.pause", "Job.variables", "JobTypeState.recent", "ZeebeClient.search_jobs"} <= dict(given).keys()
    assert sorted({f"{name}: {cls.__name__}" for name, cls in given if cls not in CLASSES}) == []


def test_every_error_is_exported():
    """An error outside `_model` may be a private kind of an exported one, which is what a user catches."""
    private = [error for error in descendants(ZeebeError) if is_ours(error) and error not in CLASSES]
    assert [error for error in private if "._model." in error.__module__ or ZeebeError in error.__bases__] == []


@pytest.mark.parametrize(
    "name",
    [
        *("Zeebe", "JobRouter", "JobRouter.job", "ZeebeClient", "Harness", "SqlStore", "SqlStore.once"),
        *("BpmnError", "Retry", "Snooze", "Incident", "Defer"),
    ],
)
def test_a_main_name_has_an_example(name):
    assert name in EXAMPLES


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_docstrings_example_runs(name, tmp_path, monkeypatch):
    """It gets an empty namespace, so it must import all that it uses. Its handlers' signatures are checked too."""
    monkeypatch.chdir(tmp_path)
    names = {"__name__": __name__}
    for example in EXAMPLES[name]:
        exec(textwrap.dedent(example), names)
    for router in [value for value in names.values() if isinstance(value, JobRouter)]:
        zeebe, app = Zeebe(), FastAPI()
        zeebe.include_jobs(router)
        app.include_router(zeebe.router)
        zeebe._plans(app)  # It raises for a signature that is not valid.
