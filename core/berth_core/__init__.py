"""What every Berth process shares. Only `numa`, with its input `podspec`, is a public interface.

apis/        Berth's API types: custom resources, settings, and the labels, annotations and taints that it stores
objects/     compact records of Kubernetes' own objects
podspec      what a pod asks of a node
kube/        the API client, and the dispatcher that sends writes
runtime/     informers, the work queue, leader election, and running as a process
scheduling/  whether a pod fits a node, by kube-scheduler's rules
numa/        whether a node's kubelet admits a pod
ledger/      topology data, brought up to date with the pods that it does not show yet
state        the cluster as one process sees it; `owners` leads from a pod to its workload
"""
