"""`--fixture FILE.npz`: a user's own batch as one more family."""

import json
import re
import shlex
import subprocess
import sys
import zipfile

import ml_dtypes
import numpy as np
import pytest
from agreement import fixture_case

from parity.cases import user_fixtures
from parity.cases.fixtures import FOLDER
from parity.errors import ParityError
from parity.execution.plan import Selection, planned
from parity.execution.suite import run_suite
from parity.judging.judge import Judge
from parity.judging.observation import Observation
from parity.judging.subject import Subject
from parity.ledger.cause import example
from parity.losses import LOSSES
from parity.model.case import Check
from parity.model.formats import FORMATS

LOGITS = np.random.default_rng(0).integers(-64, 64, (2, 4, 6)) / 8
LABELS = np.array([[5, 0, 1, -100], [2, 3, -100, -100]])
REAL = LABELS != -100
NUMPY_MSE = ("--impl", "numpy", "--loss", "mse")


@pytest.fixture
def save(tmp_path):
    """Writes a file, and afterwards takes its family out of the register."""

    def save(name="mine.npz", **arrays):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        with path.open("wb") as file:
            np.savez(file, **arrays or {"logits": LOGITS, "labels": LABELS})
        return str(path)

    return save


@pytest.mark.parametrize(
    "arrays",
    [
        {"logits": LOGITS, "labels": LABELS, "notes": np.array([None])},
        {"Logits": LOGITS.astype("f2"), "LABELS": LABELS.astype("i1")},
        {"predictions": LOGITS.astype(ml_dtypes.bfloat16), "targets": LABELS.astype(">f4")},
        {"logits": LOGITS.transpose(0, 2, 1), "labels": LABELS},
        {"logits": LOGITS.reshape(8, 6), "labels": LABELS.reshape(8, 1)},
    ],
    ids=["other-arrays", "float16", "bfloat16", "classes-on-axis-1", "column"],
)
def test_padding_is_ignored_or_else_left_out(save, arrays):
    user_fixtures.add([save(**arrays)])
    for ignore in (-100, 255):
        case = fixture_case("cross_entropy", "fixture-mine", ignore=ignore)
        np.testing.assert_array_equal(case.prediction, LOGITS.reshape(8, 6))
        np.testing.assert_array_equal(case.target, np.where(REAL, LABELS, ignore).ravel())
    np.testing.assert_array_equal(fixture_case("cross_entropy", "fixture-mine").target, LABELS[REAL])
    for loss in ("categorical", "bce_with_logits", "mse"):
        case = fixture_case(loss, "fixture-mine")
        np.testing.assert_array_equal(case.prediction, LOGITS[REAL])
        np.testing.assert_array_equal(case.target, np.eye(6)[LABELS[REAL]])


@pytest.mark.long
def test_it_meets_the_options_and_moves_no_other_case(save):
    cases = list(planned(Selection(fixtures=user_fixtures.add([save()]))))
    assert [case for case in cases if case.spec.family != "fixture-mine"] == list(planned(Selection()))
    own = [case.spec for case in cases if case.spec.family == "fixture-mine"]
    assert {(spec.loss, spec.dtype) for spec in own} == {
        (loss, dtype) for loss in LOSSES for dtype in FORMATS if not LOSSES[loss].axes
    }
    met = {setting for spec in own if spec.loss == "cross_entropy" for setting in spec.options.items()}
    assert met >= {("ignore", -100), ("smoothing", 0.1), ("weights", "class"), ("layout", "image"), ("target", "soft")}


def masked(by):
    return np.where((np.arange(6) == 4) & REAL[..., None], by, LOGITS)


@pytest.mark.long
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "logits,labels",
    [
        (np.where(REAL[..., None], LOGITS, np.nan), LABELS),
        (LOGITS - 100, LABELS),
        *((masked(by), LABELS) for by in (-np.inf, -1e9, np.finfo("f4").min, np.nan)),
        ([[0.5, 2]], [0]),
    ],
    ids=["junk-in-padding", "offset", "minus-inf", "minus-1e9", "lowest", "nan", "one-row"],
)
def test_a_right_framework_passes(pool, need, save, logits, labels):
    need("torch")
    fixtures = user_fixtures.add([save(logits=logits, labels=labels)])
    selection = Selection(("numpy", "torch"), modes=("eager",), families=("fixture-mine",), fixtures=fixtures)
    run = run_suite(pool, selection, lanes={})
    assert run.judged > 50
    assert [result.id for result in run.failures] == []


def test_junk_in_padding_does_not_hide_a_known_defect(pool, need):
    need("torch")
    logits = np.array([[0.0], [-np.inf]]).repeat(8192, 1)
    case = example("cross_entropy", logits, [0, -100], "float16", ignore=-100, smoothing=0.1)
    judge = Judge.of("torch", pool.versions("torch"), "eager", "cpu")
    result = judge.verdict(Check("torch", case.spec), Subject(case), Observation(pool.evaluate("torch", case)))
    assert result.defects == ("float16-smoothing-overflows", "junk-in-ignored-row")


def test_confident_rows_at_keras_s_clip_pass(pool, need, save):
    need("keras-torch")
    with np.load(FOLDER / "digits-late.npz") as real:
        paths = [save(**real), save("at-the-clip.npz", logits=[[0, -16]], labels=[1])]
    names, fixtures = ("fixture-mine", "fixture-at-the-clip"), user_fixtures.add(paths)
    selection = Selection(("keras-torch",), ("categorical",), modes=("eager",), families=names, fixtures=fixtures)
    run = run_suite(pool, selection, lanes={})
    assert run.judged > 50
    assert [result.id for result in run.failures] == []


