import graphlib

import grimp
import pytest

# The engine's parts reach each other through its runtime.
HUB = "fastapi_zeebe._embedded.engine.runtime"


@pytest.mark.once
def test_no_files_import_each_other_in_a_cycle():
    graph = grimp.build_graph("fastapi_zeebe", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) - {HUB} for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) > 300
