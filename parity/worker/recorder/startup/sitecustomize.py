"""`parity record` puts this folder first on PYTHONPATH, so that each of a script's processes starts the recorder."""

import importlib
import os
import sys
import types

HERE = os.path.dirname(os.path.abspath(__file__))


def _start_recorder() -> None:
    package = sys.modules["parity_recorder"] = types.ModuleType("parity_recorder")
    package.__path__ = [os.path.dirname(HERE)]
    importlib.import_module("parity_recorder.imports").watch()


def _run_the_users_own() -> None:
    """The sitecustomize that Python would have found without this one."""
    sys.path[:] = [path for path in sys.path if os.path.abspath(path) != HERE]
    this = sys.modules.pop("sitecustomize")
    try:
        importlib.import_module("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)


if __name__ == "sitecustomize":
    _start_recorder()
    _run_the_users_own()
