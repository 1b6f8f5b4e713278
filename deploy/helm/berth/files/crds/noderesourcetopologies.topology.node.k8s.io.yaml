# Generated from Berth's models by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    api-approved.kubernetes.io: https://github.com/kubernetes/enhancements/pull/1870
  labels:
    app.kubernetes.io/part-of: berth
  name: noderesourcetopologies.topology.node.k8s.io
spec:
  group: topology.node.k8s.io
  names:
    kind: NodeResourceTopology
    listKind: NodeResourceTopologyList
    plural: noderesourcetopologies
    shortNames:
    - node-res-topo
    singular: noderesourcetopology
  scope: Cluster
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: The NUMA zones of the node of the same name, and what is free in each.
        properties:
          apiVersion:
            type: string
          attributes:
            description: The kubelet's policies, and the fingerprint of the pods that the zones' numbers include.
            items:
              properties:
                name:
                  type: string
                value:
                  type: string
              required:
              - name
              - value
              type: object
            type: array
          kind:
            type: string
          metadata:
            type: object
          topologyPolicies:
            description: 'Deprecated: use the attributes `topologyManagerPolicy` and `topologyManagerScope`.'
            items:
              type: string
            type: array
          zones:
            description: In any order.
            items:
              properties:
                attributes:
                  description: Further facts, such as `memoryGroup`.
                  items:
                    properties:
                      name:
                        type: string
                      value:
                        type: string
                    required:
                    - name
                    - value
                    type: object
                  type: array
                costs:
                  description: Distances to zones, itself included.
                  items:
                    properties:
                      name:
                        description: The other zone.
                        type: string
                      value:
                        description: The distance to it, as the firmware reports it.
                        format: int64
                        type: integer
                    required:
                    - name
                    - value
                    type: object
                  type: array
                name:
                  description: '`node-<id>` for a NUMA zone.'
                  type: string
                parent:
                  description: The zone that contains this one.
                  type: string
                resources:
                  description: CPUs, memory, hugepages and devices.
                  items:
                    properties:
                      allocatable:
                        description: 'What pods can hold: the capacity less what is reserved.'
                        pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                        x-kubernetes-int-or-string: true
                      available:
                        description: What no pod holds.
                        pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                        x-kubernetes-int-or-string: true
                      capacity:
                        description: All that the zone has.
                        pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                        x-kubernetes-int-or-string: true
                      name:
                        type: string
                    required:
                    - name
                    - capacity
                    - allocatable
                    - available
                    type: object
                  type: array
                type:
                  description: '`Node` for a NUMA zone.'
                  type: string
              required:
              - name
              - type
              type: object
            type: array
        required:
        - zones
        type: object
    served: true
    storage: false
  - additionalPrinterColumns:
    - jsonPath: .attributes[?(@.name=="topologyManagerPolicy")].value
      name: Policy
      type: string
    - jsonPath: .attributes[?(@.name=="topologyManagerScope")].value
      name: Scope
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha2
    schema:
      openAPIV3Schema:
        description: The NUMA zones of the node of the same name, and what is free in each.
        properties:
          apiVersion:
            type: string
          attributes:
            description: The kubelet's policies, and the fingerprint of the pods that the zones' numbers include.
            items:
              properties:
                name:
                  type: string
                value:
                  type: string
              required:
              - name
              - value
              type: object
            type: array
          kind:
            type: string
          metadata:
            type: object
          topologyPolicies:
            description: 'Deprecated: use the attributes `topologyManagerPolicy` and `topologyManagerScope`.'
            items:
              type: string
            type: array
          zones:
            description: In any order.
            items:
              properties:
                attributes:
                  description: Further facts, such as `memoryGroup`.
                  items:
                    properties:
                      name:
                        type: string
                      value:
                        type: string
                    required:
                    - name
                    - value
                    type: object
                  type: array
                costs:
                  description: Distances to zones, itself included.
                  items:
                    properties:
                      name:
                        description: The other zone.
                        type: string
                      value:
                        description: The distance to it, as the firmware reports it.
                        format: int64
                        type: integer
                    required:
                    - name
                    - value
                    type: object
                  type: array
                name:
                  description: '`node-<id>` for a NUMA zone.'
                  type: string
                parent:
                  description: The zone that contains this one.
                  type: string
                resources:
                  description: CPUs, memory, hugepages and devices.
                  items:
                    properties:
                      allocatable:
                        description: 'What pods can hold: the capacity less what is reserved.'
                        pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                        x-kubernetes-int-or-string: true
                      available:
                        description: What no pod holds.
                        pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                        x-kubernetes-int-or-string: true
                      capacity:
                        description: All that the zone has.
                        pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                        x-kubernetes-int-or-string: true
                      name:
                        type: string
                    required:
                    - name
                    - capacity
                    - allocatable
                    - available
                    type: object
                  type: array
                type:
                  description: '`Node` for a NUMA zone.'
                  type: string
              required:
              - name
              - type
              type: object
            type: array
        required:
        - zones
        type: object
    served: true
    storage: true
