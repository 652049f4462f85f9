"""The pytest front. A suite loads it with `-p parity.pytest_plugin`, or lists it in `pytest_plugins`.

    @pytest.mark.parity(loss="mse")
    def test_mse(parity_checks):
        parity_checks.assert_pass()

It touches only the tests that use `parity_checks` or `parity_pool`.
"""

from argparse import ArgumentError
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, NamedTuple

import pytest

from .adapters import ADAPTERS
from .cases import user_fixtures
from .errors import ParityError, require_known
from .execution.plan import DEVICES, PROFILES, Selection, planned, read_shard
from .execution.pool import Pool
from .execution.profiles import MODES
from .execution.suite import run_suite
from .losses import LOSSES
from .model.formats import FORMATS
from .runs.record import VERDICTS, Run
from .tools import failures
from .worker.wire import Mode

OPTIONS: dict[str, dict[str, Any]] = {
    "require": {"action": "append", "default": [], "help": "an implementation, or cuda, that must be there"},
    "profile": {"choices": PROFILES, "default": "lean"},
    "python": {"metavar": "PATH", "help": "the interpreter that has the frameworks"},
    "seed": {"type": int, "default": 0, "help": "of the generated inputs"},
    "mode": {"action": "append", "default": [], "choices": MODES, "help": "default: all"},
    "shard": {"default": "1/1", "metavar": "I/N", "help": "run the I-th of N parts of the checks"},
    "fixture": {"action": "append", "default": [], "metavar": "FILE.npz", "help": "your own logits and labels"},
}
MARKER = "parity(loss, impl, dtype, mode, device, family): narrows `parity_checks`; each is a name or a list"
SELECTION = pytest.StashKey[Selection]()  # what the options say
COUNTS = "parity_counts"  # a property of each test that uses the workers: its checks by verdict


class Group(NamedTuple):
    """The checks of one test."""

    loss: str
    implementation: str
    dtype: str
    mode: Mode
    device: str
    families: tuple[str, ...]

    def runs_with(self, other: Group) -> bool:
        """Such groups share the reference's answers, and a GPU's results are compared with the CPU's."""
        return self._replace(implementation=other.implementation, device=other.device) == other


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("parity")
    for name, settings in OPTIONS.items():
        group.addoption(f"--parity-{name}", **settings)
        with suppress(ArgumentError):  # the suite has an option of that name, which stays its own
            group.addoption(f"--{name}", **settings | {"dest": f"parity_{name}", "help": f"as --parity-{name}"})


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", MARKER)


def pytest_sessionstart(session: pytest.Session) -> None:
    config, options = session.config, session.config.option
    config.pluginmanager.register(_JUnitKeeper(session))
    try:
        if options.parity_seed < 0:
            raise ParityError(f"the seed {options.parity_seed} is not a whole number from 0")
        shard, fixtures = read_shard(options.parity_shard), user_fixtures.add(options.parity_fixture)
        config.stash[SELECTION] = Selection(profile=options.parity_profile, shard=shard, fixtures=fixtures)
        require_known("requirement", options.parity_require, ["cuda", *ADAPTERS])
        remote = any(not worker.startswith("popen") for worker in getattr(options, "tx", ()))
        if options.parity_require and not remote and not _is_xdist_worker(config):
            with Pool(options.parity_python) as pool:
                pool.require(options.parity_require, ADAPTERS)
    except ParityError as error:
        pytest.exit(str(error), 2)


def _is_xdist_worker(config: pytest.Config) -> bool:
    return hasattr(config, "workerinput")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "parity_checks" not in metafunc.fixturenames:
        return
    marker = metafunc.definition.get_closest_marker("parity")
    try:
        asked = _asked(*marker.args, **marker.kwargs) if marker else Selection()
    except ParityError as error:
        pytest.fail(f"{metafunc.definition.nodeid}: {error}", pytrace=False)
    except TypeError:
        pytest.fail(f"{metafunc.definition.nodeid}: the marker is {MARKER}", pytrace=False)
    groups = list(_groups(asked, metafunc.config.option.parity_mode))
    ids = [f"{each.loss}-{each.implementation}-{each.dtype}-{each.mode}-{each.device}" for each in groups]
    metafunc.parametrize("parity_checks", groups, indirect=True, ids=ids)


Names = str | Sequence[str]


def _asked(
    loss: Names = (), impl: Names = (), dtype: Names = (), mode: Names = (), device: Names = (), family: Names = ()
) -> Selection:
    def listed(names: Names) -> tuple[Any, ...]:
        return (names,) if isinstance(names, str) else tuple(names)

    return Selection(listed(impl), listed(loss), listed(dtype), listed(mode), listed(device), listed(family))


def _groups(asked: Selection, allowed_modes: Sequence[str]) -> Iterator[Group]:
    """Eager ones come first, so that no compiler delays the first answer."""
    modes = [mode for mode in asked.modes or MODES if mode in (allowed_modes or MODES)]
    for mode, loss, dtype in product(modes, asked.losses or LOSSES, asked.dtypes or FORMATS):
        for name, device in product(asked.implementations or ADAPTERS, asked.devices or DEVICES):
            if mode in ADAPTERS[name].modes and device in ADAPTERS[name].devices:
                yield Group(loss, name, dtype, mode, device, asked.families)


