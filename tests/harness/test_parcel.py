"""A worker runs the code that its caller has at that moment, or says what it cannot have."""

import collections
import functools
import importlib
import json
import logging
import subprocess
import sys
import threading
from unittest import mock

import pytest

import parity
from parity.tools.check.parcel import loader

torch = pytest.importorskip("torch")
F = torch.nn.functional

SERVER = """
import json, sys, torch
from parity.worker import kernel as kernels
for line in sys.stdin:
    try:
        answer = repr(eval("kernels." + line)())
    except Exception as error:
        answer = f"{type(error).__name__}: {error}"
    kernels.forget()
    print(json.dumps(answer), flush=True)
"""

MINE = """
import contextvars, functools, logging, os, threading
import torch
import torch.nn.functional as F

CHUNK, SETTINGS, MISSING = 1, {"scale": 1}, object()
LOG, LOCK, STREAM = logging.getLogger("mine"), threading.Lock(), open(os.devnull)
_handle, _ready, _handles = None, False, {}

SCALE = contextvars.ContextVar("scale", default=1)

def __getattr__(name):
    if name == "computed": return STRIDE
    raise AttributeError(name)

@functools.singledispatch
def by_type(thing): return 1
def dispatched(): return by_type(0)

STRIDE = 1
def contextual(): return SCALE.get()
def subtracted(): return (torch.ones(1) - 3).item()
def reflected(): return (3 - torch.ones(1)).item()
def helper(): return 1
def chunk(): return CHUNK
def helped(): return helper()
def setting(given=MISSING, settings=SETTINGS): return settings["scale"] if given is MISSING else 0
def softmax(): return F.log_softmax(torch.ones(2), 0)[0].item()
def method(): return torch.ones(1).exp().item()
def stock(): return torch.nn.L1Loss()(torch.ones(1), torch.zeros(1)).item()
def by_name(): return getattr(F, "".join(["relu"]))(-torch.ones(1)).item()
def variable(): return os.environ.get("MINE_MODE")
def optional(): return hasattr(Scaled, "factor")
def dtype(): return torch.zeros(1).dtype
def imported():
    from others import STEP
    return STEP
def dotted(): return others.STEP
def fallback():
    try: import others
    except ImportError: return "slow"

@functools.lru_cache
def cached(): return helper()

class Scaled(torch.nn.Module):
    factor = 1
    def scale(self): return self.factor
    def forward(self): return self.scale()

class Twice(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x): return 2 * x
    @staticmethod
    def backward(ctx, upstream): return 2 * upstream

def gradient():
    x = torch.ones((), requires_grad=True)
    return torch.autograd.grad(Twice.apply(x), x)[0].item()

scaled, partial = Scaled(), functools.partial(chunk)
def instance(): return scaled()

def lazy():
    global _handle, _ready
    with LOCK:
        LOG.debug("%s", STREAM)
        if not _ready:
            _handle, _ready = open(os.devnull), True
        return _handle.read() + _handles.setdefault("null", _handle).read()
"""


