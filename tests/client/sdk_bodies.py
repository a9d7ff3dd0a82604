"""Checks a request's body against the models of Camunda's Python SDK, which are generated from its OpenAPI file."""

import json
import re
import typing
from importlib import import_module

import attrs
from camunda_orchestration_sdk import models

from tests.clients.sdk_parser import operations


def check_with_sdk(method, target, content):
    path = target.partition("?")[0].removeprefix("/v2")
    matches = [
        (template.count("{"), module)
        for (verb, template), module in operations().items()
        if verb == method and re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", template), path)
    ]
    assert matches, f"Camunda's API has no {method} {path}"
    declared = typing.get_type_hints(import_module(min(matches)[1])._get_kwargs).get("body")
    if declared is None:
        assert not content
    elif path == "/deployments":
        assert set(re.findall(rb'form-data; name="(\w+)"', content)) == {b"resources", b"tenantId"}
    elif path == "/documents":
        assert re.findall(rb'form-data; name="(\w+)"', content) == [b"metadata", b"file"]
        metadata = json.loads(content.split(b"\r\n")[4])
        assert not _problems(models.DocumentMetadata, metadata)
    else:
        members = [each for each in typing.get_args(declared) or [declared] if hasattr(each, "from_dict")]
        problems = [_problems(model, json.loads(content)) for model in members]
        assert [] in problems, f"{method} {path}: {problems}"


def _problems(model, body):
    # The SDK reads a union as its first model that does not raise, so each is tried here.
    for name in body.keys() & {"page", "result"}:
        members = [getattr(models, each, None) for each in model.__annotations__[name].split(" | ")]
        problems = [_problems(each, body[name]) for each in members if hasattr(each, "from_dict")]
        return _problems(model, {key: body[key] for key in body.keys() - {name}}) + min(problems, key=len)
    try:
        parsed = model.from_dict(body)
    except (KeyError, TypeError, ValueError) as error:
        return [repr(error)]
    return [*_unknown(parsed), *_lost(body, parsed.to_dict())]


def _unknown(value):
    """An open model keeps what it does not know, and a union keeps as it is what fits none of its models."""
    if isinstance(value, dict):
        yield f"no model takes {sorted(value)}"
    elif isinstance(value, list):
        for each in value:
            yield from _unknown(each)
    elif attrs.has(type(value)):
        names = [each.name for each in attrs.fields(type(value)) if each.name != "additional_properties"]
        if names:  # A model with no fields is a map, such as variables.
            yield from getattr(value, "additional_properties", ())
        for name in names:
            yield from _unknown(getattr(value, name))


def _lost(sent, kept):
    """A closed model drops what it does not know."""
    if isinstance(sent, dict):
        for name, value in sent.items():
            yield from _lost(value, kept[name]) if name in kept else [name]
    elif isinstance(sent, list):
        for pair in zip(sent, kept, strict=True):
            yield from _lost(*pair)