def _group_of(item: pytest.Item) -> Group | None:
    return item.callspec.params.get("parity_checks") if hasattr(item, "callspec") else None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Groups of one dtype go to one xdist worker, where they share the reference's answers and compiled code."""
    for item in items:
        if "parity_pool" in getattr(item, "fixturenames", ()):
            item.user_properties.append((COUNTS, {}))
        if (group := _group_of(item)) and _is_xdist_worker(config):
            item.add_marker(pytest.mark.xdist_group(group.dtype))


@pytest.fixture(scope="session")
def parity_pool(pytestconfig: pytest.Config) -> Iterator[Pool]:
    """The worker processes, which hold the frameworks."""
    with Pool(pytestconfig.option.parity_python) as pool:
        pool.require(pytestconfig.option.parity_require, ADAPTERS)  # a remote worker has its own frameworks
        yield pool


@dataclass
class _Runs:
    """Runs a group together with the selected groups that can share its work."""

    pool: Pool
    config: pytest.Config
    selected: list[Group]
    done: dict[Group, Run | None] = field(default_factory=dict)

    def of(self, group: Group) -> Run | None:
        """None if the profile has no such checks."""
        if group not in self.done:
            together = [group, *filter(group.runs_with, self.selected)]
            run = self._run(group, together)
            self.done |= {each: run and run.part(each.implementation, each.device) for each in together}
        return self.done[group]

    def _run(self, group: Group, together: list[Group]) -> Run | None:
        selection = replace(
            self.config.stash[SELECTION],
            implementations=tuple(dict.fromkeys(each.implementation for each in together)),
            losses=(group.loss,),
            dtypes=(group.dtype,),
            modes=(group.mode,),
            devices=tuple({each.device for each in together}),
            families=group.families,
        )
        if not (plan := list(planned(selection))):
            return None
        run = run_suite(self.pool, selection, self.config.option.parity_seed, plan=plan, lanes={})
        run.require_complete()
        return run


@pytest.fixture(scope="session")
def _parity_runs(parity_pool: Pool, request: pytest.FixtureRequest) -> _Runs:
    config = request.config
    scattered = _is_xdist_worker(config) and not config.option.loadgroup  # another worker may get the next group
    groups = [] if scattered else [group for item in request.session.items if (group := _group_of(item))]
    return _Runs(parity_pool, config, groups)


@dataclass
class Checks:
    """The generated checks of one loss on one implementation, in one dtype and mode, on one device."""

    group: Group
    _runs: _Runs
    _item: pytest.Item

    def assert_pass(self) -> None:
        """Runs them. The test is skipped, with the reason, if none can run."""
        __tracebackhide__ = True
        if (run := self._runs.of(self.group)) is None:
            pytest.skip("the profile has no such checks")
        self._item.user_properties.append((COUNTS, run.counts))
        if run.failures:
            pytest.fail(failures.of_run(self._runs.pool, run), pytrace=False)
        if not run.judged:
            reasons = sorted({gap.reason for gap in run.gaps if gap.verdict == "not_run"})
            pytest.skip(f"not run on {self.group.device}: {', '.join(reasons)}" if reasons else "unsupported")


@pytest.fixture
def parity_checks(_parity_runs: _Runs, request: pytest.FixtureRequest) -> Checks:
    """A test that uses it runs once for each loss, implementation, dtype, mode and device that its marker allows."""
    return Checks(request.param, _parity_runs, request.node)


def _counts(reporter: Any, *outcomes: str) -> list[dict[str, int] | None]:
    """For each test with such an outcome. None stands for a test that is not ours."""
    reports = (report for outcome in outcomes for report in reporter.stats.get(outcome, ()))
    return [dict(getattr(report, "user_properties", ())).get(COUNTS) for report in reports]


def pytest_terminal_summary(terminalreporter: Any) -> None:
    totals: Counter[str] = Counter()
    for counts in _counts(terminalreporter, "passed", "failed", "skipped"):
        totals.update(counts)
    if totals:
        terminalreporter.write_line("checks: " + ", ".join(f"{totals[verdict]:,} {verdict}" for verdict in VERDICTS))


@dataclass(eq=False)
class _JUnitKeeper:
    """After Ctrl-C, pytest's JUnit file lists only the finished tests, so it reads as a pass. It gets another name."""

    session: pytest.Session
    has_our_tests: bool = False

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.has_our_tests |= COUNTS in dict(report.user_properties)

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        was_collected = any(COUNTS in dict(item.user_properties) for item in self.session.items)
        if excinfo.type is KeyboardInterrupt and (self.has_our_tests or was_collected):
            for plugin in self.session.config.pluginmanager.get_plugins():
                if type(plugin).__name__ == "LogXML" and hasattr(plugin, "logfile"):
                    plugin.logfile += ".incomplete"


def pytest_sessionfinish(session: pytest.Session, exitstatus: int) -> None:
    """A session of our tests alone, all skipped, compared nothing. That is no pass."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if reporter and exitstatus == 0 and not _is_xdist_worker(session.config):
        skipped = _counts(reporter, "skipped")
        if skipped and None not in skipped and not _counts(reporter, "passed", "xfailed", "xpassed"):
            session.exitstatus = 2
