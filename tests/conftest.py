import pytest
from agreement import answer, assert_same, fixture_case

from parity.adapters import ADAPTERS


@pytest.fixture
def agree(pool, need):
    """Asserts that two implementations are within their summed budgets of each other, in float32 and float64."""

    def agree(pair, device, loss, family, gradient=True, **options):
        need(*pair)
        need(*(name for name in pair if device in ADAPTERS[name].devices), device=device)
        for dtype in ("float32", "float64"):
            case = fixture_case(loss, family, dtype, **options)
            assert_same(*(answer(pool, name, case, device) for name in pair), gradient)

    return agree