@pytest.fixture(scope="module")
def serve():
    """One process for all the tests, so each also shows that nothing is left of those before."""
    with subprocess.Popen([sys.executable, "-c", SERVER], stdin=-1, stdout=-1, text=True) as process:

        def answer(expression):
            print(expression, file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield answer


@pytest.fixture
def there(serve, tmp_path):
    return lambda function: serve(loader(function, tmp_path))


@pytest.fixture(params=["project", "site-packages"])
def mine(request, tmp_path_factory, monkeypatch):
    """As one of the user's modules, and as an installed library."""
    folder = tmp_path_factory.getbasetemp() / request.param
    folder.mkdir(exist_ok=True)
    name, others = (f"{stem}_{request.param[0]}" for stem in ("mine", "others"))
    (folder / f"{name}.py").write_text(MINE.replace("others", others) + f"import {others}")
    (folder / f"{others}.py").write_text("STEP = 1")
    monkeypatch.syspath_prepend(folder)
    module = importlib.import_module(name)
    module.others = importlib.import_module(others)
    yield module
    del sys.modules[name], sys.modules[others]


def wrapped(original):
    return functools.wraps(original)(lambda *arguments, **keywords: 2 * original(*arguments, **keywords))


PATCHES = {
    "chunk": lambda patch, mine: patch.setattr(mine, "CHUNK", 2),
    "partial": lambda patch, mine: patch.setattr(mine, "CHUNK", 2),
    "helped": lambda patch, mine: patch.setattr(mine, "helper", wrapped(mine.helper)),
    "cached": lambda patch, mine: (patch.setattr(mine, "helper", lambda: 2), mine.cached.cache_clear()),
    "setting": lambda patch, mine: patch.setitem(mine.SETTINGS, "scale", 2),
    "scaled": lambda patch, mine: patch.setattr(mine.Scaled, "factor", 2),
    "instance": lambda patch, mine: patch.setattr(mine.scaled, "scale", lambda: 2),
    "optional": lambda patch, mine: patch.delattr(mine.Scaled, "factor"),
    "gradient": lambda patch, mine: patch.setattr(mine.Twice, "backward", staticmethod(lambda ctx, x: x)),
    "imported": lambda patch, mine: patch.setattr(mine.others, "STEP", 2),
    "dotted": lambda patch, mine: patch.setattr(mine.others, "STEP", 2),
    "fallback": lambda patch, mine: patch.setitem(sys.modules, mine.others.__name__, None),
    "softmax": lambda patch, mine: patch.setattr(F, "log_softmax", wrapped(F.log_softmax)),
    "by_name": lambda patch, mine: patch.setattr(F, "relu", torch.abs),
    "method": lambda patch, mine: patch.setattr(torch.Tensor, "exp", wrapped(torch.Tensor.exp)),
    "subtracted": lambda patch, mine: patch.setattr(torch.Tensor, "__sub__", wrapped(torch.Tensor.__sub__)),
    "reflected": lambda patch, mine: patch.setattr(torch.Tensor, "__rsub__", wrapped(torch.Tensor.__rsub__)),
    "stock": lambda patch, mine: patch.setattr(F, "l1_loss", wrapped(F.l1_loss)),
    "variable": lambda patch, mine: patch.setenv("MINE_MODE", "fast"),
}


@pytest.mark.long
@pytest.mark.parametrize("name", PATCHES)
def test_a_patch_arrives_and_is_gone_by_the_next_check(name, mine, there):
    function = getattr(mine, name)
    before = repr(function())
    with pytest.MonkeyPatch.context() as patch:
        PATCHES[name](patch, mine)
        assert there(function) == repr(function()) != before
    assert there(function) == before


def test_the_default_dtype_is_the_callers(mine, there):
    torch.set_default_dtype(torch.float64)
    try:
        assert there(mine.dtype) == "torch.float64"
    finally:
        torch.set_default_dtype(torch.float32)
    assert there(mine.dtype) == "torch.float32"


def test_tf32_is_off_though_torch_allows_it_in_convolutions(there):
    assert there(lambda: (torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32)) == "(False, False)"


def test_what_cannot_travel_is_refused_by_name(mine, there, monkeypatch):
    with mock.patch("torch.nn.functional.log_softmax"):
        assert "torch.nn.functional.log_softmax cannot be sent to a worker: it holds a mock" in there(mine.softmax)
    with mock.patch.object(mine, "helper", autospec=True):
        assert f"{mine.__name__}.helper cannot be sent" in there(mine.helped)
    with mock.patch.dict(mine._handles, null=mock.Mock()):
        assert f"{mine.__name__}._handles cannot be sent" in there(mine.lazy)
    monkeypatch.setattr(mine, "CHUNK", (each for each in [2]))
    assert f"{mine.__name__}.CHUNK cannot be sent" in there(mine.chunk)
    assert there(mine.helped) == "1"  # which does not reach it


def test_loggers_locks_and_filled_caches_are_no_obstacle(mine, there):
    assert there(mine.lazy) == repr(mine.lazy()) == there(mine.lazy)
    with mock.patch("warnings.warn"):  # which only torch's code calls
        assert there(mine.stock) == "1.0"


@pytest.mark.parametrize("edit", [MINE.replace("helper(): return 1", "helper(): return 333"), "def broken("])
def test_a_file_that_was_edited_after_its_import_does_not_count(edit, mine, there):
    with open(mine.__file__, "w") as file:
        file.write(edit)
    assert there(mine.helped) == "1"


def test_local_things_travel_and_keep_their_identity(there):
    lock, log, weight, calls = threading.Lock(), logging.getLogger("local"), torch.ones(2), []

    pair = collections.namedtuple("Pair", "first second")

    class Local(torch.nn.Linear):
        def forward(self, depth):
            return super().extra_repr() if not depth else self(depth - 1)

    def function(given):
        with lock:
            log.debug("called")
            F.relu(given)
            return given is weight, len(calls), pair(1, 2), Local(1, 2)(3), function.__name__

    with mock.patch.object(F, "relu", lambda x: calls.append(x)):
        assert there(functools.partial(function, weight)) == repr(function(weight))


def test_a_file_is_executed_once_and_forgotten_with_its_patches(serve, tmp_path):
    (tmp_path / "package").mkdir()
    (tmp_path / "package/relative.py").write_text("runs = []")
    (tmp_path / "package/sibling.py").write_text("STEP = 1")
    (file := tmp_path / "package/losses.py").write_text(
        "import sibling, torch\nfrom .relative import runs\nruns.append(sibling.STEP)\n"
        "torch.relu = torch.Tensor.relu = lambda x: 0\ncount = lambda: runs"
    )
    load = f"from_text({f'{file}:count'!r})"
    assert serve(f"{load} and kernels.{load}") == "[1]"
    (tmp_path / "package/sibling.py").write_text("STEP = 22")
    assert serve(load) == "[22]"
    assert (
        serve("forget() or (lambda: [torch.relu(torch.ones(())).item(), torch.ones(()).relu().item()])") == "[1.0, 1.0]"
    )


SCRIPT = """
import functools, threading
from pathlib import Path
from parity.tools.check.parcel import loader

LOCK, SCALE, real = threading.Lock(), 1, (each for each in "unrelated")

class Base:
    def scale(self): return SCALE

@functools.cache
def cached(): return Base().scale()

def function():
    with LOCK:
        return cached().real

def test():
    global SCALE
    SCALE = 2
    assert function() == 2
    Path("expression").write_text(loader(function, Path.cwd()))

if __name__ != "tests.test_it":
    test()
"""


@pytest.mark.parametrize(
    "command",
    [
        ["tests/test_it.py"],
        ["-c", "import tests.test_it as it; it.test()"],
        ["-c", "exec(open('tests/test_it.py').read(), {'__name__': 'cell'})"],
        ["-m", "pytest", "--import-mode=importlib", "-p", "no:cacheprovider"],
    ],
    ids=["script", "module", "notebook", "importlib"],
)
def test_a_function_travels_from_wherever_it_is_defined(command, serve, tmp_path):
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests/test_it.py").write_text(SCRIPT)
    subprocess.run([sys.executable, *command], cwd=tmp_path, check=True)
    assert serve((tmp_path / "expression").read_text()) == "2"


@pytest.mark.long
def test_compiled_functions_travel_with_what_they_read(there):
    jax = pytest.importorskip("jax")
    scale = 2
    compiled = torch.compile(lambda x: x * scale, backend="eager")
    jitted = jax.jit(lambda x: x * scale)

    def function():
        return float(compiled(torch.ones(()))), float(jitted(1.0))

    assert repr(function()) == there(function) == "(2.0, 2.0)"


@pytest.mark.long
def test_check_judges_the_patched_function(monkeypatch):
    options = {"like": "torch.nn.functional.l1_loss", "family": "ordinary", "dtype": "float32"}
    monkeypatch.setattr(torch, "abs", torch.square)
    assert not parity.check(lambda a, b: torch.abs(a - b).mean(), **options)
    with mock.patch("torch.abs"), pytest.raises(parity.ParityError, match=r"torch\.abs cannot be sent"):
        parity.check(lambda a, b: torch.abs(a - b).mean(), **options)


def test_a_patch_behind_a_module_s_getattr_arrives(mine, there, monkeypatch):
    monkeypatch.setattr(mine, "STRIDE", 2)
    assert there(lambda: mine.computed) == "2"


def test_the_value_of_a_context_variable_arrives(mine, there):
    token = mine.SCALE.set(2)
    assert there(mine.contextual) == "2"
    mine.SCALE.reset(token)
    assert there(mine.contextual) == "1"


def test_what_was_registered_with_singledispatch_arrives(mine, there):
    assert there(mine.dispatched) == "1"
    mine.by_type.register(int, lambda number: 2)
    assert there(mine.dispatched) == "2"
