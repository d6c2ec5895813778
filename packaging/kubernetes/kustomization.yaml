# docs/cluster.md says how to install this, and how a pod asks for a class or a share.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: xsched
resources: [namespace.yaml, daemonset.yaml]

images:
  - name: xsched
    newName: localhost/xsched # where you pushed the image of ../Containerfile
    newTag: 0.2.0

configMapGenerator:
  - name: xsched
    files: [config.toml]
    options:
      disableNameSuffixHash: true # the server follows edits, and needs no restart
