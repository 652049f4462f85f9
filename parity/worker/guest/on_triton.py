"""Triton: its kernels in a parcel, and its interpreter made to compute as a GPU does."""

from __future__ import annotations

import ast
import functools
import importlib
import importlib.util
import inspect
import linecache
import os
import sys
import textwrap
from types import FunctionType, SimpleNamespace
from typing import Any

OPTIONS = ("do_not_specialize", "do_not_specialize_on_alignment", "debug", "noinline")
NO_GPU = "Triton finds no GPU: set TRITON_INTERPRET=1 to run its kernels on the CPU"


def is_kernel(thing: Any) -> bool:
    kind = type(thing)
    return kind.__name__ in ("JITFunction", "InterpretedFunction") and kind.__module__.startswith("triton.")


def options(jitted: Any) -> dict[str, Any]:
    given = getattr(jitted, "kwargs", vars(jitted))
    return {name: given[name] for name in OPTIONS if given.get(name)}


def source(jitted: Any) -> str:
    """Triton compiles this text, and not the function's bytecode."""
    return "".join(getattr(jitted, "raw_src", None) or inspect.getsourcelines(jitted.fn)[0])


def names_in_signature(jitted: Any) -> list[str]:
    """Triton evaluates the signature again, in the kernel's globals."""
    definition: Any = ast.parse(textwrap.dedent(source(jitted))).body[0]
    return [node.id for node in ast.walk(definition.args) if isinstance(node, ast.Name)]


def kernel(function: FunctionType, chosen: dict[str, Any], text: str) -> Any:
    code, lines = function.__code__, text.splitlines(keepends=True)
    above = code.co_firstlineno - 1
    if linecache.getlines(code.co_filename)[above : above + len(lines)] != lines:  # a notebook, or an edited file
        name = f"{code.co_filename} ({code.co_name})"
        linecache.cache[name] = (len(text), None, ["\n"] * above + lines, name)
        function.__code__ = code.replace(co_filename=name)
    return importlib.import_module("triton").jit(function, **chosen)


def prepare() -> None:
    if is_interpreting():
        _mend_interpreter()
    if "triton" in sys.modules:
        _explain_absence()


def is_interpreting() -> bool:
    is_set = os.environ.get("TRITON_INTERPRET", "").lower() in ("1", "true", "on", "yes", "y")
    return is_set and bool(importlib.util.find_spec("triton"))


@functools.cache
def _explain_absence() -> None:
    drivers: Any = importlib.import_module("triton.runtime.driver")
    if not (create := getattr(drivers, "_create_driver", None)):
        return

    def explained() -> Any:
        try:
            return create()
        except RuntimeError as error:
            raise RuntimeError(f"{NO_GPU} ({error})") from None

    drivers._create_driver = explained


@functools.cache
def _mend_interpreter() -> None:
    triton = importlib.import_module("triton")
    interpreter = importlib.import_module("triton.runtime.interpreter")
    _use_real_bfloat16(interpreter, triton.language)
    _patch_once_a_launch(interpreter)
    _keep_comparisons_boolean(interpreter, triton.language)
    interpreted = functools.lru_cache(maxsize=None)(interpreter.InterpretedFunction)
    # Triton's own `tl.sum` is a kernel too, and it may have been imported before the variable was set.
    _when_interpreting(triton.JITFunction, "run", lambda self, *a, **k: interpreted(self.fn).run(*a, **k))
    _when_interpreting(triton.JITFunction, "__call__", lambda self, *a, **k: interpreted(self.fn)(*a, **k))
    # Timing needs a GPU. With equal times, the autotuner takes its first configuration.
    _when_interpreting(triton.runtime.Autotuner, "_bench", lambda *_, **__: [0.0, 0.0, 0.0])


def _when_interpreting(owner: type, name: str, replacement: Any) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def either(*arguments: Any, **keywords: Any) -> Any:
        return (replacement if is_interpreting() else original)(*arguments, **keywords)

    setattr(owner, name, either)


def _patch_once_a_launch(interpreter: Any) -> None:
    """The interpreter patches Triton's language at every call inside a kernel, which takes most of its time."""
    patch, run = interpreter._patch_lang, interpreter.InterpretedFunction.run
    patched: dict[int, Any] = {}

    def patch_once(function: FunctionType) -> Any:
        if id(function.__globals__) not in patched:
            patched[id(function.__globals__)] = patch(function)
        return patched[id(function.__globals__)]

    def launch(*arguments: Any, **keywords: Any) -> Any:
        patched.clear()
        return run(*arguments, **keywords)

    interpreter._patch_lang, interpreter.InterpretedFunction.run = patch_once, launch


def _keep_comparisons_boolean(interpreter: Any, language: Any) -> None:
    """The interpreter gives a comparison the type of its operands, so `mask & (scalar > 0.0)` raises."""
    binary_op = interpreter.InterpreterBuilder.binary_op

    def typed(*arguments: Any) -> Any:
        result = binary_op(*arguments)
        return interpreter.TensorHandle(result.data, language.int1) if result.data.dtype == bool else result

    interpreter.InterpreterBuilder.binary_op = typed


def _use_real_bfloat16(interpreter: Any, language: Any) -> None:
    """The interpreter holds bfloat16 as integers: it truncates where a GPU rounds, and it adds bit patterns."""
    import numpy as np

    dtype_of, convert = interpreter._get_np_dtype, interpreter._convert_float

    def bfloat16() -> Any:
        if not importlib.util.find_spec("ml_dtypes"):
            raise RuntimeError("Triton's interpreter is wrong in bfloat16: install ml_dtypes, or leave that dtype out")
        return np.dtype(importlib.import_module("ml_dtypes").bfloat16)

    @functools.cache
    def by_name(name: str) -> Any:
        return bfloat16() if name == "bf16" else dtype_of(language.dtype(name))

    def real_dtype(kind: Any) -> Any:
        return dtype_of(kind) if kind.scalar.is_ptr() else by_name(kind.scalar.name)

    def rounded(array: Any, given: Any, wanted: Any, rounding: Any) -> Any:
        if {given.name, wanted.name} == {"bf16", "fp32"} and getattr(rounding, "name", "") != "RTZ":
            return array.view(real_dtype(given)).astype(real_dtype(wanted))
        return convert(array, given, wanted, rounding)

    def bits(array: Any) -> Any:
        return array.view(np.uint16) if array.dtype.name == "bfloat16" else array

    def load(pointers: Any, mask: Any, other: Any, dtype: Any) -> Any:
        return memory.load(pointers, mask, bits(other), bits(np.empty(0, dtype)).dtype).view(dtype)

    def store(pointers: Any, values: Any, mask: Any) -> Any:
        return memory.store(pointers, bits(values), mask)

    def total(self: Any, block: Any) -> Any:
        """NumPy would add one by one in bfloat16, and lose far more than a GPU's tree does."""
        if (numbers := block.handle.data).dtype.name != "bfloat16":
            return usual_total(self, block)
        summed = numbers.sum(self.axis, np.float32, keepdims=self.keep_dims)
        return self.to_tensor(summed.astype(numbers.dtype), block.dtype)

    usual_total, interpreter.ReduceOps.sum = interpreter.ReduceOps.sum, total
    memory = interpreter._interpreter  # compiled, and unaware of the dtype
    interpreter._interpreter = SimpleNamespace(**{**vars(memory), "load": load, "store": store})
    interpreter._get_np_dtype, interpreter._convert_float = real_dtype, rounded
