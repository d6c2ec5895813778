"""Which jobs a process is in, from imitations of its surroundings. tests/engines has real ones."""

import pytest

from xsched._server import processes
from xsched._server.jobs.ancestry import Ancestor
from xsched._server.jobs.enclosures import enclosures
from xsched._server.jobs.origins import origins
from xsched._server.names import name_of

UID = "0c7e31f2-5b1d-4c6e-9a55-2d1f8e7b3a90"
ID = "ab" * 32
ENABLED = {"XSCHED_PYTHON": "python"}


@pytest.fixture
def jobs_of(monkeypatch):
    """Given command lines from the process to its furthest ancestor, whose pids count from 100."""

    def jobs_of(*lines, cgroup="/", mounts="", environment=ENABLED, is_guest=False):
        ancestors = []
        for pid, line in enumerate(lines, 100):
            words = [line] if line.startswith("slurmstepd") else line.split()
            uid = 0 if line.startswith(("slurmstepd", "sshd")) else 1000
            ancestors.append(
                Ancestor(processes.Identity(pid, 7), uid, words, name_of(words), (pid,))
            )
        ours = range(100, 100 + len(lines))
        monkeypatch.setattr(processes, "cgroups", lambda pid: {cgroup if pid in ours else "/"})
        monkeypatch.setattr(processes, "mounts", lambda pid: mounts if pid in ours else "")
        monkeypatch.setattr(
            processes, "is_under_xsched", lambda pid: "outsider" not in lines[pid - 100]
        )
        found = origins(ancestors, enclosures(ancestors, is_guest), environment)
        return [f"{origin.kind} {origin.name}" for origin in found]

    return jobs_of


@pytest.mark.parametrize(
    "starter",
    [
        "-bash",
        "bash",
        "zsh -i",
        "bash -lc ./train.py",
        "bash --login ./start.sh",
        "bash --init-file /editor/integration.sh",
        "fish",
        "/usr/bin/gnome-shell",
        "xfce4-session",
        "tmux: server",
        "sshd: me@notty",
        "python outsider.py",
    ],
)
def test_a_program_ends_below_what_started_it(jobs_of, starter):
    assert jobs_of("render", "sh -c render", "python train.py", starter, "x") == [
        "program train.py"
    ]


def test_a_script_is_part_of_its_program(jobs_of):
    assert jobs_of("render", "bash ./all.sh", "-bash") == ["program all.sh"]


def test_a_program_that_was_not_started_under_xsched_has_only_its_workers(jobs_of):
    worker = "python -m joblib.externals.loky.backend.popen_loky_posix"
    assert jobs_of(worker, "python train.py", "make", environment={}) == ["program train.py"]


@pytest.mark.parametrize(
    ("cgroup", "job"),
    [
        ("/system.slice/render.service", "service render.service"),
        ("/system.slice/render.service/workers", "service render.service"),
        ("/user.slice/user-1000.slice/user@1000.service/app.slice/a.service", "service a.service"),
        ("/user.slice/user-1000.slice/user@1000.service/app.slice/b.scope", "program work"),
        ("/user.slice/user-1000.slice/user@1000.service/session.slice/c.service", "program work"),
        ("/user.slice/user-1000.slice/session-3.scope", "program work"),
        ("/system.slice/cron.service", "program work"),
        (f"/system.slice/docker-{ID}.scope", f"container {ID[:12]}"),
        (f"/docker/{ID}", f"container {ID[:12]}"),
        (f"/machine.slice/libpod-{ID}.scope/container", f"container {ID[:12]}"),
        (f"/machine.slice/libpod-conmon-{ID}.scope", "program work"),
        ("/lxc.payload.lab/system.slice/x.service", "container lab"),
        (f"/kubepods/burstable/pod{UID}/{ID}", "pod pod-0c7e31f2"),
        (f"/../../kubepods-pod{UID.replace('-', '_')}.slice/crio-{ID}.scope", "pod pod-0c7e31f2"),
        ("/system.slice/slurmstepd.scope/job_42/step_0/user/task_0", "slurm slurm-42"),
        ("/slurm/uid_1000/job_42/step_batch", "slurm slurm-42"),
    ],
)
def test_a_control_group_names_the_job(jobs_of, cgroup, job):
    assert jobs_of("work", "systemd", cgroup=cgroup) == [job]


def test_a_service_that_hosts_a_shell_is_not_one_job(jobs_of):
    cgroup = "/system.slice/web-terminal.service"
    assert jobs_of("work", "bash", "terminal", "systemd", cgroup=cgroup) == ["program work"]


def test_a_container_is_named_by_its_monitor_and_not_by_what_is_in_it(jobs_of):
    real, fake = f"conmon -c {ID} -n train", "conmon -c 1 -n other"
    assert jobs_of("work", fake, real, "slurmstepd: [7.0]") == ["slurm slurm-7", "container train"]


def test_runs_nest_inside_their_container_and_one_another(jobs_of):
    lines = "work", "python inner.py", "sh outer.sh", "init.sh", f"conmon -c {ID} -n box"
    environment = {"XSCHED_JOB": "102.a,priority=1/nonsense/101.b,memory=-5"}
    assert jobs_of(*lines, environment=environment) == [
        "container box",
        "run outer.sh",
        "run inner.py",
    ]


def test_a_pod_is_known_by_its_mounts_where_it_has_no_control_group(jobs_of):
    mounts = f"9 8 0:1 /lib/kubelet/pods/{UID}/etc-hosts /etc/hosts rw - tmpfs tmpfs rw\n"
    assert jobs_of("work", mounts=mounts, is_guest=True) == ["pod pod-0c7e31f2"]
