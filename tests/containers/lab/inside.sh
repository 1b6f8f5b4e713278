#!/usr/bin/env bash
# inside.sh NODE...: the lab's first process, in its folder. Starts a bridge, the control plane, DNS and the nodes.
set -euo pipefail
export LAB=$PWD
ip link set lo up
ip link add lan type bridge
ip address add 192.0.2.1/24 dev lan
ip link set lan up
sysctl -qw net.ipv4.ip_forward=1
mount -t tmpfs tmpfs /run
start() { "$@" >"log/$1" 2>&1 & }

start etcd --data-dir /run/etcd
start kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address 192.0.2.1 \
  --service-cluster-ip-range 10.96.0.0/16 --allow-privileged --token-auth-file pki/tokens.csv \
  --authorization-mode Node,RBAC --enable-admission-plugins NodeRestriction \
  --client-ca-file pki/ca.crt --tls-cert-file pki/apiserver.crt --tls-private-key-file pki/apiserver.key \
  --kubelet-client-certificate pki/apiserver-kubelet-client.crt --kubelet-client-key pki/apiserver-kubelet-client.key \
  --kubelet-preferred-address-types InternalIP --service-account-issuer https://kubernetes.default.svc \
  --service-account-key-file pki/sa.key --service-account-signing-key-file pki/sa.key
until kubectl --kubeconfig admin.conf get --raw /readyz >/dev/null 2>&1; do sleep 1; done
start kube-controller-manager --kubeconfig admin.conf --root-ca-file pki/ca.crt --secure-port 0 --leader-elect=false
cat >/run/Corefile <<COREFILE
cluster.local {
  bind 192.0.2.1
  kubernetes {
    kubeconfig admin.conf admin@kubernetes
  }
}
COREFILE
start coredns -conf /run/Corefile
# A control-plane node runs kube-scheduler as a static pod.
[[ $1 == *control-plane ]] || start kube-scheduler --kubeconfig scheduler.conf --secure-port 0 --leader-elect=false

number=1
for node in "$@"; do
  if [[ $node == *control-plane ]]; then
    unshare --mount --uts node.sh "$node" 1 >"log/$node" 2>&1 &
    continue
  fi
  number=$((number + 1))
  ip netns add "$node"
  ip link add "node$number" master lan up type veth peer name eth0 netns "$node"
  ip -n "$node" -batch - <<IP
link set lo up
link set eth0 up
address add 192.0.2.$number/24 dev eth0
route add default via 192.0.2.1
IP
  ip route add "10.244.$number.0/24" via "192.0.2.$number"
  nsenter --net="/run/netns/$node" unshare --mount --uts node.sh "$node" $number >"log/$node" 2>&1 &
done
# Until the tests close this pipe, or die. The first process of a PID namespace takes all the others with it.
read -r
