"""The rules of docs/reference/delivery.md, as checks of what a simulation recorded."""

import math
from itertools import combinations, pairwise, product

from tests.faults.simulation import DRAIN_TIMEOUT, LEASE, MAX_RUNTIME, TYPES

SLACK = 0.1  # For timers, and for a call's way there and back.
ABANDONED_AFTER = MAX_RUNTIME + LEASE
RESULTS = ("completion", "error")
FAILING = ("retry", "crash", "commit_fails")
WORLD_RULES, JOB_RULES = [], []


def about_the_world(rule):
    WORLD_RULES.append(rule)
    return rule


def about_each_job(rule):
    JOB_RULES.append(rule)
    return rule


class Story:
    """What one replica knew of one job, and did with it."""

    def __init__(self, replica, key):
        self.replica, self.key, self.calm = replica, key, replica.world.calm
        self.calls = [call for call in replica.calls if call.key == key]
        self.runs = [run for run in replica.runs if run.key == key]
        self.grants = sorted((call for call in replica.calls if key in call.deadlines), key=lambda call: call.ended)
        self.deliveries = [call.ended for call in self.grants if call.kind != "renewal"]
        self.renewals = [call for call in self.of("renewal") if call.body["changeset"]["timeout"] == LEASE * 1000]
        self.releases = [call for call in self.of("failure", "renewal") if call not in self.renewals]

    def __repr__(self):
        calls = [(c.sent, f"{c.kind} {c.body} -> {c.status} unsent={c.unsent} at {c.ended:.3f}") for c in self.calls]
        events = [*calls, *((at, "delivered") for at in self.deliveries), *((run.opened, run) for run in self.runs)]
        return "\n".join(f"{at:.3f} {what}" for at, what in sorted(events, key=lambda event: event[0]))

    def of(self, *kinds):
        return [call for call in self.calls if call.kind in kinds]

    def results_of(self, run):
        return [call for call in self.of(*RESULTS) if call.body["variables"]["run"] == run.number]

    def holds_lease(self, at):
        """By the engine's deadlines that had reached the replica. A renewal restores none that had passed."""
        deadline = -math.inf
        for grant in self.grants:
            if grant.ended <= at and (grant.kind != "renewal" or grant.ended < deadline + 0.002):
                deadline = max(deadline, grant.deadlines[self.key])
        return at < deadline + 0.002

    def delivered_between(self, start, end):
        return any(start <= at <= end for at in self.deliveries)


def may_be_applied(call):
    return not call.unsent and (call.status is None or not 400 <= call.status < 500)


def is_hand_back(call):
    return "handed back" in call.body.get("errorMessage", "")


def check(world):
    for rule in WORLD_RULES:
        rule(world)
    for replica in world.replicas:
        for key in {key for call in replica.calls for key in call.deadlines}:
            story = Story(replica, key)
            for rule in JOB_RULES:
                try:
                    rule(story)
                except AssertionError as error:
                    raise AssertionError(f"{rule.__name__}, on {replica.name}:\n{story}") from error


@about_the_world
def no_job_is_lost(world):
    assert not world.unfinished, "no_job_is_lost"


@about_the_world
def only_polls_are_busy_at_rest(world):
    assert set(world.busy_at_rest) == {len(TYPES)}, "only_polls_are_busy_at_rest"


@about_the_world
def slots_are_kept_and_slow_handlers_do_not_hoard(world):
    for replica in world.replicas:
        for job_type, slots in TYPES.items():
            runs = [run for run in replica.runs if run.type == job_type]
            for run in runs:
                assert sum(each.opened <= run.opened < each.closed for each in runs) <= slots, "slots_are_kept"
            for poll in (call for call in replica.calls if call.body.get("type") == job_type):
                in_hand = poll.body["maxJobsToActivate"] + sum(run.opened < poll.sent < run.closed for run in runs)
                assert in_hand <= (slots if job_type == "slow" and world.calm else 2 * slots), "no_hoarding"


@about_the_world
def shutdown_stops_polls_and_ends_in_time(world):
    for replica in world.replicas:
        assert replica.exited - replica.stopped < DRAIN_TIMEOUT + 5 + SLACK, "shutdown_ends_in_time"
        assert all(call.sent < replica.exited for call in replica.calls), "nothing_is_sent_after_shutdown"
        polls = [call for call in replica.calls if call.kind == "activation"]
        assert all(call.sent < replica.stopped + 0.001 for call in polls), "shutdown_stops_polls"
        assert all(run.opened < replica.stopped + 0.001 for run in replica.runs), "shutdown_starts_no_run"


@about_the_world
def shutdown_leaves_leased_only_what_hangs_or_is_deferred(world):
    for replica in world.replicas if world.calm else ():
        left = {run.key for run in replica.runs if run.closed > replica.exited - SLACK or run.ending == "defer"}
        assert set(replica.left_leased) <= left, "shutdown_leaves_no_job_leased"