@pytest.mark.parametrize(
    "arrays,message",
    [
        ({"x": LOGITS, "labels": LABELS}, "one array named 'logits', and has 'x', 'labels'"),
        ({"logits": LOGITS, "Logits": LOGITS, "labels": LABELS}, "one array named 'logits'"),
        ({"logits": np.array([print]), "labels": LABELS}, "pickled objects, which are never loaded"),
        ({"logits": LOGITS, "labels": LABELS.astype(str)}, "not real numbers"),
        ({"logits": LOGITS, "labels": LABELS[:, 1:]}, r"logits \(2, 4, 6\) and labels \(2, 3\) do not fit"),
        ({"logits": [0.5, 1], "labels": [0, 1]}, "do not fit"),
        ({"logits": 1, "labels": 0}, "do not fit"),
        ({"logits": [[0.5], [1]], "labels": [0, 1]}, "two classes"),
        ({"logits": np.zeros((0, 3)), "labels": []}, "at least one row"),
        *(({"logits": [[0, 1]], "labels": [label]}, f"the label {label} is neither") for label in (2, -1, 0.5, np.nan)),
        ({"logits": [[0, 1]], "labels": [-100]}, "all padding"),
        ({"logits": np.zeros((2049, 2048), bool), "labels": np.zeros(2049)}, "4,194,304 numbers, the limit"),
    ],
)
def test_a_bad_batch_is_refused_with_the_cause(save, arrays, message):
    with pytest.raises(ParityError, match=f"mine.npz: .*{message}"):
        user_fixtures.add([save(**arrays)])


def test_a_bad_file_is_refused(save, tmp_path):
    save()
    whole = (tmp_path / "mine.npz").read_bytes()
    (tmp_path / "cut.npz").write_bytes(whole[:300])
    (tmp_path / "flipped.npz").write_bytes(whole[:300] + b"x" + whole[301:])
    np.save(tmp_path / "array.npy", LOGITS)
    with zipfile.ZipFile(tmp_path / "text.npz", "w") as archive:
        archive.writestr("logits.npy", "no array")
    for name in ("cut.npz", "flipped.npz", "array.npy", "text.npz", "absent.npz", ""):
        with pytest.raises(ParityError, match=re.escape(path := str(tmp_path / name))):
            user_fixtures.add([path])


def test_files_with_one_stem_are_told_apart_by_their_folders(save):
    paths = [save("early/my batch.npz"), save("late/my batch.npz"), save(), save()]
    names = ["fixture-early-my-batch", "fixture-late-my-batch", "fixture-mine"]
    assert [fixture.family for fixture in user_fixtures.add(paths)] == names
    with pytest.raises(ParityError, match="rename one"):
        user_fixtures.add([save("a b.npz"), save("a-b.npz")])


def test_a_file_that_is_read_again_gives_its_new_numbers(save):
    for logits in (LOGITS, -LOGITS):
        user_fixtures.add([save(logits=logits, labels=LABELS)])
        np.testing.assert_array_equal(fixture_case("mse", "fixture-mine").prediction, logits[REAL])


@pytest.mark.long
def test_a_changed_file_is_not_comparable_and_a_forgotten_one_is_lost(parity, save, tmp_path):
    for name, logits in (("old", LOGITS), ("new", -LOGITS)):
        path = save(logits=logits, labels=LABELS)
        assert parity("run", *NUMPY_MSE, "--fixture", path, "--out", f"{name}.run").returncode == 0
    parity("run", *NUMPY_MSE, "--out", "without.run")
    for name, kind in (("new", "not_comparable"), ("without", "lost")):
        parity("diff", "old.run", f"{name}.run", "--json", "diff.json")
        assert {change["kind"] for change in json.loads((tmp_path / "diff.json").read_text())["changes"]} == {kind}


def test_no_report_replaces_the_file(parity, save):
    done = parity("run", *NUMPY_MSE, "--fixture", save("mine.json"), "--json", "mine.json")
    assert done.returncode == 2
    assert "which this command also uses" in done.stderr


@pytest.mark.long
def test_a_fault_on_the_user_s_batch_is_found_and_its_commands_work(parity, need, save, tmp_path):
    need("torch")
    plant = """
        import torch
        stock = torch.nn.functional.mse_loss
        torch.nn.functional.mse_loss = lambda x, t, **options: stock(x, t, **options) * (1 + (x.shape[-1] == 6))
    """
    files = ("--fixture", save("a/my batch.npz"), "--fixture", save("b/my batch.npz"))
    selection = ("--impl", "torch", "--loss", "mse", "--family", "ordinary", "--mode", "eager", "--device", "cpu")
    done = parity("run", *selection, *files, plant=plant)
    assert done.returncode == 1
    rerun, script = (shlex.split(re.search(f"{label} +parity (.*)", done.stdout)[1]) for label in ("rerun", "script"))
    assert parity(*rerun, plant=plant).returncode == 1
    assert "--fixture" in parity(*rerun[:3]).stderr
    (tmp_path / "script.py").write_text(text := parity(*script).stdout)
    assert "mse_loss" in text
    assert subprocess.run([sys.executable, tmp_path / "script.py"]).returncode == 0
