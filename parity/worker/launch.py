"""Starts a worker. Run as a script, it exposes this folder as a package and nothing else of the controller."""

import importlib
import os
import sys
import types

if __name__ == "__main__":
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [path for path in sys.path if os.path.realpath(path) != os.path.realpath(here)]
    package = sys.modules["parity_worker"] = types.ModuleType("parity_worker")
    package.__path__ = [here]
    importlib.import_module("parity_worker.serve").main()
