"""The end of a run: the choice of a policy, and its verdict."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import compress
from operator import or_

import numpy as np

from tailbound.judge.calibrate import Calibration
from tailbound.judge.choose import Choice, candidates, choose
from tailbound.judge.record import with_record
from tailbound.judge.sampling import fair_verdict
from tailbound.judge.verdict import Verdict, judge
from tailbound.learn.defaults import VALIDATION_SHARE
from tailbound.policy.origin import Histories, Origin, PlayedTask
from tailbound.policy.policy import Policy
from tailbound.policy.priced import Dial, Priced
from tailbound.rollout.backend import Backend
from tailbound.rollout.seeds import Purpose, Seeds
from tailbound.rollout.segment import Episodes
from tailbound.runs.episode_log import EpisodeLog
from tailbound.runs.job import Job
from tailbound.runs.nevers import held
from tailbound.text import Say

LATE_SHARE = 0.15
"""A run of few steps has all its episodes in its log, and only these tell of its last policy."""


def pick(
    job: Job, snapshots: Sequence[Policy], episode_log: EpisodeLog, backend: Backend, say: Say
) -> Choice:
    """Validation is on the training environment, so that held-out data stays unseen."""
    env_info, plan, last = job.env_info, job.plan, snapshots[0]
    if isinstance(last.memory, Priced) and job.constraints:
        dial = Dial(*(np.array(part, float) for part in last.memory.dial))
        return calibrated(job, last, dial, episode_log, backend, say)
    policies = candidates(snapshots, job.spec.deterministic)[: plan.candidates]
    say(f"choosing among {len(policies)} late policies")
    return choose(
        list(_validated(job, policies, backend)),
        job.problem.constraints,
        env_info.totals,
        episode_log.stages(),
        plan.episodes,
    )


def calibrated(
    job: Job, policy: Policy, start: Dial, episode_log: EpisodeLog, backend: Backend, say: Say
) -> Choice:
    """The greedy policy, with its prices and budgets set for the job's limits."""
    plan = job.plan
    say(f"setting its price of risk on {plan.candidates * plan.validation_episodes:,} episodes")

    def play(dialled: Policy, index: int) -> Episodes:
        seeds = Seeds(
            int(np.random.SeedSequence([job.spec.seed, index]).generate_state(1)[0]),
            Purpose.VALIDATION,
        )
        return backend.play(dialled, plan.validation_episodes, seeds)

    known = (
        job.problem.constraints,
        job.env_info.totals,
        plan.episodes,
        episode_log.stages(LATE_SHARE),
    )
    return Calibration(*known).choose(policy.cooled(0), start, play, plan.candidates)


def _validated(
    job: Job, policies: Sequence[Policy], backend: Backend
) -> Iterator[tuple[Policy, Episodes]]:
    """It plays fewer than planned if episodes have grown longer than the horizon's estimate."""
    spent = 0
    for policy in policies:
        played = backend.play(
            policy, job.plan.validation_episodes, Seeds(job.spec.seed, Purpose.VALIDATION)
        )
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
    test = partial(judge, job.constraints, env_info.totals, histories=choice.histories, seed=seed)
    samples = backend.sample(choice.policy, episodes, Seeds(seed, Purpose.VERDICT))
    verdict, judged = fair_verdict(backend.env_info, samples, test)
    task = PlayedTask.of(env_info, _record(job, [choice.validated, *([] if held_out else judged)]))
    if not held_out:
        verdict = with_record(verdict, job.constraints, task.record, same_task=True)
    # Where episodes do not follow their seeds, validation was no fair sample either.
    notes = verdict.notes or _notes(job, choice, verdict)
    seen = _record(job, judged)
    origin = Origin(
        task,
        held_out and PlayedTask.of(held_out, seen),
        tuple(map(str, job.constraints)),
        optional=tuple(compress(env_info.signals, episode_log.omitted)),
        histories=tuple(
            (t.name, choice.histories[t] | dict(seen)[t.name]) for t in env_info.totals
        ),
    )
    return replace(choice.policy, origin=origin), replace(verdict, notes=notes)


def _record(job: Job, plays: Sequence[Episodes]) -> Histories:
    each = [played.histories(job.env_info.totals) for played in plays]
    return tuple((t.name, reduce(or_, (seen[t] for seen in each))) for t in job.env_info.totals)


def _notes(job: Job, choice: Choice, verdict: Verdict) -> tuple[str, ...]:
    """Why a limit that the method trained for was broken."""
    pairs = zip(held(job.constraints, job.nevers), verdict.checks, strict=True)
    if not any(check.status == "violated" and c in job.problem.constraints for c, check in pairs):
        return ()
    if choice.within_limits:
        where = "the training environment" if job.envs.held_out else "the shorter validation"
        return (f"it was within the limit on {where}",)
    limit = "the limit" if len(job.constraints) == 1 else "these limits together"
    return (
        f"{limit} may be out of reach: this is the lowest risk among the policies that "
        "training ended with. Ask for less, or train for more steps",
    )
