# With their bodies, which alone tell a dry run from an eviction.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: Request
    resources: [{resources: [pods/eviction]}]
