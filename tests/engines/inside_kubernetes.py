"""A real one-node Kubernetes, with the manifests of packaging/kubernetes.

No registry is in reach, so the DaemonSet's image is an empty one, with this machine's /usr and this
checkout mounted. The pods that it schedules have a real image, and no volume at all.
"""

import json
import os
import re
import shutil
import sys
import time
import urllib.request
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.engines import cluster, support
from tests.engines.cluster import kubectl
from tests.engines.support import MIB, WORK, Watcher, background, section, shell, succeeds
from tests.support import ROOT, XSCHED, wait_until

DOCS = section("Kubernetes")
IMAGE = "localhost/trainer:1"
IN_SERVER = ["kubectl", "--namespace", "xsched", "exec", "daemonset/xsched", "--"]
CACHE = os.environ["XSCHED_CACHE_DIR"]
pods = Watcher("pod", IN_SERVER)


def bare_image(name, tag, command):
    (root := WORK / name).mkdir()
    shutil.copy("/usr/bin/busybox", root)
    for folder in ("bin", "lib", "lib64"):
        (root / folder).symlink_to(f"usr/{folder}")
    (root / "tmp").mkdir()
    variables = [f"PATH={Path(XSCHED).parent}:/usr/bin", f"XSCHED_CACHE_DIR={CACHE}"]
    return support.image(root, tag, command, variables)


@pytest.fixture(scope="module", autouse=True)
def kubelet():
    images = [
        bare_image("pause", cluster.PAUSE, ["/busybox", "sleep", "9999"]),
        bare_image("ours", "localhost/xsched:0.2.0", ["xsched", "server"]),
        support.image(support.old_root(), IMAGE, ["/job"]),
    ]
    started = cluster.start(images)
    start_vendor_plugin()
    kubectl("label", "namespace", "default", "pod-security.kubernetes.io/enforce=restricted")

    shutil.copytree(ROOT / "packaging", WORK / "packaging")
    manifests = WORK / "packaging" / "kubernetes"
    with open(manifests / "config.toml", "a") as settings:
        settings.write('memory = "32MiB"\n')  # for the last class, batch
    with open(manifests / "kustomization.yaml", "a") as settings:
        settings.write(f"patches: {json.dumps([{'patch': json.dumps(mounts_for_image())}])}\n")
    shell(DOCS["console"][0].splitlines()[-1], cwd=WORK)
    await_offer()
    return started


def start_vendor_plugin():
    background("vendor", sys.executable, "-m", "tests.engines.vendor_plugin", cwd=ROOT)


