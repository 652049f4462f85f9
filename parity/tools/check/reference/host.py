"""The worker of a function and its reference."""

from ....adapters.base import Host


class PairHost(Host):
    name = "your code"
    backend = "numpy"  # it imports the others as they are needed
    modules = {"kernels": ".kernel", "paired": ".paired.caller"}

    def __init__(self, keras_backend: str) -> None:
        self.environment = (("KERAS_BACKEND", keras_backend),) if keras_backend else ()
