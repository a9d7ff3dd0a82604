import json
import subprocess
from pathlib import Path

from fastapi import FastAPI

from fastapi_zeebe import Zeebe
from fastapi_zeebe._app.inspection import findings_for
from tests.support.needs import ROOT, need, program

CAMUNDA_7 = """<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL"
    xmlns:c="http://camunda.org/schema/1.0/bpmn">
  <error id="e" errorCode="{code}"/>
  <process id="parent" isExecutable="true">
    <serviceTask id="java" c:class="org.example.Delegate"/>
    <userTask id="person"/>
    <callActivity id="call" calledElement="child"/>
    <boundaryEvent id="caught" attachedToRef="call"><errorEventDefinition errorRef="e"/></boundaryEvent>
  </process>
  <process id="child" isExecutable="true">
    <serviceTask id="computed" c:type="external" c:topic="ship-${{carrier}}"/>
    <transaction id="all-or-none">
      <serviceTask id="x" c:type="external" c:topic="t">
        <extensionElements><c:properties><c:property name="{header}" value="v"/></c:properties></extensionElements>
      </serviceTask>
    </transaction>
  </process>
</definitions>"""


def app_of(handlers, **settings):
    """Each handler is a function, or a function and its options."""
    zeebe, app = Zeebe(**settings), FastAPI()
    for job_type, handler in handlers.items():
        function, options = handler if isinstance(handler, tuple) else (handler, {})
        zeebe.job(job_type, **options)(function)
    app.include_router(zeebe.router)
    return app


def findings(handlers, *models, external=(), **settings):
    """Writes the models into the current folder."""
    paths = [Path(f"{number}.bpmn") for number in range(len(models))]
    for path, model in zip(paths, models, strict=True):
        path.write_text(model, encoding="utf-8")
    return findings_for(app_of(handlers, **settings), paths, external=external, ignore=())


def found(*arguments, **options):
    return [(each.kind, each.element_id, each.name, each.nearest) for each in findings(*arguments, **options)]


def camunda_says(script, *paths):
    """What one of Camunda's own tools has against these files."""
    tools = ROOT / ".cache/camunda-modeling"
    need((tools / "installed.json").exists(), "run tests/contract/install")
    command = [program("node"), Path(__file__).parent / "node" / script, *paths]
    done = subprocess.run(command, cwd=tools, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
