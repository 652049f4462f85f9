"""The function and the reference, as the controller calls them."""

import math
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ....adapters.base import carried
from ....execution.process import Worker
from ....model.case import UPSTREAM
from ....model.formats import FORMATS, Array
from ....worker.outputs import tangent_of
from ....worker.paired.order import Order
from ....worker.storage import CONTIGUOUS
from ....worker.wire import Mode, Outcome, Request, pack

Arrays = Mapping[str, Array]
Setting = tuple[tuple[str, object], ...]  # options that get another value, by name
UNEVEN = tuple(UPSTREAM.tolist())
MOST_CRASHES = 5  # each costs a restart


@dataclass(frozen=True)
class Call:
    inputs: Arrays
    dtypes: Mapping[str, str]
    gradients: tuple[str, ...] = ()  # the inputs whose gradients are wanted
    upstream: tuple[float, ...] = UNEVEN
    memory: str = CONTIGUOUS
    context: str = ""
    mode: Mode = "eager"
    timed: bool = False
    lot: int = 0
    setting: Setting = ()

    def on(self, inputs: Arrays) -> Call:
        """The same call, with these of its inputs changed."""
        return replace(self, inputs={**self.inputs, **inputs}, timed=False)

    def in_dtype(self, dtype: str) -> Call:
        return replace(self, dtypes={name: dtype if each in FORMATS else each for name, each in self.dtypes.items()})


@dataclass
class Side:
    worker: Worker
    setup: str  # statements that load the pair
    scratch: Path
    order: Order
    dtype: str = ""  # of every floating input, whatever a call says
    patience: float = MOST_CRASHES  # crashes and hangs, after which its calls are abandoned
    tangents: Callable[[Arrays], Arrays] | None = None  # for these inputs, if its order has a derivative

    def but(self, dtype: str = "", **order: object) -> Side:
        return replace(self, order=self.order._replace(**order), dtype=dtype)  # type: ignore[arg-type]

    def __call__(self, call: Call) -> Outcome:
        return self.outcomes([call])[0]

    def outcomes(self, calls: Sequence[Call]) -> list[Outcome]:
        if not calls:
            return []
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            outcomes = self.answers([self._request(call, folder) for call in calls])
        return [each.departures.get(call.context, each) for call, each in zip(calls, outcomes, strict=True)]

    def answers(self, requests: list[Request]) -> list[Outcome]:
        self.worker.patience = self.patience
        self.worker.submit(requests)
        outcomes = self.worker.collect()
        self.patience, self.worker.patience = self.worker.patience, math.inf
        return outcomes

    def _request(self, call: Call, folder: str) -> Request:
        dtypes = call.in_dtype(self.dtype).dtypes if self.dtype else call.dtypes
        # NumPy has no gradients, but those of a float64 function can be found by differences.
        has_gradients = self.order.framework != "numpy" or self.order.widened
        inputs = {name: pack(carried(x, dtypes[name]), dtypes[name], folder) for name, x in call.inputs.items()}
        for name, tangent in self.tangents(call.inputs).items() if self.tangents else ():
            inputs[tangent_of(name)] = pack(carried(tangent, dtypes[name]), dtypes[name], folder)
        return Request(
            "",
            inputs,
            call.gradients if has_gradients else (),
            call.mode,
            list(call.upstream),
            call.memory,
            self.setup,
            contexts=(call.context,) if call.context else (),
            order=self.order._replace(lot=call.lot, setting=call.setting)._asdict(),
            timed=call.timed,
        )
