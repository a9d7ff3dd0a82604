"""Coverage as HTML files: each model's diagram, drawn as on the jobs page, with what no test has reached in red."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from html import escape
from pathlib import Path
from string import Template

from fastapi_zeebe._app.admin.drawing import drawing_of
from fastapi_zeebe._app.admin.page import read_assets, script_attributes
from fastapi_zeebe.testing._coverage import ModelCoverage


def write_diagrams(models: Iterable[ModelCoverage], folder: Path) -> None:
    """Write `<process id>.html` for each model. Further contents of the same process get `.2.html` and so on."""
    folder.mkdir(parents=True, exist_ok=True)
    assets = {name: content.decode() for name, content in read_assets().items()}
    written = Counter[str]()
    for model in sorted(models, key=lambda model: (model["file"], model["content"])):
        name = re.sub(r"[^\w-]", "_", model["process_id"])
        written[name.lower()] += 1
        suffix = f".{written[name.lower()]}.html" if written[name.lower()] > 1 else ".html"
        (folder / f"{name}{suffix}").write_text(_page(model, assets), encoding="utf-8")


def _page(model: ModelCoverage, assets: dict[str, str]) -> str:
    drawing, parts, unreached = drawing_of(model["content"]), model["parts"], dict.fromkeys(model["unreached"])
    marks = [(part, "unreached" if part in unreached else "visited") for part in parts]
    names = ", ".join(drawing.names.get(part, part) for part in unreached)
    return Template(assets["coverage.html"]).substitute(
        script_attributes(None),
        title=escape(f"{model['process_id']} ({model['file']})"),
        summary=f"{len(parts) - len(unreached)} of {len(parts)} reached",
        unreached=escape(f"Not reached: {names}" if names else ""),
        model=escape(json.dumps({"xml": drawing.xml, "process_id": model["process_id"], "marks": marks})),
        styles=assets["page.css"] + assets["diagram.css"],
        diagram_js=assets["diagram.js"],
    )
