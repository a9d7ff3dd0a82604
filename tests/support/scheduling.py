"""A pytest plugin that decides how xdist shares the tests among its workers."""

import pytest
from xdist.scheduler import LoadFileScheduling


def _uses_camunda7(test_id):
    return "camunda7" in test_id


class _Scheduling(LoadFileScheduling):
    """Gives a worker a file at a time. One worker gets all of Camunda 7's tests, as each would start its own JVM."""

    def _split_scope(self, nodeid):
        return "camunda7" if _uses_camunda7(nodeid) else super()._split_scope(nodeid)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    config.option.loadscopereorder = False  # It would put files with a few long tests last.
    return _Scheduling(config, log)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """The longest work goes first, so that the workers end together."""
    if hasattr(config, "workerinput"):
        long_files = {item.path for item in items if item.get_closest_marker("once")}
        items.sort(key=lambda item: (not _uses_camunda7(item.nodeid), item.path not in long_files))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """xdist ends the whole run if a test's captured output has a lone surrogate, which UTF-8 cannot carry."""
    report = yield
    report.sections = [(title, text.encode(errors="backslashreplace").decode()) for title, text in report.sections]
    return report
