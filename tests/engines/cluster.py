"""Starts a one-node Kubernetes in the box: etcd, the control plane, containerd and a kubelet."""

import json
import os
from pathlib import Path

from tests.engines.support import ENGINES, WORK, background, shell, succeeds, write
from tests.support import run, wait_until

NODE_IP = "192.0.2.1"  # these ranges are for documentation, and exist only in the box
POD_RANGE, SERVICE_RANGE = "203.0.113.0/24", "198.51.100.0/24"
PAUSE = "localhost/pause:1"
CONTAINERD = f"""
version = 2
# This plugin would make /opt/containerd, which is outside the box.
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE}"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
cni.bin_dir = "/usr/lib/cni"
containerd.snapshotter = "overlayfs"
"""
NETWORK = {
    "cniVersion": "1.0.0",
    "name": "pods",
    "plugins": [{"type": "ptp", "ipam": {"type": "host-local", "subnet": POD_RANGE}}],
}
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "address": NODE_IP,
    "healthzPort": 0,
    "authentication": {"webhook": {"enabled": False}, "anonymous": {"enabled": True}},
    "authorization": {"mode": "AlwaysAllow"},
    "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "evictionHard": {},
    "failSwapOn": False,
    "makeIPTablesUtilChains": False,
    "protectKernelDefaults": True,
    "localStorageCapacityIsolation": False,
    "oomScoreAdj": 0,
    "resolvConf": "",
    "syncFrequency": "3s",
}
# The kubelet insists on these values, and may not set them. So it is shown files that have them.
SYSCTLS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1000000,
    "kernel/keys/root_maxbytes": 25000000,
}


def kubectl(*arguments, **options):
    return run("kubectl", *arguments, **options).stdout


def start(images):
    os.environ["PATH"] = f"{ENGINES}/kubernetes/bin:{os.environ['PATH']}"
    os.environ["KUBECONFIG"] = str(WORK / "kubeconfig")
    shell(f"""
        ip link add node type veth peer name wall
        ip addr add {NODE_IP}/24 dev node
        ip link set node up && ip link set wall up
        mount --make-rshared /var && mount --make-rshared /run
    """)
    _start_control_plane()
    _start_runtime(images)
    wait_until(lambda: succeeds("kubectl", "get", "--raw", "/readyz"), "the API server", 180)
    no_port = ["--kubeconfig", os.environ["KUBECONFIG"], "--leader-elect=false", "--secure-port=0"]
    controllers = "--controllers=daemonset,serviceaccount,garbagecollector"
    background("controllers", "kube-controller-manager", *no_port, controllers)
    background("scheduler", "kube-scheduler", *no_port)
    for name, value in SYSCTLS.items():
        write(file := Path("/run/sysctls", name), f"{value}\n")
        run("mount", "--bind", file, f"/proc/sys/{name}")
    return start_kubelet()


def start_kubelet():
    write(settings := WORK / "kubelet.json", json.dumps(KUBELET))
    options = ["--config", settings, "--kubeconfig", os.environ["KUBECONFIG"], "--node-ip", NODE_IP]
    kubelet = background("kubelet", "kubelet", *options)
    wait_until(
        lambda: succeeds("kubectl", "wait", "--for=condition=Ready", "node/localhost"), "a node"
    )
    return kubelet


def _start_control_plane():
    here = "http://127.0.0.1"
    clients = [f"--{role}-client-urls={here}:2379" for role in ("listen", "advertise")]
    storage = ["--data-dir=/var/etcd", "--unsafe-no-fsync", f"--listen-peer-urls={here}:2380"]
    background("etcd", "etcd", *clients, *storage)
    key, token = WORK / "accounts.key", os.urandom(16).hex()
    run("openssl", "genrsa", "-out", key, 2048)
    write(WORK / "tokens.csv", f"{token},admin,1,system:masters\n")
    background(
        "api",
        "kube-apiserver",
        f"--etcd-servers={here}:2379",
        "--bind-address=127.0.0.1",
        f"--advertise-address={NODE_IP}",
        f"--cert-dir={WORK}/certificates",
        f"--token-auth-file={WORK}/tokens.csv",
        "--service-account-issuer=https://localhost",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
        f"--service-cluster-ip-range={SERVICE_RANGE}",
        "--kubelet-preferred-address-types=InternalIP",
        "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
    )
    kubectl(
        "config",
        "set-cluster",
        "box",
        "--server=https://127.0.0.1:6443",
        "--insecure-skip-tls-verify",
    )
    kubectl("config", "set-credentials", "admin", f"--token={token}")
    kubectl("config", "set-context", "box", "--cluster=box", "--user=admin")
    kubectl("config", "use-context", "box")


def _start_runtime(images):
    write("/etc/containerd/config.toml", CONTAINERD)
    write("/etc/cni/net.d/00-pods.conflist", json.dumps(NETWORK))
    background("containerd", "containerd")
    wait_until(lambda: succeeds("ctr", "version"), "containerd")
    for archive in images:
        run("ctr", "--namespace", "k8s.io", "images", "import", archive)
        archive.unlink()
