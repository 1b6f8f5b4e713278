"""A cluster of real kubelets, containerd, runc, kube-proxy and CoreDNS on this machine, without Docker.

`tools` installs the programs, `images` builds the images, and `cluster` runs them. `inside.sh` is the lab's first
process, and `node.sh` is one node. Root only sets the lab up: it runs as an unprivileged user, in namespaces of its
own, on a network with no way out. It has no cgroups, so no limit is enforced and no CPU is really pinned.
"""
