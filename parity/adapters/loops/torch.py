"""The usual loop over a torch.nn.Linear, alone or as DistributedDataParallel on gloo."""

from ...model.case import Spec
from ...model.loop import GROWTH_STEPS, Loop
from ...model.versions import Versions
from ..base import Call, Lacks, Trainer, given, indented, written

# Each replica is a process, and they meet through a file. `start_processes` waits for them, and ends all if one fails.
REPLICAS = """\
reported, trained = torch.zeros({replicas}, {values}).share_memory_(), kernel.clone().share_memory_()
def replica(rank, folder):
    torch.distributed.init_process_group('gloo', f'file://{{folder}}/store', rank=rank, world_size={replicas})
    reported[rank], weights = epoch(rank)
    if rank == 0:
        trained.copy_(weights)
    torch.distributed.barrier()
with tempfile.TemporaryDirectory() as folder:
    torch.multiprocessing.start_processes(replica, (folder,), {replicas}, start_method='fork')
return torch.cat([reported[:, :1].sum(0), reported[0, 1:]]), trained"""


class TorchTrainer(Trainer):
    def lacks(self, spec: Spec, versions: Versions) -> Lacks:
        loop = Loop.of(spec.options)
        yield loop.mask or loop.sample_weight or loop.outputs or loop.validate or loop.dataset, "this part of `fit`"
        yield loop.class_weight and spec.loss != "cross_entropy", "weights by a row's class for this loss"
        yield loop.has_idle_replica, "a mean of no rows"
        yield loop.loss_scale and versions.meet("torch<2.3"), "a GradScaler for the CPU"

    def body(self, spec: Spec, call: Call) -> list[str]:
        loop = Loop.of(spec.options)
        loss = written(call.name, (), (call.construct or {}) | given(weight=loop.class_weight and "class_weight"))
        scale = ", scaler.get_scale()" * bool(loop.loss_scale)
        epoch = [
            *_making(loop, loss),
            "running = 0",
            f"for step, rows in enumerate(torch.arange({loop.rows}).split({loop.batch_size}), 1):",
            *indented(_step(spec, loop)),
            f"return torch.tensor([running{scale}]), torch.vstack([layer.weight.T, layer.bias]).detach()",
        ]
        if loop.replicas == 1:
            return epoch
        launch = REPLICAS.format(replicas=loop.replicas, values=1 + bool(loop.loss_scale))
        return ["import tempfile", "def epoch(rank):", *indented(epoch), *launch.splitlines()]


def _making(loop: Loop, loss: str) -> list[str]:
    lines = [
        "model = layer = torch.nn.Linear(len(kernel) - 1, kernel.shape[1])",
        "layer.load_state_dict({'weight': kernel[:-1].T, 'bias': kernel[-1]})",
        f"loss, optimizer = {loss}, torch.optim.SGD(layer.parameters(), {loop.rate})",
    ]
    if loop.replicas > 1:
        lines.append("model = torch.nn.parallel.DistributedDataParallel(layer)")
    if loop.loss_scale:
        lines.append(f"scaler = torch.amp.GradScaler('cpu', {float(loop.loss_scale)}, growth_interval={GROWTH_STEPS})")
    return lines


def _step(spec: Spec, loop: Loop) -> list[str]:
    merged = ".flatten(0, 1)" * (spec.options.layout == "sequence")
    weight = f" * {loop.loss_weight}" * (loop.loss_weight != 1)
    forward = [f"value = loss(model(prediction[rows]){merged}, target[rows]{merged}){weight}"]
    part = f"(value / {loop.accumulate})" if loop.accumulate > 1 and spec.options.mean else "value"
    update = ["optimizer.step()"]
    if loop.loss_scale:
        forward = ["with torch.autocast('cpu', torch.float16):", *indented(forward)]
        part, update = f"scaler.scale({part})", ["scaler.step(optimizer)", "scaler.update()"]
    update.append("optimizer.zero_grad()")
    return [
        *[f"rows = rows.chunk({loop.replicas})[rank]"] * (loop.replicas > 1),
        *forward,
        f"{part}.backward()",
        f"running += value.item() * len(rows) / {loop.rows}",
        *([f"if step % {loop.accumulate} == 0:", *indented(update)] if loop.accumulate > 1 else update),
    ]
