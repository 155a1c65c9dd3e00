"""The end of a run: the choice of a policy, and its verdict."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import compress
from operator import or_

import numpy as np

from tailbound.judge.best_budget import best_budget
from tailbound.judge.calibrate import Calibration
from tailbound.judge.choose import Choice, candidates, choose, or_first
from tailbound.judge.record import with_record
from tailbound.judge.sampling import fair_verdict
from tailbound.judge.verdict import Verdict, judge
from tailbound.learn.defaults import VALIDATION_SHARE
from tailbound.policy.origin import Histories, Origin, PlayedTask
from tailbound.policy.policy import Policy
from tailbound.policy.priced import Dial, Priced, is_free
from tailbound.risk.constraint import Constraint, goals_of, limits_of
from tailbound.rollout.backend import Backend
from tailbound.rollout.seeds import Purpose, Seeds
from tailbound.rollout.segment import Episodes
from tailbound.runs.episode_log import EpisodeLog
from tailbound.runs.job import Job
from tailbound.text import Say

LATE_SHARE = 0.15
"""A run of few steps has all its episodes in its log, and only these tell of its last policy."""


def pick(
    job: Job,
    snapshots: Sequence[Policy],
    episode_log: EpisodeLog,
    backend: Backend,
    say: Say,
    taught: Policy | None = None,
) -> Choice:
    """Validation is on the training environment, so that held-out data stays unseen."""
    plan, last, goals = job.plan, snapshots[0], _chosen_by(job)
    if isinstance(last.memory, Priced) and job.constraints:
        dial = Dial(*(np.array(part, float) for part in last.memory.dial))
        choice = calibrated(job, last, dial, episode_log, backend, say)
    else:
        if isinstance(last.memory, Priced) and any(map(is_free, goals)):
            say(f"setting its budget on {plan.candidates * plan.validation_episodes:,} episodes")
            play, column = partial(_play, job, backend, 0), job.problem.column(job.objective)
            plays = best_budget(last.cooled(0), job.objective, column, play, plan.candidates)[:1]
        else:
            policies = candidates(snapshots, job.spec.deterministic)[: plan.candidates]
            say(f"choosing among {len(policies)} late policies")
            plays = list(_validated(job, policies, backend))
        choice = choose(plays, goals, job.env_info.totals, episode_log.stages(), plan.episodes)
    if not taught:
        return choice
    first = taught.cooled(0)
    played = _play(job, backend, choice.round, first)
    return or_first(choice, first, played, goals, job.env_info.totals)


def calibrated(
    job: Job, policy: Policy, start: Dial, episode_log: EpisodeLog, backend: Backend, say: Say
) -> Choice:
    """The greedy policy, with its prices and budgets set for the job's limits."""
    plan = job.plan
    say(f"setting its price of risk on {plan.candidates * plan.validation_episodes:,} episodes")

    def play(dialled: Policy, index: int) -> Episodes:
        return _play(job, backend, index + 1, dialled)

    known = _chosen_by(job), job.env_info.totals, plan.episodes, episode_log.stages(LATE_SHARE)
    return Calibration(*known).choose(policy.cooled(0), start, play, plan.candidates)


def _chosen_by(job: Job) -> tuple[Constraint, ...]:
    """The limits that the method held, and the objective as it was written, if it took that."""
    held = job.problem.constraints
    return goals_of(limits_of(held), job.objective) if job.problem.has_objective else held


def _play(job: Job, backend: Backend, round: int, policy: Policy) -> Episodes:
    """Each round has seeds of its own. Those of round 0 are for candidates to share."""
    seed = job.spec.seed
    seed = int(np.random.SeedSequence([seed, round - 1]).generate_state(1)[0]) if round else seed
    return backend.play(policy, job.plan.validation_episodes, Seeds(seed, Purpose.VALIDATION))


def _validated(
    job: Job, policies: Sequence[Policy], backend: Backend
) -> Iterator[tuple[Policy, Episodes]]:
    """It plays fewer than planned if episodes have grown longer than the horizon's estimate."""
    spent = 0
    for policy in policies:
        played = _play(job, backend, 0, policy)
        yield policy, played
        spent += played.steps
        if not job.env_info.truncates and spent + played.steps > VALIDATION_SHARE * job.plan.steps:
            return


def final_verdict(
    job: Job, choice: Choice, episode_log: EpisodeLog, backend: Backend, say: Say
) -> tuple[Policy, Verdict]:
    """The verdict, and the policy with all that later verdicts should know of its past."""
    (env_info, held_out, *_), episodes, seed = job.envs, job.plan.episodes, job.spec.seed
    where = f" of {held_out.name}" if held_out else ""
    say(f"judging on {episodes:,} fresh episodes{where}")
    test = partial(judge, job.goals, env_info.totals, histories=choice.histories, seed=seed)
    samples = backend.sample(choice.policy, episodes, Seeds(seed, Purpose.VERDICT))
    verdict, judged = fair_verdict(backend.env_info, samples, test)
    task = PlayedTask.of(env_info, _record(job, [choice.validated, *([] if held_out else judged)]))
    if not held_out:
        verdict = with_record(verdict, job.constraints, task.record, same_task=True)
    seen = _record(job, judged)
    origin = Origin(
        task,
        held_out and PlayedTask.of(held_out, seen),
        tuple(map(str, job.constraints)),
        optional=tuple(compress(env_info.signals, episode_log.omitted)),
        histories=tuple(
            (t.name, choice.histories[t] | dict(seen)[t.name]) for t in env_info.totals
        ),
        objective=str(job.objective),
    )
    return replace(choice.policy, origin=origin), verdict


def with_baseline(job: Job, verdict: Verdict, say: Say) -> Verdict:
    if not (baseline := job.envs.baseline):
        return verdict
    seeds, cap = (
        Seeds(job.spec.seed, Purpose.VERDICT),
        job.spec.total_steps and job.step_count.baseline,
    )
    return baseline.beside(verdict, seeds, job.plan.repeat, job.spec.workers, say, cap)


def _record(job: Job, plays: Sequence[Episodes]) -> Histories:
    each = [played.histories(job.env_info.totals) for played in plays]
    return tuple((t.name, reduce(or_, (seen[t] for seen in each))) for t in job.env_info.totals)
