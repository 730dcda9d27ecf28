apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: tq-cache
resources: [storage.yaml, frontend.yaml]
images:
  # Buildbarn publishes this image in GitHub's container registry. Name that, or your mirror of it.
  - name: bb-storage
    newName: registry.example.com/buildbarn/bb-storage
    newTag: 20260609T094425Z-10acc76
configMapGenerator:
  - name: storage-config
    files: [settings.libsonnet, storage.jsonnet]
  - name: frontend-config
    files: [settings.libsonnet, access.libsonnet, frontend.jsonnet]
