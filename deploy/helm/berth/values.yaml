global:
  imageRegistry: ""  # a mirror, which takes the place of every image's registry, the placeholders' included

commonLabels: {}  # on every pod and object of the release

# Berth's image. To build and push your own, run `make image push IMAGE=...`.
image:
  registry: ""
  repository: berth
  tag: ""  # by default the chart's appVersion
  digest: ""  # sha256:..., which wins over the tag
  pullPolicy: IfNotPresent

# [{name: SECRET}], in the release's namespace. Placeholder pods use them too.
imagePullSecrets: []

# Any key of docs/reference/settings.md but those that the chart sets itself (addresses, ports, paths, namespace).
# A change restarts the parts that read it.
settings:
  schedulerName: berth
  unitedDeployment:
    enabled: true  # off where OpenKruise runs
  # workloadSpread.enabled follows unitedDeployment.enabled unless it is set.
  migration:
    enabled: true  # off where Koordinator's descheduler runs
    # `drain` says which limits and filters a drain obeys: see docs/reference/migration.md.
    # `onDrain.enabled` also installs the policy that holds the evictions of `onDrain.autoscalerAccounts`.
  rebalance:
    automatic: false  # `policy` takes a DeschedulerPolicy: see docs/from-descheduler.md
  consolidation:
    automatic: false

# Where probes and metrics listen: "::" for both IP families, or 0.0.0.0. The extender's verbs stay on loopback.
listenAddress: "::"

crds:
  # Create the CRDs that the cluster lacks. One that exists is never changed, and none is ever deleted.
  create: true
  # `helm template` cannot see what the cluster lacks. With true it renders the CRD of each part that is on.
  render: false

# Leave user and group ids to OpenShift, and let the agent use its `privileged` constraint: true, false or auto.
openShift: auto

priorityClass:
  create: true  # with a policy that keeps it to Berth's namespace; false to use an existing class
  name: berth-critical
  value: 1000000000

operator:
  enabled: true
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 320Mi}  # for 5,000 nodes and 150,000 pods
    limits: {memory: 2Gi}
  podDisruptionBudget:
    enabled: true
    maxUnavailable: 1
  gatePolicy:
    # Where the cluster serves MutatingAdmissionPolicy: add WorkloadSpread's scheduling gate to the pods of
    # workloads that have a spread, in namespaces that are labelled berth.dev/spread=enabled.
    enabled: true
  # A migration reads the replicas of other kinds of workload from their scale subresource.
  scalableResources:
    - {apiGroup: "", resource: replicationcontrollers}
    - {apiGroup: apps.kruise.io, resource: clonesets}
    - {apiGroup: apps.kruise.io, resource: statefulsets}
    - {apiGroup: argoproj.io, resource: rollouts}
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []  # replace the chart's; one with no labelSelector counts this part's pods
  extraEnv: []
  serviceAccount: {annotations: {}}
  podLabels: {}
  podAnnotations: {}
  podSecurityContext: {}
  securityContext: {}  # each field of these two takes the place of the chart's, here and below

# The stock kube-scheduler, as a second scheduler, with the extender beside it.
scheduler:
  # With false, and no extender.controlPlaneNodes, settings.migration.reservation.enabled and
  # settings.preemption.enabled default to false. If you run a scheduler and an extender yourself, set both to true.
  enabled: true
  replicas: 2
  image:
    registry: registry.k8s.io
    repository: kube-scheduler
    tag: ""  # by default the cluster's version, without any vendor suffix
    digest: ""
    pullPolicy: IfNotPresent
  extraArgs: []
  shortlist: true  # the extender passes only the best nodes: see docs/reference/extender.md
  percentageOfNodesToScore: 0  # 0 lets kube-scheduler decide; docs/performance.md has the trade-off
  resources:
    requests: {cpu: 100m, memory: 128Mi}  # for a small cluster: add 25 MB for each 1,000 pods
  podDisruptionBudget:
    enabled: true
    maxUnavailable: 1
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  extraEnv: []
  serviceAccount: {annotations: {}}
  podLabels: {}
  podAnnotations: {}
  podSecurityContext: {}
  securityContext: {}

extender:
  resources:
    requests: {cpu: 250m, memory: 320Mi}  # for 5,000 nodes and 150,000 pods
    limits: {memory: 2Gi}
  # To wire the default scheduler instead: the nodes that run it. Each gets an extender on its host network.
  # Needs scheduler.enabled=false and settings.schedulerName=default-scheduler.
  controlPlaneNodes: []
  apiServerPort: 6443  # on those nodes
  extraEnv: []
  serviceAccount: {annotations: {}}  # of those pods
  podAnnotations: {}  # of those pods
  podSecurityContext: {}  # of those pods
  securityContext: {}

agent:
  enabled: true  # off where another exporter writes NodeResourceTopology objects
  # Paths on the nodes, all mounted read-only.
  kubeletRoot: /var/lib/kubelet
  # The agent asks the kubelet for its settings, if it is 1.33 or newer and its certificate can be verified. Otherwise
  # it reads config.yaml in that root. Where that is not the kubelet's file, name its certificate or its files.
  kubeletCertificate: ""  # one that the kubelet has signed itself, such as /var/lib/kubelet/pki/kubelet.crt
  kubeletConfig: ""  # the kubelet's --config
  kubeletConfigDir: ""  # its --config-dir, if it has one
  # Lets the agent see finished pods, for kubelets older than 1.34. It is always on in a cluster that is older itself.
  watchPods: false
  # With true the agent reads the kubelet's checkpoints, and counts exactly what init containers hold. It then sees
  # every file in that root, which on AKS and OpenShift includes credentials.
  mountKubeletRoot: false
  # Folders in that root that are then covered up, because they hold secrets or volumes. Each must exist.
  hiddenFolders: [pods, pki, plugins]
  admissionPolicy:
    enabled: true  # lets each agent write its own node's object alone
  resources:
    requests: {cpu: 20m, memory: 128Mi}
    limits: {memory: 256Mi}
  nodeSelector: {kubernetes.io/os: linux}
  tolerations:
    - operator: Exists
  affinity: {}
  extraEnv: []
  serviceAccount: {annotations: {}}
  podLabels: {}
  podAnnotations: {}
  podSecurityContext: {}
  securityContext: {}

networkPolicy:
  enabled: false  # closes every port of Berth's pods but that of the metrics; it limits no egress
  metricsFrom:  # the peers that may reach that port: by default, every pod of the cluster
    - namespaceSelector: {}

monitoring:
  # These two need the Prometheus Operator's CRDs. `labels` are whatever your Prometheus selects by.
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  prometheusRule:
    enabled: false
    runbookUrl: docs/troubleshooting.md  # where your team reads that page: each alert links to its section
    labels: {}
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}