@about_the_world
def only_failed_runs_spend_retries(world):
    for job in world.engine.jobs.values():
        runs = [run for run in world.runs if run.key == job.key]
        if not any(run.ending in ("incident", "refused") for run in runs):
            failed = sum(run.ending in FAILING or run.closed - run.opened > MAX_RUNTIME - SLACK for run in runs)
            assert 5 - job.retries <= failed, "only_failed_runs_spend_retries"


@about_each_job
def lease_is_kept_on_a_sound_network(story):
    gone = [call.ended for call in story.renewals if call.status == 404]
    for run in story.runs if story.calm else ():
        assert story.holds_lease(min(run.closed, run.opened + ABANDONED_AFTER, story.replica.exited, *gone))


@about_each_job
def no_run_starts_without_a_lease(story):
    assert all(story.holds_lease(run.opened) for run in story.runs)


@about_each_job
def result_is_sent_until_the_engine_answers(story):
    for run in story.runs:
        has_result = run.cancelled_at == math.inf if run.ending == "bpmn_error" else run.committed
        uncut = run.closed < min(run.opened + ABANDONED_AFTER, story.replica.exited) - SLACK
        if has_result and uncut and run.ending != "defer":
            last = story.results_of(run)[-1]
            assert last.status in (204, 404, 409, 413) or story.replica.exited - last.ended < 2 + SLACK
            assert not [each for each in story.runs if run.closed < each.opened < last.ended]
            assert last.status == 413 or not [each for each in story.releases if each.job is run.job]


@about_each_job
def refused_result_fails_the_job_with_the_reason(story):
    for refused in (call for call in story.of("completion") if call.status == 413):
        failures = [call.body for call in story.of("failure") if call.job is refused.job]
        assert all(each["retries"] == 0 and "too large" in each["errorMessage"] for each in failures)
        if story.calm and story.replica.exited > refused.ended + SLACK:
            assert failures or any(call.status == 404 for call in story.renewals)


@about_each_job
def nothing_that_could_hit_the_next_holder_goes_without_a_lease(story):
    assert all(story.holds_lease(call.sent) for call in story.releases + story.renewals)


@about_each_job
def failure_is_never_sent_again_when_it_may_have_been_applied(story):
    for earlier, later in combinations(story.of("failure"), 2):
        assert earlier.job is not later.job or not may_be_applied(earlier)


@about_each_job
def no_renewal_overtakes_a_failure(story):
    for release, renewal in product(story.releases, story.renewals):
        if renewal.job is release.job:
            assert renewal.ended <= release.sent or (release.ended <= renewal.sent and not may_be_applied(release))


@about_each_job
def report_waits_for_dependencies_unless_the_run_is_abandoned(story):
    for run, call in product(story.runs, story.of(*RESULTS) + story.releases):
        if call.job is run.job:
            assert call.sent >= min(run.closed, run.opened + ABANDONED_AFTER - SLACK)


@about_each_job
def closing_is_never_interrupted(story):
    assert not any(run.interrupted_closing for run in story.runs)


@about_each_job
def handler_is_cancelled_at_max_runtime_and_when_its_job_is_gone(story):
    for run in story.runs:
        if story.replica.exited > run.opened + MAX_RUNTIME + SLACK:
            assert min(run.cancelled_at, run.returned) < run.opened + MAX_RUNTIME + SLACK
        for gone in (call for call in story.renewals if call.status == 404 and call.sent > run.opened):
            assert min(run.cancelled_at, run.returned) < gone.ended + SLACK


@about_each_job
def what_a_cancelled_handler_returns_is_dropped(story):
    for run in (run for run in story.runs if run.cancelled_at < math.inf):
        assert not run.committed
        assert not story.results_of(run)


@about_each_job
def run_that_stays_open_is_abandoned(story):
    for run in story.runs:
        at = run.opened + ABANDONED_AFTER
        if min(run.closed, story.replica.exited) > at + 1:
            assert not story.results_of(run)
            failures = [call for call in story.of("failure") if call.job is run.job and call.sent > at - SLACK]
            if story.calm and not any(call.status == 404 for call in story.renewals):
                assert [call.sent < at + SLACK and not is_hand_back(call) for call in failures] == [True]
                assert not [call for call in story.renewals if call.job is run.job and call.sent > at + SLACK]


@about_each_job
def delivery_of_a_running_job_starts_no_second_run(story):
    for earlier, later in pairwise(story.runs):
        assert later.opened >= min(earlier.closed, earlier.opened + ABANDONED_AFTER - SLACK)


@about_each_job
def running_job_takes_over_a_new_lease(story):
    for run in story.runs:
        end = min(run.returned, run.cancelled_at, story.replica.exited)
        for at in (at for at in story.deliveries if run.opened < at < end - LEASE / 2):
            if story.holds_lease(at + LEASE / 2) and not story.delivered_between(at + 0.001, at + LEASE / 2):
                assert any(call.ended > at and call.sent < at + LEASE / 2 for call in story.renewals)
