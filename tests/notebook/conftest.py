import sys

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import nbmagic


@pytest.fixture(scope="module")
def _shell(tmp_path_factory):
    config = Config({"HistoryManager": {"enabled": False}})
    main = sys.modules["__main__"]
    shell = InteractiveShell.instance(config=config, ipython_dir=str(tmp_path_factory.mktemp("ip")))
    sys.modules["__main__"] = main
    shell.run_line_magic("load_ext", "nbmagic")
    yield shell
    InteractiveShell.clear_instance()


@pytest.fixture
def shell(_shell, make_mixed):
    """An IPython shell without a kernel, whose namespace has the frame `pets`."""
    _shell.reset()
    _shell.user_ns["pets"] = make_mixed(80)
    return _shell


@pytest.fixture(scope="session")
def pets(make_mixed):
    return make_mixed(120, 2).assign(id=[f"P{row:04}" for row in range(120)])


@pytest.fixture(scope="session")
def pets_result(pets):
    return nbmagic.compare(pets, "y", cv=2, max_pairs=0)
