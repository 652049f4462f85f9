"""By backend, the statements that ready a process for replicas. They must run before the framework computes."""

from ...model.case import Options

DEVICES = 2
SPLITTING = {
    "tensorflow": (
        "tf.config.set_logical_device_configuration("
        f"tf.config.list_physical_devices('CPU')[0], [tf.config.LogicalDeviceConfiguration()] * {DEVICES})"
    ),
    "jax": (
        "import os\n"
        "os.environ['XLA_FLAGS'] = os.environ.get('XLA_FLAGS', '')"
        f" + ' --xla_force_host_platform_device_count={DEVICES}'"
    ),
    # Replicas are forked, which CUDA does not survive. Each would otherwise import torch._dynamo for its optimizer.
    "torch": (
        "import os, sys\n"
        "os.environ.update(CUDA_VISIBLE_DEVICES='', GLOO_SOCKET_IFNAME='lo0' if sys.platform == 'darwin' else 'lo')\n"
        "import torch._dynamo"
    ),
}


def splitting(backend: str, options: Options) -> str:
    """Empty for a case without replicas."""
    return SPLITTING[backend] if options.has_replicas else ""
