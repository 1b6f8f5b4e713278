#!/usr/bin/env bash
# Checks the Berth of the context CONTEXT: a failover, a reserved migration, then `berth doctor`.
# It needs two nodes labelled pool=workers. Run it through `make kind-test`.
set -euo pipefail
context=$1 berth=$2
here=$(dirname "$0")

k() { kubectl --context "$context" --namespace berth-smoke "$@"; }
clean() {
  # First, or the operator would go on creating its workloads in a namespace that refuses them.
  k delete uniteddeployment web --ignore-not-found
  kubectl --context "$context" delete podmigrationjob berth-smoke --ignore-not-found
  kubectl --context "$context" delete namespace berth-smoke --ignore-not-found "$@"
}
trap 'clean --wait=false' EXIT
clean --wait=true

scheduler=$(k --namespace berth-system get configmap berth-settings -o 'jsonpath={.data.operator\.yaml}' |
  sed -n 's/^schedulerName: //p')
sed "s/schedulerName: berth/schedulerName: $scheduler/" "$here/smoke.yaml" | k apply -f -

echo "Replicas leave the subset that has no node"
k wait uniteddeployment/web '--for=jsonpath={.status.readyReplicas}=2' --timeout=180s

echo "A pod moves to another node, where room is held first"
pod=$(k get pods --field-selector status.phase=Running -o 'jsonpath={.items[0].metadata.name}')
source=$(k get pod "$pod" -o 'jsonpath={.spec.nodeName}')
k create -f - <<JOB
apiVersion: scheduling.koordinator.sh/v1alpha1
kind: PodMigrationJob
metadata: {name: berth-smoke}
spec:
  mode: ReservationFirst
  podRef: {namespace: berth-smoke, name: $pod}
JOB
k wait podmigrationjob/berth-smoke '--for=jsonpath={.status.phase}=Succeeded' --timeout=180s
replacement=$(k get podmigrationjob berth-smoke -o 'jsonpath={.status.podRef.name}')
target=$(k get pod "$replacement" -o 'jsonpath={.spec.nodeName}')
if [ -z "$target" ] || [ "$target" = "$source" ]; then
  echo "the replacement of $pod is not on another node than $source" >&2
  exit 1
fi

echo "Each worker has a topology"
for node in $(k get nodes --selector pool=workers -o 'jsonpath={.items[*].metadata.name}'); do
  k get noderesourcetopology "$node"
done
"$berth" doctor --context "$context"
