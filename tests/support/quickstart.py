"""The manual's own text, for tests that run it."""

import re

from tests.support.needs import ROOT


def block(page, language):
    """The first code block of a language."""
    return re.search(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]


def write_model(folder):
    (folder / "processes").mkdir()
    (folder / "processes" / "order.bpmn").write_text(block("docs/tutorial.md", "xml"))
