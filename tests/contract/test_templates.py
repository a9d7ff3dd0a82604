import json
from enum import Enum
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from fastapi_zeebe import ConfigurationError, TaskHeader, UserTask, Variable, Zeebe
from fastapi_zeebe._cli.files import write_templates
from tests.contract.support import app_of, camunda_says


class Speed(Enum):
    SLOW = 1
    FAST = 2


class Receipt(BaseModel):
    payment_id: str
    odd: int = Field(alias="odd name")


def charge(
    order_id: Annotated[str, Field(description="As in <b>the shop</b>")],
    provider: Annotated[Literal["adyen", "stripe"], TaskHeader("provider")],
    speed: Annotated[Speed | None, TaskHeader("speed")] = None,
    capture: Annotated[bool, TaskHeader("capture")] = True,
    note: Annotated[list[str], Variable("the note")] = (),
) -> Receipt:
    """Charge the
    card.

    This is for programmers.
    """


def bare(): ...
def audit(task: UserTask) -> None: ...


def written(folder):
    return {path.name: json.loads(path.read_text(encoding="utf-8")) for path in folder.iterdir()}


def test_templates_pass_camundas_schema(tmp_path):
    app, listeners = app_of({"charge": (charge, {"errors": ["DECLINED"]}), "a/../b": bare, "支払": bare}), Zeebe()
    listeners.task_listener("audit")(audit)
    app.include_router(listeners.router)
    write_templates(app, tmp_path, force=False)
    assert len(written(tmp_path)) == 4
    assert camunda_says("validate.cjs", *tmp_path.iterdir()) == []

    broken = written(tmp_path)["charge.json"]
    del broken["properties"][1]["binding"]["name"]
    (tmp_path / "broken.json").write_text(json.dumps(broken))
    assert camunda_says("validate.cjs", tmp_path / "broken.json")


def test_what_a_modeller_sees(tmp_path):
    write_templates(app_of({"charge-card": (charge, {"errors": ["DECLINED"]})}), tmp_path, force=False)
    template = written(tmp_path)["charge-card.json"]
    fields = {each.get("label"): each for each in template["properties"]}
    assert (template["name"], template["description"]) == ("Charge card", "Charge the card. May throw DECLINED.")
    assert fields[None]["value"] == "charge-card"
    assert fields["orderId"]["description"].startswith("As in &lt;b&gt;the shop&lt;/b&gt;. Type: string.")
    assert fields["odd name"]["binding"]["source"] == "=`odd name`"
    assert fields["provider"]["constraints"] == {"notEmpty": True}
    choices = {name: [each["value"] for each in fields[name]["choices"]] for name in ("provider", "capture")}
    assert choices == {"provider": ["adyen", "stripe"], "capture": ["", "true", "false"]}
    mappings = [each for each in fields.values() if each.get("group") in ("inputs", "outputs")]
    assert len(mappings) == 4
    assert all(each["optional"] and "value" not in each for each in mappings)


def test_types_that_look_alike_get_their_own_files_and_ids(tmp_path):
    write_templates(app_of(dict.fromkeys(["a-b", "A-b", "a:b", "a b"], bare)), tmp_path, force=False)
    assert len({name.lower() for name in written(tmp_path)}) == 4
    assert len({each["id"] for each in written(tmp_path).values()}) == 4


def test_only_its_own_files_are_replaced(tmp_path, capsys):
    write_templates(app_of({"a": bare, "gone": bare}), tmp_path, force=False)
    (tmp_path / "b.json").write_text('{"id": "by hand"}')
    with pytest.raises(ConfigurationError, match=r"b\.json"):
        write_templates(app_of({"a": charge, "b": bare}), tmp_path, force=False)
    write_templates(app_of({"a": charge}), tmp_path, force=False)
    assert written(tmp_path)["a.json"]["description"] == "Charge the card."
    assert written(tmp_path)["b.json"] == {"id": "by hand"}
    assert "gone.json belongs to no handler" in capsys.readouterr().out


def test_camunda_7_is_refused(tmp_path):
    with pytest.raises(ConfigurationError, match="Camunda 8 only"):
        write_templates(app_of({"a": bare}, api="camunda7"), tmp_path, force=False)


def test_a_variable_that_is_a_word_of_feel_is_quoted(tmp_path):
    write_templates(app_of({"a": (bare, {"result": "if"})}), tmp_path, force=False)
    assert "=`if`" in [each["binding"].get("source") for each in written(tmp_path)["a.json"]["properties"]]
