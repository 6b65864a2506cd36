# Workers and the API, for a Temporal, a Postgres and a bucket that you have. See docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: longshift

resources:
  - namespace.yaml
  - workers.yaml
  - api.yaml
  - network-policies.yaml

labels:
  - pairs: {app.kubernetes.io/name: longshift}
    includeSelectors: true

images:
  - name: longshift
    newName: registry.example/longshift
    newTag: 0.1.0

configMapGenerator:
  - name: longshift
    literals:
      - TEMPORAL_ADDRESS=temporal-frontend.temporal:7233
      - TEMPORAL_NAMESPACE=default
      - LONGSHIFT_PUBLIC_URL=http://localhost:8080
      - LONGSHIFT_DRAIN_SECONDS=120
      # - LONGSHIFT_MODEL=NAME
      # - LONGSHIFT_BLOB_URL=s3://BUCKET/PREFIX
      # - OTEL_EXPORTER_OTLP_ENDPOINT=http://collector.observability:4318
