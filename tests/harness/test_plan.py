"""What the profiles promise."""

from collections import Counter, defaultdict
from itertools import combinations, product

import pytest

from parity.adapters import ADAPTERS
from parity.cases import space
from parity.cases.build import FAMILIES, SPOILERS, resolves, suits
from parity.execution import profiles
from parity.execution.plan import Selection, case_for, planned, read_check
from parity.execution.thinning import THOROUGH
from parity.judging.subject import Subject
from parity.losses import LOSSES
from parity.model.case import Check, Options, spell
from parity.model.formats import FORMATS
from parity.model.versions import NEWEST, Versions

QUICK = list(planned(Selection()))


def test_quick_has_every_loss_dtype_and_kind_of_family():
    assert {(case.spec.loss, case.spec.dtype) for case in QUICK} == {
        (loss, dtype) for loss in LOSSES for dtype in FORMATS
    }
    wanted = {name for name, family in FAMILIES.items() if family.quick and family.group != "kernel"} | set(SPOILERS)
    assert wanted <= {case.spec.family for case in QUICK}


def test_quick_has_enough_checks():
    counts = Counter()
    for spec, _, on_jax, *_ in QUICK:
        if spec.family not in (*SPOILERS, "transposed", "sliced"):
            runnable = (name for name, adapter in ADAPTERS.items() if on_jax or adapter.backend != "jax")
            counts.update(name for name in runnable if not ADAPTERS[name].unsupported(spec, NEWEST))
    assert counts.total() >= 20_000
    assert min(counts[name] for name in ADAPTERS) >= 1_000


@pytest.fixture
def replanned():
    """Plans a loss afresh, after a test has changed what exists."""

    def forget():
        profiles.profile.cache_clear()
        profiles.option_tables.cache_clear()

    def replanned(loss, full):
        forget()
        return profiles.profile(loss, full)

    yield replanned
    forget()


@pytest.mark.long
@pytest.mark.parametrize("full", [False, True])
def test_new_families_and_the_order_of_families_move_no_case(replanned, monkeypatch, full):
    before = replanned("bce", full)
    for name in reversed(list(FAMILIES)):
        FAMILIES[name] = FAMILIES.pop(name)
    try:
        for name, like in (("a-new-one", "ties"), ("a-new-size", "one-row")):
            monkeypatch.setitem(FAMILIES, name, FAMILIES[like]._replace(name=name))
        after = replanned("bce", full)
    finally:
        for name in reversed(list(FAMILIES)):
            FAMILIES[name] = FAMILIES.pop(name)
    assert [case for case in after if not case.spec.family.startswith("a-new")] == before
    assert {"a-new-one", "a-new-size"} <= {case.spec.family for case in after}


@pytest.mark.parametrize("full", [False, True])
def test_a_new_option_moves_no_case(replanned, monkeypatch, full):
    before, factors = replanned("mse", full), space.factors
    monkeypatch.setattr(space, "factors", lambda loss: {**factors(loss), "typed": ("usual", "float")})
    after = replanned("mse", full)
    assert set(before) < set(after)
    assert {"ties", "nan"} <= {case.spec.family for case in after if case.spec.options.typed == "float"}


@pytest.mark.long
@pytest.mark.parametrize("loss", LOSSES)
def test_each_family_meets_each_value_of_each_option_in_each_dialect(loss):
    planned_rows = defaultdict(set)
    for case in profiles.profile(loss, full=loss not in THOROUGH):
        planned_rows[case.spec.family].add(case.spec.options)

    def values(rows):
        return {value for row in rows for value in spell(row).split(",")}

    for family, table in product(FAMILIES.values(), profiles.option_tables(loss, 2)):
        in_every_dtype = all(dtype in family.dtypes and resolves(family, loss, dtype) for dtype in FORMATS)
        if family.group == "crossed" and in_every_dtype:
            possible = {row for row in table if suits(family, loss, row)}
            assert values(possible & planned_rows[family.name]) == values(possible), family.name


@pytest.mark.long
@pytest.mark.parametrize("loss", sorted(LOSSES.keys() - THOROUGH))
def test_a_thinned_loss_has_few_cases_and_keeps_each_family_of_values_option_and_dtype(replanned, monkeypatch, loss):
    monkeypatch.setattr(profiles, "THOROUGH", {loss})
    every = [case.spec for case in replanned(loss, False)]
    monkeypatch.setattr(profiles, "THOROUGH", set())
    few = replanned(loss, False)
    general = [case for case in few if case.spec.family in FAMILIES]

    def met(specs, name):
        sayable = [spec for spec in specs if spec.family in FAMILIES and not ADAPTERS[name].unsupported(spec, NEWEST)]
        crossed = [spec for spec in sayable if FAMILIES[spec.family].group == "crossed"]
        values = {value for spec in crossed for value in (spec.family, spec.dtype, *spell(spec.options).split(","))}
        return values | {FAMILIES[spec.family].group for spec in sayable}

    for name in ("torch", "keras-torch", "numpy"):
        assert met([case.spec for case in few], name) == met(every, name)
    further = sum(case.spec.options.is_further for case in general)
    assert len(general) - further <= 450
    assert further <= 100
    assert len({(case.spec.options, case.spec.dtype) for case in general if "compiled" in case.modes}) == 1
    assert len({case_for(case.spec).prediction.shape for case in general if case.on_jax}) <= 4


