"""Writes the source of the module of handlers."""

import ast
import re
from collections.abc import Iterator, Sequence

from pydantic import BaseModel

from fastapi_zeebe._contract.scaffold.outline import Handler, Outline, Value
from fastapi_zeebe._contract.scaffold.python import Names, bracketed, docstring, literal, module_names, snake_case
from fastapi_zeebe._model.names import to_camel

_IMPORTS = (
    {"pathlib": ["Path"], "typing": ["Annotated", "Any"]},
    {
        "fastapi": ["FastAPI"],
        "fastapi_zeebe": [
            "AdHocResult",
            "AdHocTools",
            "Job",
            "JobRouter",
            "TaskHeader",
            "UserTask",
            "Variable",
            "Zeebe",
        ],
        "pydantic": ["BaseModel", "Field"],
    },
)
_IMPORTED = [name for group in _IMPORTS for names in group.values() for name in names]
_TYPES = ("bool", "dict", "float", "list", "str")
_MAX_TITLES = 3


def handlers_source(outline: Outline, paths: Sequence[str]) -> str:
    names = module_names(*_IMPORTED, "app", "jobs", "zeebe")
    blocks = [["HERE = Path(__file__).parent", "", "jobs = JobRouter()"]]
    for handler in outline.handlers:
        function = names.take(snake_case(handler.type, "job"))
        result = names.take(f"{function.title().replace('_', '')}Result") if handler.outputs else "None"
        fields = _fields(handler.outputs)
        if fields:
            taken = {value.name for value in handler.outputs}
            blocks.append(
                [f"class {result}(BaseModel):", *(_field(name, value, taken) for name, value in fields.items())]
            )
        blocks.append([*_signature(handler, function, result, outline), *_body(handler, result, fields)])
    deploy = bracketed("MODELS = [", [f"HERE / {literal(path)}" for path in paths], "]")
    api = ', api="camunda7"' if outline.is_for_camunda_7 else ""
    wiring = [f"zeebe = Zeebe(deploy=MODELS{api})", "zeebe.include_jobs(jobs)", "app = FastAPI()"]
    blocks.append([*deploy, "", *wiring, "app.include_router(zeebe.router)"])
    body = "\n\n\n".join("\n".join(block) for block in blocks)
    about = docstring(
        ["Job handlers. Until its TODO is done, each completes its job and does nothing.", *outline.notes]
    )
    return "\n".join([*about, "", *_imports(body), body, ""])


def _imports(body: str) -> Iterator[str]:
    used = {node.id for node in ast.walk(ast.parse(body)) if isinstance(node, ast.Name)}
    for group in _IMPORTS:
        for module, names in group.items():
            if needed := [name for name in names if name in used]:
                yield f"from {module} import {', '.join(needed)}"
        yield ""


def _fields(outputs: Sequence[Value]) -> dict[str, Value]:
    names = Names([*dir(BaseModel), *_TYPES, "self"])
    wanted = {value.name: snake_case(value.name, "value") for value in outputs}
    # Pydantic keeps names that begin with these for itself.
    return {
        names.take(re.sub("^model_(?=dump|validate)", "the_model_", wanted[output.name])): output for output in outputs
    }


def _field(name: str, value: Value, variables: set[str]) -> str:
    declared = f"{name}: {value.annotation}"
    # Without an alias, a field that is named as another's variable would clash with it.
    if to_camel(name) == value.name and (name == value.name or name not in variables):
        return f"    {declared}"
    return "\n".join(bracketed(f"{declared} = Field(", [f"serialization_alias={literal(value.name)}"], ")", "    "))


def _signature(handler: Handler, function: str, result: str, outline: Outline) -> Iterator[str]:
    errors = [f"errors={literal(list(handler.errors))}"] if handler.errors else []
    decorator = "task_listener" if handler.is_task_listener else "job"
    yield from bracketed(f"@jobs.{decorator}(", [literal(handler.type), *errors], ")")
    names = Names([*_TYPES, "job", "task", "tools"])
    parameters: list[tuple[Value, str, str]] = []
    for value in handler.inputs:
        name = names.take(snake_case(value.name, "value"))
        # A plain parameter would also refuse a job whose data has its Python spelling.
        is_plain = to_camel(name) == value.name and (name == value.name or name not in outline.names)
        parameters.append((value, name, "" if is_plain else "Variable"))
    parameters += ((value, names.take(snake_case(value.name, "header")), "TaskHeader") for value in handler.headers)
    declared_parameters = [
        _parameter(*parameter) for parameter in sorted(parameters, key=lambda parameter: not parameter[0].required)
    ]
    first = "task: UserTask" if handler.is_task_listener else "tools: AdHocTools" if handler.is_agent else "job: Job"
    if handler.ad_hoc_sites:
        result = "AdHocResult" if len(handler.ad_hoc_sites) == len(handler.sites) else f"AdHocResult | {result}"
    yield from bracketed(f"async def {function}(", [first, *declared_parameters], f") -> {result}:")


def _parameter(value: Value, name: str, marker: str) -> str:
    annotation = value.annotation if value.required or value.annotation == "Any" else f"{value.annotation} | None"
    default = "" if value.required else " = None"
    if not marker:
        return f"{name}: {annotation}{default}"
    items = [annotation, f"{marker}({literal(value.name)})"]
    return "\n".join(bracketed(f"{name}: Annotated[", items, f"]{default}", "    ")).lstrip()


def _body(handler: Handler, result: str, fields: dict[str, Value]) -> Iterator[str]:
    site = handler.sites[0]
    titles = list({" ".join(place.element.name.split()) or place.element.id: None for place in handler.sites})
    title = "; ".join(titles[:_MAX_TITLES]) or handler.type
    if site.kind == "task":
        yield from docstring([title, site.element.documentation], "    ")
    else:
        yield from docstring([f"The {site.event} listener of: {title}"], "    ")
    errors = ", or raise BpmnError with one of its errors" if handler.errors else ""
    arguments = [f"{name}={literal(value.sample)}" for name, value in fields.items()]
    if not handler.ad_hoc_sites:
        yield f"    # TODO: do the work{errors}."
        yield from bracketed(f"return {result}(", arguments, ")", "    ") if fields else ()
        return
    yield from bracketed(f"variables = {result}(", arguments, ")", "    ") if fields else ()
    if len(handler.ad_hoc_sites) < len(handler.sites):
        yield '    if job.kind != "ad_hoc":'
        yield f"        return {'variables' if fields else 'None'}"
    if handler.is_agent:
        yield "    # TODO: ask a language model, and return tools.call(...) until it has its answer."
        yield f"    return tools.finish({'variables' if fields else ''})"
    else:
        yield "    # TODO: return AdHocResult(activate=[...]) until all is done. Each element that"
        yield "    # ends brings a new job."
        yield f"    return AdHocResult(completed=True{', variables=variables' if fields else ''})"
