import os
import shutil
import subprocess
import sys
import textwrap
import venv
from pathlib import Path

import numpy as np
import pytest

from parity.cases.build import FAMILIES


@pytest.fixture(autouse=True)
def no_family_outlives_its_test():
    """A user's fixture or job registers families for the whole process."""
    known = set(FAMILIES)
    yield
    for name in FAMILIES.keys() - known:
        del FAMILIES[name]


@pytest.fixture
def parity(tmp_path):
    """Runs the command in a scratch folder. `plant` is code that each worker runs before it starts."""

    def parity(*arguments, plant="", module="parity", start=subprocess.run, **environment):
        if plant:
            (site := tmp_path / "site").mkdir(exist_ok=True)
            guard = "import sys\nif sys.orig_argv[-1].endswith('launch.py'):\n"
            (site / "sitecustomize.py").write_text(guard + textwrap.indent(textwrap.dedent(plant), "    "))
            environment["PYTHONPATH"] = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
        command = [sys.executable, "-m", module, *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return start(command, cwd=tmp_path, env=os.environ | environment, text=True, **pipes)

    return parity


@pytest.fixture
def bare(tmp_path):
    """An environment that holds NumPy alone, and its site-packages."""
    venv.create(tmp_path / "bare", symlinks=True)
    site = next((tmp_path / "bare").glob("lib/*/site-packages"))
    for path in Path(np.__file__).parents[1].glob("numpy*"):
        (site / path.name).symlink_to(path)
    return tmp_path / "bare" / "bin" / "python", site


@pytest.fixture
def browser_page():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        yield browser.new_page()