@pytest.mark.parametrize(
    "implementation,loss,option",
    [
        ("optax", "poly", {"layout": "channels"}),
        ("torch", "adaptive_softmax", {"head_bias": True}),
        ("keras-torch", "circle", {"entry": "config", "remove_diagonal": False}),
    ],
)
def test_a_thinned_loss_meets_its_keywords_in_float32(implementation, loss, option):
    adapter = ADAPTERS[implementation]
    cases = (case for case in QUICK if (case.spec.loss, case.spec.dtype) == (loss, "float32"))
    specs = [case.spec for case in cases if case.on_jax or not adapter.compiles_each_shape]
    assert any(spec.options == spec.options.but(**option) and not adapter.unsupported(spec, NEWEST) for spec in specs)


@pytest.mark.long
def test_full_holds_quick():
    assert {case.spec for case in QUICK} < {case.spec for case in planned(Selection(profile="full"))}


@pytest.mark.long
@pytest.mark.parametrize("profile,strength", [("quick", 2), ("full", 3)])
@pytest.mark.parametrize("name", ["torch", "keras-torch"])
def test_options_are_crossed(profile, strength, name):
    """Against a brute-force list of every row that the implementation can say."""
    loss, rows = "nll", [Options("log_probs")]
    for factor, values in space.factors(loss).items():
        rows = [row.but(**{factor: value}) for row in rows for value in values]
    planned_rows = {case.spec for case in planned(Selection(losses=(loss,), profile=profile))}
    some = next(iter(planned_rows))

    def combinations_in(rows):
        usable = (row for row in rows if space.coherent(loss, row) and space.dtypes(row))
        specs = (some._replace(family="", options=row, dtype=space.dtypes(row)[0]) for row in usable)
        sayable = (spec.options for spec in specs if not ADAPTERS[name].unsupported(spec, NEWEST))
        varied = [index for index, field in enumerate(Options._fields) if len(space.factors(loss).get(field, ())) > 1]
        return {each for row in sayable for each in combinations([(index, row[index]) for index in varied], strength)}

    assert not combinations_in(rows) - combinations_in({spec.options for spec in planned_rows})


@pytest.mark.parametrize("loss", sorted(THOROUGH))
def test_every_option_meets_every_dtype(loss):
    def pairs(specs):
        return {(name, value, spec.dtype) for spec in specs for name, value in spec.options.items()}

    for name in ("torch", "keras-tensorflow"):
        specs = [case.spec for case in QUICK if case.spec.loss == loss and case.spec.options.storage == "contiguous"]
        specs = [spec for spec in specs if spec.family == "ordinary" and not ADAPTERS[name].unsupported(spec, NEWEST)]
        possible = [spec._replace(dtype=dtype) for spec in specs for dtype in space.dtypes(spec.options)]
        assert pairs(possible) == pairs(specs)


def test_keras_2_is_asked_what_keras_3_is_asked():
    """Without `dtype=`, which is how the change of a result's dtype shows."""
    keras, old = ADAPTERS["keras-tensorflow"], Versions({"keras": "2.15.0", "tensorflow": "2.15.1"})
    shared = [case.spec for case in QUICK if case.spec.family == "ordinary" and not keras.unsupported(case.spec, old)]
    classes = [spec for spec in shared if spec.options.entry == "class"]
    losses = {case.spec.loss for case in QUICK if keras.unsupported(case.spec, old) not in ("this loss", "layers")}
    assert losses > {"mse", "cross_entropy"}
    assert {(spec.loss, spec.dtype) for spec in classes} == set(product(losses, FORMATS))
    assert not any("dtype" in keras.call(spec).settings for spec in classes)


def test_ids_name_their_checks():
    for case in QUICK[::41]:
        check = Check("torch", case.spec)
        assert read_check(check.id) == check


def test_inputs_are_the_same_on_every_machine_and_in_every_release():
    """Stored runs can only be compared while these hashes hold."""
    ids = {
        "numpy/cross_entropy/ordinary/logits/float32/eager/cpu": "7a4ae95c1006",
        "numpy/bce/confident/probs,target=soft,weights=class/float64/eager/cpu": "5cf469895cbc",
        "numpy/nll/digits-late/log_probs/float64/eager/cpu": "6c9390709454",
    }
    assert {check: Subject(case_for(read_check(check).spec)).hash for check in ids} == ids
    assert Subject(case_for(read_check(next(iter(ids))).spec, seed=1)).hash not in ids.values()