def mounts_for_image():
    folders = ["/usr", "/etc/alternatives", str(Path(sys.base_prefix).resolve()), str(ROOT)]
    named = {f"part-{number}": folder for number, folder in enumerate(dict.fromkeys(folders))}
    mounts = [{"name": name, "mountPath": folder} for name, folder in named.items()]
    names = ("server", "device-plugin", "metrics")
    pod = {
        "containers": [{"name": name, "volumeMounts": mounts} for name in names],
        "volumes": [{"name": name, "hostPath": {"path": folder}} for name, folder in named.items()],
    }
    head = {"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "xsched"}}
    return head | {"spec": {"template": {"spec": pod}}}


def await_offer():
    def offered():
        allocatable = json.loads(kubectl("get", "node/localhost", "-ojson"))["status"][
            "allocatable"
        ]
        wanted = {"xsched.local/share": "100", "xsched.local/urgent": "256", "example.com/gpu": "8"}
        time.sleep(0.2)
        return wanted.items() <= allocatable.items()

    wait_until(offered, "the node to offer our resources", timeout=120)


def start(name, limits, variables=()):
    """The pod of the docs, with another name and other limits, as the strictest standard allows."""
    text = DOCS["yaml"][0].replace("IMAGE", IMAGE).replace("nvidia.com", "example.com")
    pod = json.loads(kubectl("create", "--dry-run=client", "-ojson", "-f-", input=text))
    (container,) = pod["spec"]["containers"]
    pod["metadata"]["name"] = name
    if limits:
        container["resources"]["limits"] = {f"xsched.local/{k}": v for k, v in limits.items()}
    container["env"] = [{"name": key, "value": value} for key, value in dict(variables).items()]
    container["securityContext"] = {
        "runAsUser": 1000,
        "runAsNonRoot": True,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    kubectl("create", "-f-", input=json.dumps(pod))
    # Its programs are at work before the kubelet says so, and until then it has no logs to show.
    kubectl("wait", "--for=condition=Ready", "--timeout=90s", f"pod/{name}")


def usage():
    rows = json.loads(pods.xsched("usage", "--json", "--by", "job").stdout)
    return {row["job"]: row["busy_us"] for row in rows}


def test_two_pods_get_their_priority_share_and_cap_under_their_names():
    start("train", None)
    start("serve", {"batch": 1, "share": 75})
    cap = {"job_memory_bytes": 32 * MIB, "memory_cap_bytes": 32 * MIB}
    pods.job("train", namespace="default", job="default/train", priority=-1, utilization=25, **cap)
    pods.job("serve", priority=-1, utilization=75, **cap)
    assert re.fullmatch(r"(got \d+ MiB\n){2}", kubectl("logs", "train"))
    assert "VISIBLE_GPUS=0" in kubectl("exec", "train", "--", "/busybox", "env")
    pods.expect_shares("serve", "train")
    assert "default/train#" in shell(DOCS["console"][1]).stdout

    start("first", {"urgent": 1})
    pods.job("first", priority=1)
    pods.expect_first("first", "serve", "train")
    kubectl("delete", "pod", "first", "serve")


def test_a_pod_cannot_lift_what_its_spec_asks_for():
    greedy = {"XSCHED_CLASS": "urgent", "XSCHED_AUTO_XQUEUE_PRIORITY": "9", "XSCHED_JOB": "0"}
    start("greedy", {"batch": 1, "share": 10}, greedy | {"XSCHED_AUTO_XQUEUE_UTILIZATION": "90"})
    pods.job("greedy", priority=-1, utilization=10, memory_cap_bytes=32 * MIB)
    kubectl("delete", "pod", "greedy")


def test_prometheus_can_read_the_metrics():
    (ours,) = json.loads(kubectl("get", "pods", "--namespace=xsched", "-ojson"))["items"]
    port = ours["metadata"]["annotations"]["prometheus.io/port"]
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        f"http://{ours['status']['podIP']}:{port}/metrics"
    ) as answer:
        families = list(text_string_to_metric_families(answer.read().decode()))
    (held,) = next(each.samples for each in families if each.name == "xsched_job_memory_bytes")
    assert (held.labels["namespace"], held.labels["pod"], held.value) == (
        "default",
        "train",
        32 * MIB,
    )


def test_pods_outlive_the_daemonset_and_join_it_again():
    pids, before = {row["pid"] for row in pods.job("train")}, usage()
    kubectl("delete", "pods", "--namespace=xsched", "--all")
    assert {row["pid"] for row in pods.job("train", priority=-1, utilization=25)} == pids
    after = usage()
    assert after["default/serve"] == before["default/serve"] > 0
    assert after["default/train"] > before["default/train"]


def test_a_new_kubelet_is_offered_the_resources_again(kubelet):
    kubelet.terminate()
    kubelet.wait()
    logs = ["logs", "--namespace=xsched", "daemonset/xsched", "--container=device-plugin"]
    cluster.start_kubelet()
    start_vendor_plugin()
    has_offered_twice = f"test $(kubectl {' '.join(logs)} | grep -c offering) -gt 1"
    wait_until(lambda: succeeds("sh", "-c", has_offered_twice), "the plugin to register again")
    await_offer()
    start("late", {"urgent": 1})
    pods.job("late", priority=1)
