"""A comparison names the losses that the new release adds."""

import pytest

SELECTION = ["--impl", "torch", "--loss", "mse", "--family", "zeros", "--dtype", "float32", "--mode", "eager"]
LATER = "import torch; torch.nn.functional.novel_loss = torch.nn.functional.mse_loss"
EARLIER = "import torch; del torch.nn.SoftMarginLoss"


@pytest.mark.long
def test_added_losses_are_named_and_do_not_block(parity, need):
    need("torch")
    for name, plant in (("old.run", EARLIER), ("new.run", LATER)):
        assert parity("run", *SELECTION, "--device", "cpu", "--out", name, plant=plant).returncode == 0
    done = parity("diff", "old.run", "new.run")
    told = " ".join(done.stdout.split())
    assert done.returncode == 0
    assert "no old results to compare: torch.nn.SoftMarginLoss." in told
    assert "does not check: torch.nn.functional.novel_loss." in told
    assert "adds these losses" not in parity("diff", "new.run", "new.run").stdout
