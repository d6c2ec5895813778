"""How the policies divide a device among jobs, in virtual time."""

import itertools

import pytest

from tests.policies.test_virtual_time import NEVER_US, near
from tests.policies.virtual import Client, Device
from xsched import JobView

_numbers = itertools.count(1)


def job(utilization=None, ceiling=None):
    return JobView(next(_numbers), utilization, ceiling)


def worker(*jobs, **options):
    """As the server shows a process that has no hint of its own."""
    hints = {} if jobs[-1].utilization is None else {"utilization": jobs[-1].utilization}
    return Client(hints, jobs=jobs, **options)


def totals(policy, *groups, seconds=1):
    parts = iter(Device(policy, *itertools.chain(*groups)).run(seconds))
    return [sum(next(parts) for _ in group) for group in groups]


@pytest.mark.parametrize(
    ("policy", "part"), [("default", 25), ("SPUP", 25), ("PUP", 66.7), ("UP", 66.7)]
)
def test_workers_multiply_a_share_only_where_xsched_s_policy_says_so(policy, part):
    small = job(25)
    got = totals(policy, [worker(small) for _ in range(6)], [worker(job(75))])
    assert got == near(part, 100 - part, within=2)


def test_a_job_with_no_share_is_one_tenant_too():
    crowd = job()
    got = totals("default", [worker(crowd) for _ in range(5)], [worker(job())], [worker(job(60))])
    assert got == near(20, 20, 60, within=2)


def test_jobs_inside_a_job_divide_its_share():
    outer = job(40)
    groups = [worker(outer, job(75))], [worker(outer, job(25))], [worker(job(60))]
    assert totals("default", *groups) == near(30, 10, 60, within=2)
    asleep = [worker(outer, job(75), starts_us=NEVER_US)]
    assert totals("default", asleep, [worker(outer, job(25))], [worker(job(60))]) == near(
        0, 40, 60, within=2
    )


def test_a_job_with_no_share_asks_for_those_of_the_jobs_inside_it():
    service = job()
    groups = [worker(service, job(10))], [worker(service, job(20))], [worker(job())]
    assert totals("default", *groups) == near(10, 20, 70, within=2)


def test_programs_of_one_job_may_ask_for_shares_of_their_own():
    script = (job(),)
    groups = ([Client({"utilization": asked}, jobs=script)] for asked in (75, 25))
    assert totals("default", *groups) == near(75, 25, within=2)


@pytest.mark.parametrize("asked", [None, 90])
def test_ten_jobs_win_a_user_one_share(asked):
    user = job(ceiling=25)
    ten = [worker(user, job(asked)) for _ in range(10)]
    assert totals("default", ten, [worker(job())], seconds=2) == near(25, 75, within=3)


def test_a_ceiling_raises_nobody_s_share():
    bounded = [[worker(job(ceiling=50))] for _ in range(3)]
    assert totals("default", *bounded, [worker(job())]) == near(25, 25, 25, 25, within=2)


def test_a_hard_cap_holds_all_that_is_inside_a_job():
    outer = job(30)
    got = totals("SPUP", [worker(outer, job(90)), worker(outer, job())], seconds=2)
    assert got == near(30, within=2)


def test_a_limit_is_for_all_of_a_jobs_workers_and_the_jobs_inside_it():
    outer, inner = JobView(101, limit=30), JobView(102, limit=10)
    workers = [Client({"limit": 30}, jobs=(outer,)) for _ in range(3)]
    got = totals("default", workers, [Client({"limit": 10}, jobs=(outer, inner))], seconds=2)
    assert sum(got) == pytest.approx(30, abs=2) and 5 < got[1] < 11


def test_a_job_of_many_workers_has_fewer_turns():
    def turns(count):
        small = job(25)
        device = Device("default", *(worker(small) for _ in range(count)), worker(job(75)))
        device.run(1)
        return device.decisions

    assert turns(6) < turns(1) / 2
