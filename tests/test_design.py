"""The seams that docs/architecture.md promises: each can be used without editing anything else."""

import ast
import inspect
import re
from collections import Counter
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from toys import Dice, job_of

import tailbound as tb
from tailbound.algos.on_policy import OnPolicy
from tailbound.cli.commands import TrainCommand
from tailbound.envs import tasks
from tailbound.envs.host.vec_env import Stepped, VecEnv
from tailbound.learn.constraints.mean import MeanRule
from tailbound.learn.constraints.multipliers import Gains
from tailbound.learn.problem import Schedule
from tailbound.learn.steps import trpo
from tailbound.runs.job import as_begun, resolve
from tailbound.runs.spec import DEFAULTS
from tailbound.runs.training import train_job

PACKAGE = Path(tb.__file__).parent
SOURCES = {p.relative_to(PACKAGE).as_posix(): p.read_text("utf-8") for p in PACKAGE.rglob("*.py")}


def test_the_function_and_the_command_have_the_arguments_of_the_spec():
    function = {name: p.default for name, p in inspect.signature(tb.train).parameters.items()}
    assert function == DEFAULTS | {"env": inspect.Parameter.empty, "randomize": None}
    flags = {field.name: field.default for field in fields(TrainCommand)}
    own = {name: flags[name] for name in ("env", "json")}
    assert flags == DEFAULTS | own | {"constraint": (), "randomise": ()}


@dataclass(frozen=True)
class TrustedMean(OnPolicy):
    learning: tb.Learning = tb.Learning()  # noqa: RUF009

    def constraint_rule(self, problem):
        return MeanRule(problem, Gains(0.5, 0.05, 0.25), warm_up=0.05)

    def policy_step(self):
        return partial(trpo.step, max_kl=0.02)


@pytest.mark.slow
def test_a_rule_and_a_step_that_we_never_paired_learn_together():
    """With no limit the best is 30, at a cost of 12. Under this one it is 24."""
    run = tb.train("gamble", "mean(cost) <= 8", algo=TrustedMean(), steps=1_000_000, quiet=True)
    assert run.verdict.totals["cost"].mean() <= 8.2
    assert run.verdict.mean_return >= 0.9 * 24


class BatchOfDice(VecEnv):
    """`Dice` in arrays. With `wear`, each reset makes a slot a little dearer."""

    def __init__(self, config, size, wear=0.0):
        self.size, self.wear = size, wear
        self.close()

    def reset(self, slots, seeds):
        self.luck[slots], self.time[slots] = np.array(seeds) / 2**31, 0
        self.resets[slots] += 1
        return np.float32(self.luck[slots, None])

    def step(self, slots, actions, repeat):
        self.time[slots] += 1
        cost = self.luck[slots] * (1 + actions) + self.wear * self.resets[slots]
        signals = np.stack([10.0 * actions, cost], axis=-1)[:, None]
        return Stepped(np.float32(self.luck[slots, None]), signals, self.time[slots] == 4)

    def close(self):
        self.luck, self.time, self.resets = np.zeros((3, self.size))


@pytest.mark.parametrize(("wear", "status"), [(0.0, "met"), (0.001, "undecided")])
def test_any_vector_env_is_trained_on_and_its_sample_is_checked(wear, status):
    job = job_of(Dice, "mean(cost) <= 9", steps=4096, episodes=200, quiet=True)
    factory = replace(job.env_info.factory, make_vector=partial(BatchOfDice, wear=wear))
    envs = job.envs._replace(training=replace(job.env_info, factory=factory))
    verdict = train_job(resolve(job.spec, envs)).verdict
    assert (verdict.status, verdict.mean_return) == (status, 40)  # `Dice` itself pays at most 4


def test_a_method_may_ask_for_its_own_sizes_but_the_users_win():
    class Frugal(tb.TailPPO):
        def rollout_schedule(self, problem):
            return Schedule(1000 * problem.horizon, 2, 5, iterations_in_a_round=40)

    def sizes(**given):
        job = job_of(Dice, algo=Frugal, **given)
        return job.plan.steps, job.problem.slots, job.problem.segment_length, job.plan.iterations

    assert sizes() == (4000, 2, 5, 40)
    assert sizes(steps=1200, num_envs=3) == (1200, 3, 5, 40)


def test_a_method_trains_for_what_its_filled_settings_say():
    @dataclass(frozen=True)
    class Wary(tb.TailPPO):
        slack: float | None = None

        def filled(self, problem):
            return replace(super().filled(problem), slack=2.0)

        def trains_for(self, constraints):
            return tuple(replace(c, limit=c.limit - (self.slack or 0)) for c in constraints)

    job = job_of(Dice, "mean(cost) <= 8", algo=Wary)
    assert job.problem.constraints[0].limit == 6
    config = job.config() | {"settings": {"slack": 3.0}}
    assert as_begun(job, config).problem.constraints[0].limit == 5


def test_a_setting_is_the_given_one_or_else_the_presets_or_else_the_rules():
    def width(env, **settings):
        return job_of(env, algo=tb.TailPPO(learning=tb.Learning(**settings))).method.learning.width

    assert tasks.load("gamble").settings["width"] == width("gamble") != width(Dice)
    assert width("gamble", width=5) == 5


def test_no_two_classes_share_a_name():
    nodes = (node for text in SOURCES.values() for node in ast.walk(ast.parse(text)))
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def files_with(pattern):
    return {name for name, text in SOURCES.items() if re.search(pattern, text)}


def test_only_the_backend_the_inspection_and_the_solver_ask_whether_an_env_is_compiled():
    allowed = {"rollout/backend.py", "envs/info.py", "envs/surveying.py", "exact/tables.py"}
    allowed |= {"envs/worlds.py", "rollout/compiled_agents.py"}  # these build on a compiled one
    assert files_with(r"factory\.compiled") == allowed


def test_no_method_can_read_a_preset():
    assert not [f for f in files_with(r"\.preset\b|Preset") if f.startswith(("algos", "learn"))]
