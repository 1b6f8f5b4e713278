# Generated from Berth's models by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/part-of: berth
  name: uniteddeployments.apps.kruise.io
spec:
  group: apps.kruise.io
  names:
    kind: UnitedDeployment
    listKind: UnitedDeploymentList
    plural: uniteddeployments
    shortNames:
    - ud
    singular: uniteddeployment
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.replicas
      name: DESIRED
      type: integer
    - jsonPath: .status.replicas
      name: CURRENT
      type: integer
    - jsonPath: .status.updatedReplicas
      name: UPDATED
      type: integer
    - jsonPath: .status.readyReplicas
      name: READY
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Runs one workload per group of nodes, and divides a replica total among them.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The workload, the replica total, and the subsets among which it is divided.
            properties:
              paused:
                description: Stops a rollout where it is, and keeps a new template from the subsets. They still
                  scale and fail over.
                type: boolean
              replicas:
                default: 1
                description: The total over all subsets. Leave it out if each subset is pinned to a number.
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              revisionHistoryLimit:
                default: 10
                description: How many ControllerRevisions to keep.
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              selector:
                description: Must match the labels of the pod template. Immutable.
                properties:
                  matchExpressions:
                    items:
                      description: A condition on one label.
                      properties:
                        key:
                          maxLength: 317
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-validations:
                - message: 'must not be empty: add matchLabels or matchExpressions'
                  rule: size(self.?matchLabels.orValue({})) + size(self.?matchExpressions.orValue([])) > 0
                - message: 'cannot change, because a workload''s selector cannot: create another UnitedDeployment'
                  rule: '((has(self.matchLabels) && size(self.matchLabels) > 0) ? (has(oldSelf.matchLabels) && size(oldSelf.matchLabels)
                    > 0) && self.matchLabels == oldSelf.matchLabels : !(has(oldSelf.matchLabels) && size(oldSelf.matchLabels)
                    > 0)) && ((has(self.matchExpressions) && size(self.matchExpressions) > 0) ? (has(oldSelf.matchExpressions)
                    && size(oldSelf.matchExpressions) > 0) && self.matchExpressions == oldSelf.matchExpressions
                    : !(has(oldSelf.matchExpressions) && size(oldSelf.matchExpressions) > 0))'
              template:
                description: The workload that each subset runs.
                properties:
                  advancedStatefulSetTemplate:
                    description: Needs OpenKruise's Advanced StatefulSet.
                    properties:
                      metadata:
                        description: The workload's labels and annotations.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      spec:
                        description: The workload's spec. Its replicas, selector and partition are set per subset.
                        properties:
                          replicas:
                            format: int32
                            type: integer
                          template:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          updateStrategy:
                            description: The workload's own update strategy.
                            properties:
                              rollingUpdate:
                                description: The workload's own rolling update settings.
                                properties:
                                  partition:
                                    x-kubernetes-int-or-string: true
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type:
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        required:
                        - template
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-validations:
                        - fieldPath: .replicas
                          message: 'must not be set: use the UnitedDeployment''s spec.replicas'
                          rule: '!has(self.replicas)'
                    required:
                    - spec
                    type: object
                  cloneSetTemplate:
                    description: Needs OpenKruise's CloneSet.
                    properties:
                      metadata:
                        description: The workload's labels and annotations.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      spec:
                        description: The workload's spec. Its replicas, selector and partition are set per subset.
                        properties:
                          replicas:
                            format: int32
                            type: integer
                          template:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          updateStrategy:
                            description: The workload's own update strategy.
                            properties:
                              rollingUpdate:
                                description: The workload's own rolling update settings.
                                properties:
                                  partition:
                                    x-kubernetes-int-or-string: true
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type:
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        required:
                        - template
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-validations:
                        - fieldPath: .replicas
                          message: 'must not be set: use the UnitedDeployment''s spec.replicas'
                          rule: '!has(self.replicas)'
                    required:
                    - spec
                    type: object
                  deploymentTemplate:
                    description: The metadata and spec from which each subset's workload is made.
                    properties:
                      metadata:
                        description: The workload's labels and annotations.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      spec:
                        description: The workload's spec. Its replicas, selector and partition are set per subset.
                        properties:
                          replicas:
                            format: int32
                            type: integer
                          template:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          updateStrategy:
                            description: The workload's own update strategy.
                            properties:
                              rollingUpdate:
                                description: The workload's own rolling update settings.
                                properties:
                                  partition:
                                    x-kubernetes-int-or-string: true
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type:
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        required:
                        - template
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-validations:
                        - fieldPath: .replicas
                          message: 'must not be set: use the UnitedDeployment''s spec.replicas'
                          rule: '!has(self.replicas)'
                    required:
                    - spec
                    type: object
                  statefulSetTemplate:
                    description: The metadata and spec from which each subset's workload is made.
                    properties:
                      metadata:
                        description: The workload's labels and annotations.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      spec:
                        description: The workload's spec. Its replicas, selector and partition are set per subset.
                        properties:
                          replicas:
                            format: int32
                            type: integer
                          template:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          updateStrategy:
                            description: The workload's own update strategy.
                            properties:
                              rollingUpdate:
                                description: The workload's own rolling update settings.
                                properties:
                                  partition:
                                    x-kubernetes-int-or-string: true
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type:
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        required:
                        - template
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-validations:
                        - fieldPath: .replicas
                          message: 'must not be set: use the UnitedDeployment''s spec.replicas'
                          rule: '!has(self.replicas)'
                    required:
                    - spec
                    type: object
                type: object
                x-kubernetes-validations:
                - message: set exactly one of advancedStatefulSetTemplate, cloneSetTemplate, deploymentTemplate,
                    statefulSetTemplate
                  rule: '[has(self.cloneSetTemplate), has(self.advancedStatefulSetTemplate), has(self.statefulSetTemplate),
                    has(self.deploymentTemplate)].exists_one(x, x)'
                - fieldPath: .statefulSetTemplate.spec.updateStrategy.rollingUpdate.partition
                  message: 'must not be set: use spec.updateStrategy.manualUpdate.partitions'
                  rule: self.?statefulSetTemplate.?spec.?updateStrategy.?type.orValue('') != 'RollingUpdate' ||
                    !self.?statefulSetTemplate.?spec.?updateStrategy.?rollingUpdate.?partition.hasValue()
                - fieldPath: .advancedStatefulSetTemplate.spec.updateStrategy.rollingUpdate.partition
                  message: 'must not be set: use spec.updateStrategy.manualUpdate.partitions'
                  rule: self.?advancedStatefulSetTemplate.?spec.?updateStrategy.?type.orValue('') != 'RollingUpdate'
                    || !self.?advancedStatefulSetTemplate.?spec.?updateStrategy.?rollingUpdate.?partition.hasValue()
              topology:
                default: {}
                description: The subsets, and how replicas move between them.
                properties:
                  scheduleStrategy:
                    description: What becomes of replicas that cannot be scheduled.
                    properties:
                      adaptive:
                        description: When stuck replicas move to another subset, and for how long their own is then
                          skipped.
                        properties:
                          autoscalerWaitSeconds:
                            description: How much longer a failover waits if an autoscaler says that a node is coming.
                              Default 0.
                            format: int32
                            maximum: 2147483647
                            minimum: 0
                            type: integer
                          failback:
                            description: Moves replicas back to the split that a fresh start would give. Absent
                              means off.
                            properties:
                              afterSeconds:
                                description: How long a subset must have been schedulable before replicas return
                                  to it. Default 300.
                                format: int32
                                maximum: 2147483647
                                minimum: 0
                                type: integer
                              deleteEmptyDirData:
                                description: Pods with emptyDir volumes move too, and lose the data in them.
                                type: boolean
                              maxSurge:
                                description: 'How many extra pods may run meanwhile: a number, or a percentage of
                                  the replicas. Default 25%, at least 1.'
                                nullable: true
                                x-kubernetes-int-or-string: true
                                x-kubernetes-validations:
                                - message: must be a whole number from 0, or a percentage from "0%" to "100%"
                                  rule: 'type(self) in [int] ? self >= 0 && self <= 2147483647 : self in [''0%'',
                                    ''1%'', ''2%'', ''3%'', ''4%'', ''5%'', ''6%'', ''7%'', ''8%'', ''9%'', ''10%'',
                                    ''11%'', ''12%'', ''13%'', ''14%'', ''15%'', ''16%'', ''17%'', ''18%'', ''19%'',
                                    ''20%'', ''21%'', ''22%'', ''23%'', ''24%'', ''25%'', ''26%'', ''27%'', ''28%'',
                                    ''29%'', ''30%'', ''31%'', ''32%'', ''33%'', ''34%'', ''35%'', ''36%'', ''37%'',
                                    ''38%'', ''39%'', ''40%'', ''41%'', ''42%'', ''43%'', ''44%'', ''45%'', ''46%'',
                                    ''47%'', ''48%'', ''49%'', ''50%'', ''51%'', ''52%'', ''53%'', ''54%'', ''55%'',
                                    ''56%'', ''57%'', ''58%'', ''59%'', ''60%'', ''61%'', ''62%'', ''63%'', ''64%'',
                                    ''65%'', ''66%'', ''67%'', ''68%'', ''69%'', ''70%'', ''71%'', ''72%'', ''73%'',
                                    ''74%'', ''75%'', ''76%'', ''77%'', ''78%'', ''79%'', ''80%'', ''81%'', ''82%'',
                                    ''83%'', ''84%'', ''85%'', ''86%'', ''87%'', ''88%'', ''89%'', ''90%'', ''91%'',
                                    ''92%'', ''93%'', ''94%'', ''95%'', ''96%'', ''97%'', ''98%'', ''99%'', ''100%'']'
                            type: object
                          rescheduleCriticalSeconds:
                            description: How long a pod may stay unschedulable before its subset fails over. Default
                              30.
                            format: int32
                            maximum: 2147483647
                            minimum: 0
                            type: integer
                          reserveUnschedulablePods:
                            description: Keep stuck pods, and run stand-ins in other subsets until they are ready.
                            type: boolean
                          unschedulableDuration:
                            description: The longest that a subset is skipped after a failover, in seconds. Default
                              300.
                            format: int32
                            maximum: 2147483647
                            minimum: 0
                            type: integer
                          unschedulableLastSeconds:
                            description: The older name of unschedulableDuration, which wins if both are set.
                            format: int32
                            maximum: 2147483647
                            minimum: 0
                            type: integer
                        type: object
                      type:
                        description: Fixed (the default) leaves stuck pods Pending. Adaptive moves them to other
                          subsets.
                        enum:
                        - Fixed
                        - Adaptive
                        - ''
                        type: string
                    type: object
                  subsets:
                    description: Groups of nodes, in order of preference.
                    items:
                      description: A group of nodes that gets a workload of its own.
                      properties:
                        maxReplicas:
                          description: The most replicas that the subset takes; unlimited if unset.
                          nullable: true
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: must be a whole number from 0, or a percentage from "0%" to "100%"
                            rule: 'type(self) in [int] ? self >= 0 && self <= 2147483647 : self in [''0%'', ''1%'',
                              ''2%'', ''3%'', ''4%'', ''5%'', ''6%'', ''7%'', ''8%'', ''9%'', ''10%'', ''11%'',
                              ''12%'', ''13%'', ''14%'', ''15%'', ''16%'', ''17%'', ''18%'', ''19%'', ''20%'', ''21%'',
                              ''22%'', ''23%'', ''24%'', ''25%'', ''26%'', ''27%'', ''28%'', ''29%'', ''30%'', ''31%'',
                              ''32%'', ''33%'', ''34%'', ''35%'', ''36%'', ''37%'', ''38%'', ''39%'', ''40%'', ''41%'',
                              ''42%'', ''43%'', ''44%'', ''45%'', ''46%'', ''47%'', ''48%'', ''49%'', ''50%'', ''51%'',
                              ''52%'', ''53%'', ''54%'', ''55%'', ''56%'', ''57%'', ''58%'', ''59%'', ''60%'', ''61%'',
                              ''62%'', ''63%'', ''64%'', ''65%'', ''66%'', ''67%'', ''68%'', ''69%'', ''70%'', ''71%'',
                              ''72%'', ''73%'', ''74%'', ''75%'', ''76%'', ''77%'', ''78%'', ''79%'', ''80%'', ''81%'',
                              ''82%'', ''83%'', ''84%'', ''85%'', ''86%'', ''87%'', ''88%'', ''89%'', ''90%'', ''91%'',
                              ''92%'', ''93%'', ''94%'', ''95%'', ''96%'', ''97%'', ''98%'', ''99%'', ''100%'']'
                        minReplicas:
                          description: Filled before any subset gets more than its own minimum.
                          nullable: true
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: must be a whole number from 0, or a percentage from "0%" to "100%"
                            rule: 'type(self) in [int] ? self >= 0 && self <= 2147483647 : self in [''0%'', ''1%'',
                              ''2%'', ''3%'', ''4%'', ''5%'', ''6%'', ''7%'', ''8%'', ''9%'', ''10%'', ''11%'',
                              ''12%'', ''13%'', ''14%'', ''15%'', ''16%'', ''17%'', ''18%'', ''19%'', ''20%'', ''21%'',
                              ''22%'', ''23%'', ''24%'', ''25%'', ''26%'', ''27%'', ''28%'', ''29%'', ''30%'', ''31%'',
                              ''32%'', ''33%'', ''34%'', ''35%'', ''36%'', ''37%'', ''38%'', ''39%'', ''40%'', ''41%'',
                              ''42%'', ''43%'', ''44%'', ''45%'', ''46%'', ''47%'', ''48%'', ''49%'', ''50%'', ''51%'',
                              ''52%'', ''53%'', ''54%'', ''55%'', ''56%'', ''57%'', ''58%'', ''59%'', ''60%'', ''61%'',
                              ''62%'', ''63%'', ''64%'', ''65%'', ''66%'', ''67%'', ''68%'', ''69%'', ''70%'', ''71%'',
                              ''72%'', ''73%'', ''74%'', ''75%'', ''76%'', ''77%'', ''78%'', ''79%'', ''80%'', ''81%'',
                              ''82%'', ''83%'', ''84%'', ''85%'', ''86%'', ''87%'', ''88%'', ''89%'', ''90%'', ''91%'',
                              ''92%'', ''93%'', ''94%'', ''95%'', ''96%'', ''97%'', ''98%'', ''99%'', ''100%'']'
                        name:
                          description: A DNS label, unique among the subsets.
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                          type: string
                        nodeSelectorTerm:
                          description: The subset's nodes. It is added to every required node affinity term of the
                            pod. Immutable.
                          nullable: true
                          properties:
                            matchExpressions:
                              items:
                                description: A condition on one label or field of a node.
                                properties:
                                  key:
                                    maxLength: 317
                                    type: string
                                  operator:
                                    enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                    - Gt
                                    - Lt
                                    type: string
                                  values:
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              maxItems: 128
                              type: array
                            matchFields:
                              items:
                                description: A condition on one label or field of a node.
                                properties:
                                  key:
                                    maxLength: 317
                                    type: string
                                  operator:
                                    enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                    - Gt
                                    - Lt
                                    type: string
                                  values:
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              maxItems: 128
                              type: array
                          type: object
                        patch:
                          description: A strategic merge patch of the pod template (metadata, spec), applied last.
                          nullable: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        replicas:
                          description: Pins the subset to a number, or to a percentage of spec.replicas.
                          nullable: true
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: must be a whole number from 0, or a percentage from "0%" to "100%"
                            rule: 'type(self) in [int] ? self >= 0 && self <= 2147483647 : self in [''0%'', ''1%'',
                              ''2%'', ''3%'', ''4%'', ''5%'', ''6%'', ''7%'', ''8%'', ''9%'', ''10%'', ''11%'',
                              ''12%'', ''13%'', ''14%'', ''15%'', ''16%'', ''17%'', ''18%'', ''19%'', ''20%'', ''21%'',
                              ''22%'', ''23%'', ''24%'', ''25%'', ''26%'', ''27%'', ''28%'', ''29%'', ''30%'', ''31%'',
                              ''32%'', ''33%'', ''34%'', ''35%'', ''36%'', ''37%'', ''38%'', ''39%'', ''40%'', ''41%'',
                              ''42%'', ''43%'', ''44%'', ''45%'', ''46%'', ''47%'', ''48%'', ''49%'', ''50%'', ''51%'',
                              ''52%'', ''53%'', ''54%'', ''55%'', ''56%'', ''57%'', ''58%'', ''59%'', ''60%'', ''61%'',
                              ''62%'', ''63%'', ''64%'', ''65%'', ''66%'', ''67%'', ''68%'', ''69%'', ''70%'', ''71%'',
                              ''72%'', ''73%'', ''74%'', ''75%'', ''76%'', ''77%'', ''78%'', ''79%'', ''80%'', ''81%'',
                              ''82%'', ''83%'', ''84%'', ''85%'', ''86%'', ''87%'', ''88%'', ''89%'', ''90%'', ''91%'',
                              ''92%'', ''93%'', ''94%'', ''95%'', ''96%'', ''97%'', ''98%'', ''99%'', ''100%'']'
                        tolerations:
                          description: Added to the pod's tolerations. Immutable.
                          items:
                            description: Lets the subset's pods run on nodes with a matching taint.
                            properties:
                              effect:
                                enum:
                                - ''
                                - NoSchedule
                                - PreferNoSchedule
                                - NoExecute
                                type: string
                              key:
                                type: string
                              operator:
                                type: string
                              tolerationSeconds:
                                format: int64
                                type: integer
                              value:
                                type: string
                            type: object
                          maxItems: 128
                          nullable: true
                          type: array
                      required:
                      - name
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .nodeSelectorTerm
                        message: 'cannot change: add a subset with a new name and remove this one'
                        rule: '((has(self.nodeSelectorTerm) && has(self.nodeSelectorTerm.matchExpressions) && size(self.nodeSelectorTerm.matchExpressions)
                          > 0) ? (has(oldSelf.nodeSelectorTerm) && has(oldSelf.nodeSelectorTerm.matchExpressions)
                          && size(oldSelf.nodeSelectorTerm.matchExpressions) > 0) && self.nodeSelectorTerm.matchExpressions
                          == oldSelf.nodeSelectorTerm.matchExpressions : !(has(oldSelf.nodeSelectorTerm) && has(oldSelf.nodeSelectorTerm.matchExpressions)
                          && size(oldSelf.nodeSelectorTerm.matchExpressions) > 0)) && ((has(self.nodeSelectorTerm)
                          && has(self.nodeSelectorTerm.matchFields) && size(self.nodeSelectorTerm.matchFields) >
                          0) ? (has(oldSelf.nodeSelectorTerm) && has(oldSelf.nodeSelectorTerm.matchFields) && size(oldSelf.nodeSelectorTerm.matchFields)
                          > 0) && self.nodeSelectorTerm.matchFields == oldSelf.nodeSelectorTerm.matchFields : !(has(oldSelf.nodeSelectorTerm)
                          && has(oldSelf.nodeSelectorTerm.matchFields) && size(oldSelf.nodeSelectorTerm.matchFields)
                          > 0))'
                      - fieldPath: .tolerations
                        message: 'cannot change: set tolerations in the subset''s patch, or add a subset with a
                          new name'
                        rule: '((has(self.tolerations) && size(self.tolerations) > 0) ? (has(oldSelf.tolerations)
                          && size(oldSelf.tolerations) > 0) && self.tolerations == oldSelf.tolerations : !(has(oldSelf.tolerations)
                          && size(oldSelf.tolerations) > 0))'
                      - fieldPath: .minReplicas
                        message: 'must not exceed maxReplicas: lower it or raise maxReplicas'
                        rule: '!has(self.minReplicas) || !has(self.maxReplicas) || type(self.minReplicas) in [string]
                          || type(self.maxReplicas) in [string] || int(self.minReplicas) <= int(self.maxReplicas)'
                    maxItems: 500
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                type: object
                x-kubernetes-validations:
                - fieldPath: .subsets
                  message: 'a subset''s replicas cannot be combined with Adaptive: use minReplicas and maxReplicas'
                  rule: '!(has(self.subsets) && self.subsets.exists(s, has(s.replicas)) && self.?scheduleStrategy.?type.orValue('''')
                    == ''Adaptive'')'
                - fieldPath: .subsets
                  message: 'replicas cannot be combined with minReplicas or maxReplicas on any subset: use one or
                    the other'
                  rule: '!(has(self.subsets) && self.subsets.exists(s, has(s.replicas)) && self.subsets.exists(s,
                    has(s.minReplicas) || has(s.maxReplicas)))'
                - fieldPath: .subsets
                  message: 'every subset has maxReplicas: remove it from the one that takes the overflow'
                  rule: '!has(self.subsets) || size(self.subsets) == 0 || self.subsets.exists(s, !has(s.maxReplicas))'
              updateStrategy:
                default: {}
                description: How a new template reaches the subsets.
                properties:
                  manualUpdate:
                    description: How many pods of each subset keep the old template.
                    properties:
                      partitions:
                        additionalProperties:
                          format: int32
                          maximum: 2147483647
                          minimum: 0
                          type: integer
                        description: Subset name to the number of pods that keep the old template. Not for Deployments.
                        maxProperties: 500
                        type: object
                    type: object
                  progressDeadlineSeconds:
                    description: 'How long a subset may make no progress before the object is Stalled. Default:
                      the template''s, else 600.'
                    format: int32
                    maximum: 2147483647
                    minimum: 1
                    type: integer
                  sequential:
                    description: The order and the pace of a rollout that updates one subset at a time.
                    properties:
                      order:
                        description: The subsets to update first, in this order. The others follow in list order.
                        items:
                          maxLength: 63
                          type: string
                        maxItems: 500
                        type: array
                      pauseAfter:
                        description: Subsets after which the rollout waits for `berth rollout resume`.
                        items:
                          maxLength: 63
                          type: string
                        maxItems: 500
                        type: array
                      soakSeconds:
                        description: How long an updated subset must stay ready before the next one is updated.
                          Default 0.
                        format: int32
                        maximum: 2147483647
                        minimum: 0
                        type: integer
                    type: object
                  type:
                    default: Manual
                    description: Manual updates all subsets at once, and Sequential one at a time.
                    enum:
                    - Manual
                    - Sequential
                    - ''
                    type: string
                type: object
            required:
            - selector
            - template
            type: object
            x-kubernetes-validations:
            - fieldPath: .updateStrategy.manualUpdate.partitions
              message: 'every key must name a subset: correct or remove the others'
              rule: '!self.?updateStrategy.?manualUpdate.?partitions.hasValue() || !has(self.topology.subsets) ||
                size(self.updateStrategy.manualUpdate.partitions) == size(self.topology.subsets.filter(s, s.name
                in self.updateStrategy.manualUpdate.partitions))'
            - fieldPath: .topology.scheduleStrategy.adaptive.reserveUnschedulablePods
              message: 'works only with deploymentTemplate and cloneSetTemplate: turn it off'
              rule: self.topology.?scheduleStrategy.?type.orValue('') != 'Adaptive' || !self.topology.?scheduleStrategy.?adaptive.?reserveUnschedulablePods.orValue(false)
                || has(self.template.deploymentTemplate) || has(self.template.cloneSetTemplate)
            - fieldPath: .updateStrategy.sequential.order
              message: 'every entry must name a subset: correct or remove the others'
              rule: '!self.?updateStrategy.?sequential.?order.hasValue() || !has(self.topology.subsets) || self.updateStrategy.sequential.order.all(name,
                self.topology.subsets.exists(s, s.name == name))'
            - fieldPath: .updateStrategy.sequential.pauseAfter
              message: 'every entry must name a subset: correct or remove the others'
              rule: '!self.?updateStrategy.?sequential.?pauseAfter.hasValue() || !has(self.topology.subsets) ||
                self.updateStrategy.sequential.pauseAfter.all(name, self.topology.subsets.exists(s, s.name == name))'
            - fieldPath: .updateStrategy.sequential
              message: 'does nothing unless the type is Sequential: set the type, or remove it'
              rule: '!has(self.updateStrategy.sequential) || self.updateStrategy.?type.orValue('''') == ''Sequential'''
          status:
            default:
              conditions:
              - message: the operator has not seen this object yet
                reason: NotObserved
                status: 'False'
                type: Ready
              - message: the operator has not seen this object yet
                reason: NotObserved
                status: 'True'
                type: Reconciling
              - message: ''
                reason: NotObserved
                status: 'False'
                type: Stalled
              observedGeneration: -1
            description: What the controller last observed and decided.
            properties:
              collisionCount:
                description: Never written.
                format: int32
                type: integer
              conditions:
                items:
                  description: One aspect of the state of an object or a subset.
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  type: object
                type: array
              currentRevision:
                type: string
              labelSelector:
                type: string
              observedGeneration:
                format: int64
                type: integer
              readyReplicas:
                format: int32
                type: integer
              replicas:
                description: Pods in all subsets, less the reserved ones.
                format: int32
                type: integer
              reservedPods:
                format: int32
                type: integer
              rollout:
                description: How far a Sequential rollout has come.
                properties:
                  failedOver:
                    description: The subset failed over while it was unproven, which halts the rollout.
                    type: boolean
                  paused:
                    description: The subset is in pauseAfter, and the rollout waits for `berth rollout resume`.
                    type: boolean
                  readyAt:
                    description: Since when all of its pods have been updated and ready.
                    format: date-time
                    type: string
                  revision:
                    description: The number of the revision that is being rolled out.
                    format: int64
                    type: integer
                  startedAt:
                    description: When it was given it.
                    format: date-time
                    type: string
                  subset:
                    description: The last subset that was given it.
                    type: string
                  unproven:
                    description: 'Under Adaptive: the rollout waits for a pod of the subset to run the template.'
                    type: boolean
                type: object
              subsetReplicas:
                additionalProperties:
                  format: int32
                  type: integer
                description: Subset name to target.
                type: object
              subsetStatuses:
                items:
                  description: The target and the state of one subset.
                  properties:
                    conditions:
                      items:
                        description: One aspect of the state of an object or a subset.
                        properties:
                          lastTransitionTime:
                            format: date-time
                            type: string
                          message:
                            type: string
                          reason:
                            type: string
                          status:
                            type: string
                          type:
                            type: string
                        type: object
                      type: array
                    failback:
                      description: How the return of replicas to one subset stands. It is stored, so that a restart
                        forgets no back-off.
                      properties:
                        failures:
                          description: How many attempts in a row were withdrawn.
                          format: int32
                          type: integer
                        retryAt:
                          description: The end of the back-off.
                          format: date-time
                          type: string
                        sawRoom:
                          description: A node had room for those pods. Otherwise they were a probe, which an autoscaler
                            may answer.
                          type: boolean
                        steppedAt:
                          description: 'Set while replicas are returning: when the subset was last given new pods.'
                          format: date-time
                          type: string
                      type: object
                    name:
                      type: string
                    partition:
                      format: int32
                      type: integer
                    pendingReplicas:
                      description: Replicas that have no node yet.
                      format: int32
                      type: integer
                    readyReplicas:
                      format: int32
                      type: integer
                    replicas:
                      description: The subset's target.
                      format: int32
                      type: integer
                    reservedPods:
                      description: Stuck pods that stay, while stand-ins run in other subsets.
                      format: int32
                      type: integer
                    skipCause:
                      description: 'While the subset is skipped: NoRoom, Refused, Forbidden or NodeLost.'
                      type: string
                    skippedUntil:
                      description: When the subset is tried again at the latest.
                      format: date-time
                      type: string
                    updatedReplicas:
                      format: int32
                      type: integer
                    workload:
                      description: The name of the subset's workload.
                      type: string
                    workloadDigest:
                      description: Identifies the workload as Berth last left it, so that edits by others can be
                        reverted.
                      type: string
                  type: object
                type: array
              updateStatus:
                description: The newest revision, and each subset's partition.
                properties:
                  currentPartitions:
                    additionalProperties:
                      format: int32
                      type: integer
                    type: object
                  updatedRevision:
                    type: string
                type: object
              updatedReadyReplicas:
                format: int32
                type: integer
              updatedReplicas:
                description: Pods with the newest template and patch.
                format: int32
                type: integer
              updatedRevision:
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: false
    subresources:
      scale:
        labelSelectorPath: .status.labelSelector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .spec.replicas
      name: DESIRED
      type: integer
    - jsonPath: .status.replicas
      name: CURRENT
      type: integer
    - jsonPath: .status.updatedReplicas
      name: UPDATED
      type: integer
    - jsonPath: .status.readyReplicas
      name: READY
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Runs one workload per group of nodes, and divides a replica total among them.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The workload, the replica total, and the subsets among which it is divided.
            properties:
              paused:
                description: Stops a rollout where it is, and keeps a new template from the subsets. They still
                  scale and fail over.
                type: boolean
              replicas:
                default: 1
                description: The total over all subsets. Leave it out if each subset is pinned to a number.
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              revisionHistoryLimit:
                default: 10
                description: How many ControllerRevisions to keep.
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              selector:
                description: Must match the labels of the pod template. Immutable.
                properties:
                  matchExpressions:
                    items:
                      description: A condition on one label.
                      properties:
                        key:
                          maxLength: 317
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-validations:
                - message: 'must not be empty: add matchLabels or matchExpressions'
                  rule: size(self.?matchLabels.orValue({})) + size(self.?matchExpressions.orValue([])) > 0
                - message: 'cannot change, because a workload''s selector cannot: create another UnitedDeployment'
                  rule: '((has(self.matchLabels) && size(self.matchLabels) > 0) ? (has(oldSelf.matchLabels) && size(oldSelf.matchLabels)
                    > 0) && self.matchLabels == oldSelf.matchLabels : !(has(oldSelf.matchLabels) && size(oldSelf.matchLabels)
                    > 0)) && ((has(self.matchExpressions) && size(self.matchExpressions) > 0) ? (has(oldSelf.matchExpressions)
                    && size(oldSelf.matchExpressions) > 0) && self.matchExpressions == oldSelf.matchExpressions
                    : !(has(oldSelf.matchExpressions) && size(oldSelf.matchExpressions) > 0))'
              template:
                description: The workload that each subset runs.
                properties:
                  advancedStatefulSetTemplate:
                    description: Needs OpenKruise's Advanced StatefulSet.
                    properties:
                      metadata:
                        description: The workload's labels and annotations.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      spec:
                        description: The workload's spec. Its replicas, selector and partition are set per subset.
                        properties:
                          replicas:
                            format: int32
                            type: integer
                          template:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          updateStrategy:
                            description: The workload's own update strategy.
                            properties:
                              rollingUpdate:
                                description: The workload's own rolling update settings.
                                properties:
                                  partition:
                                    x-kubernetes-int-or-string: true
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type:
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        required:
                        - template
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-validations:
                        - fieldPath: .replicas
                          message: 'must not be set: use the UnitedDeployment''s spec.replicas'
                          rule: '!has(self.replicas)'
                    required:
                    - spec
                    type: object
                  cloneSetTemplate:
                    description: Needs OpenKruise's CloneSet.
                    properties:
                      metadata:
                        description: The workload's labels and annotations.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      spec:
                        description: The workload's spec. Its replicas, selector and partition are set per subset.
                        properties:
                          replicas:
                            format: int32
                            type: integer
                          template:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          updateStrategy:
                            description: The workload's own update strategy.
                            properties:
                              rollingUpdate:
                                description: The workload's own rolling update settings.
                                properties:
                                  partition:
                                    x-kubernetes-int-or-string: true
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type:
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        required:
                        - template
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-validations:
                        - fieldPath: .replicas
                          message: 'must not be set: use the UnitedDeployment''s spec.replicas'
                          rule: '!has(self.replicas)'
                    required:
                    - spec
                    type: object
                  deploymentTemplate:
                    description: The metadata and spec from which each subset's workload is made.
                    properties:
                      metadata:
                        description: The workload's labels and annotations.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      spec:
                        description: The workload's spec. Its replicas, selector and partition are set per subset.
                        properties:
                          replicas:
                            format: int32
                            type: integer
                          template:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          updateStrategy:
                            description: The workload's own update strategy.
                            properties:
                              rollingUpdate:
                                description: The workload's own rolling update settings.
                                properties:
                                  partition:
                                    x-kubernetes-int-or-string: true
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type:
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        required:
                        - template
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-validations:
                        - fieldPath: .replicas
                          message: 'must not be set: use the UnitedDeployment''s spec.replicas'
                          rule: '!has(self.replicas)'
                    required:
                    - spec
                    type: object
                  statefulSetTemplate:
                    description: The metadata and spec from which each subset's workload is made.
                    properties:
                      metadata:
                        description: The workload's labels and annotations.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      spec:
                        description: The workload's spec. Its replicas, selector and partition are set per subset.
                        properties:
                          replicas:
                            format: int32
                            type: integer
                          template:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          updateStrategy:
                            description: The workload's own update strategy.
                            properties:
                              rollingUpdate:
                                description: The workload's own rolling update settings.
                                properties:
                                  partition:
                                    x-kubernetes-int-or-string: true
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type:
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        required:
                        - template
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-validations:
                        - fieldPath: .replicas
                          message: 'must not be set: use the UnitedDeployment''s spec.replicas'
                          rule: '!has(self.replicas)'
                    required:
                    - spec
                    type: object
                type: object
                x-kubernetes-validations:
                - message: set exactly one of advancedStatefulSetTemplate, cloneSetTemplate, deploymentTemplate,
                    statefulSetTemplate
                  rule: '[has(self.cloneSetTemplate), has(self.advancedStatefulSetTemplate), has(self.statefulSetTemplate),
                    has(self.deploymentTemplate)].exists_one(x, x)'
                - fieldPath: .statefulSetTemplate.spec.updateStrategy.rollingUpdate.partition
                  message: 'must not be set: use spec.updateStrategy.manualUpdate.partitions'
                  rule: self.?statefulSetTemplate.?spec.?updateStrategy.?type.orValue('') != 'RollingUpdate' ||
                    !self.?statefulSetTemplate.?spec.?updateStrategy.?rollingUpdate.?partition.hasValue()
                - fieldPath: .advancedStatefulSetTemplate.spec.updateStrategy.rollingUpdate.partition
                  message: 'must not be set: use spec.updateStrategy.manualUpdate.partitions'
                  rule: self.?advancedStatefulSetTemplate.?spec.?updateStrategy.?type.orValue('') != 'RollingUpdate'
                    || !self.?advancedStatefulSetTemplate.?spec.?updateStrategy.?rollingUpdate.?partition.hasValue()
              topology:
                default: {}
                description: The subsets, and how replicas move between them.
                properties:
                  scheduleStrategy:
                    description: What becomes of replicas that cannot be scheduled.
                    properties:
                      adaptive:
                        description: When stuck replicas move to another subset, and for how long their own is then
                          skipped.
                        properties:
                          autoscalerWaitSeconds:
                            description: How much longer a failover waits if an autoscaler says that a node is coming.
                              Default 0.
                            format: int32
                            maximum: 2147483647
                            minimum: 0
                            type: integer
                          failback:
                            description: Moves replicas back to the split that a fresh start would give. Absent
                              means off.
                            properties:
                              afterSeconds:
                                description: How long a subset must have been schedulable before replicas return
                                  to it. Default 300.
                                format: int32
                                maximum: 2147483647
                                minimum: 0
                                type: integer
                              deleteEmptyDirData:
                                description: Pods with emptyDir volumes move too, and lose the data in them.
                                type: boolean
                              maxSurge:
                                description: 'How many extra pods may run meanwhile: a number, or a percentage of
                                  the replicas. Default 25%, at least 1.'
                                nullable: true
                                x-kubernetes-int-or-string: true
                                x-kubernetes-validations:
                                - message: must be a whole number from 0, or a percentage from "0%" to "100%"
                                  rule: 'type(self) in [int] ? self >= 0 && self <= 2147483647 : self in [''0%'',
                                    ''1%'', ''2%'', ''3%'', ''4%'', ''5%'', ''6%'', ''7%'', ''8%'', ''9%'', ''10%'',
                                    ''11%'', ''12%'', ''13%'', ''14%'', ''15%'', ''16%'', ''17%'', ''18%'', ''19%'',
                                    ''20%'', ''21%'', ''22%'', ''23%'', ''24%'', ''25%'', ''26%'', ''27%'', ''28%'',
                                    ''29%'', ''30%'', ''31%'', ''32%'', ''33%'', ''34%'', ''35%'', ''36%'', ''37%'',
                                    ''38%'', ''39%'', ''40%'', ''41%'', ''42%'', ''43%'', ''44%'', ''45%'', ''46%'',
                                    ''47%'', ''48%'', ''49%'', ''50%'', ''51%'', ''52%'', ''53%'', ''54%'', ''55%'',
                                    ''56%'', ''57%'', ''58%'', ''59%'', ''60%'', ''61%'', ''62%'', ''63%'', ''64%'',
                                    ''65%'', ''66%'', ''67%'', ''68%'', ''69%'', ''70%'', ''71%'', ''72%'', ''73%'',
                                    ''74%'', ''75%'', ''76%'', ''77%'', ''78%'', ''79%'', ''80%'', ''81%'', ''82%'',
                                    ''83%'', ''84%'', ''85%'', ''86%'', ''87%'', ''88%'', ''89%'', ''90%'', ''91%'',
                                    ''92%'', ''93%'', ''94%'', ''95%'', ''96%'', ''97%'', ''98%'', ''99%'', ''100%'']'
                            type: object
                          rescheduleCriticalSeconds:
                            description: How long a pod may stay unschedulable before its subset fails over. Default
                              30.
                            format: int32
                            maximum: 2147483647
                            minimum: 0
                            type: integer
                          reserveUnschedulablePods:
                            description: Keep stuck pods, and run stand-ins in other subsets until they are ready.
                            type: boolean
                          unschedulableDuration:
                            description: The longest that a subset is skipped after a failover, in seconds. Default
                              300.
                            format: int32
                            maximum: 2147483647
                            minimum: 0
                            type: integer
                          unschedulableLastSeconds:
                            description: The older name of unschedulableDuration, which wins if both are set.
                            format: int32
                            maximum: 2147483647
                            minimum: 0
                            type: integer
                        type: object
                      type:
                        description: Fixed (the default) leaves stuck pods Pending. Adaptive moves them to other
                          subsets.
                        enum:
                        - Fixed
                        - Adaptive
                        - ''
                        type: string
                    type: object
                  subsets:
                    description: Groups of nodes, in order of preference.
                    items:
                      description: A group of nodes that gets a workload of its own.
                      properties:
                        maxReplicas:
                          description: The most replicas that the subset takes; unlimited if unset.
                          nullable: true
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: must be a whole number from 0, or a percentage from "0%" to "100%"
                            rule: 'type(self) in [int] ? self >= 0 && self <= 2147483647 : self in [''0%'', ''1%'',
                              ''2%'', ''3%'', ''4%'', ''5%'', ''6%'', ''7%'', ''8%'', ''9%'', ''10%'', ''11%'',
                              ''12%'', ''13%'', ''14%'', ''15%'', ''16%'', ''17%'', ''18%'', ''19%'', ''20%'', ''21%'',
                              ''22%'', ''23%'', ''24%'', ''25%'', ''26%'', ''27%'', ''28%'', ''29%'', ''30%'', ''31%'',
                              ''32%'', ''33%'', ''34%'', ''35%'', ''36%'', ''37%'', ''38%'', ''39%'', ''40%'', ''41%'',
                              ''42%'', ''43%'', ''44%'', ''45%'', ''46%'', ''47%'', ''48%'', ''49%'', ''50%'', ''51%'',
                              ''52%'', ''53%'', ''54%'', ''55%'', ''56%'', ''57%'', ''58%'', ''59%'', ''60%'', ''61%'',
                              ''62%'', ''63%'', ''64%'', ''65%'', ''66%'', ''67%'', ''68%'', ''69%'', ''70%'', ''71%'',
                              ''72%'', ''73%'', ''74%'', ''75%'', ''76%'', ''77%'', ''78%'', ''79%'', ''80%'', ''81%'',
                              ''82%'', ''83%'', ''84%'', ''85%'', ''86%'', ''87%'', ''88%'', ''89%'', ''90%'', ''91%'',
                              ''92%'', ''93%'', ''94%'', ''95%'', ''96%'', ''97%'', ''98%'', ''99%'', ''100%'']'
                        minReplicas:
                          description: Filled before any subset gets more than its own minimum.
                          nullable: true
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: must be a whole number from 0, or a percentage from "0%" to "100%"
                            rule: 'type(self) in [int] ? self >= 0 && self <= 2147483647 : self in [''0%'', ''1%'',
                              ''2%'', ''3%'', ''4%'', ''5%'', ''6%'', ''7%'', ''8%'', ''9%'', ''10%'', ''11%'',
                              ''12%'', ''13%'', ''14%'', ''15%'', ''16%'', ''17%'', ''18%'', ''19%'', ''20%'', ''21%'',
                              ''22%'', ''23%'', ''24%'', ''25%'', ''26%'', ''27%'', ''28%'', ''29%'', ''30%'', ''31%'',
                              ''32%'', ''33%'', ''34%'', ''35%'', ''36%'', ''37%'', ''38%'', ''39%'', ''40%'', ''41%'',
                              ''42%'', ''43%'', ''44%'', ''45%'', ''46%'', ''47%'', ''48%'', ''49%'', ''50%'', ''51%'',
                              ''52%'', ''53%'', ''54%'', ''55%'', ''56%'', ''57%'', ''58%'', ''59%'', ''60%'', ''61%'',
                              ''62%'', ''63%'', ''64%'', ''65%'', ''66%'', ''67%'', ''68%'', ''69%'', ''70%'', ''71%'',
                              ''72%'', ''73%'', ''74%'', ''75%'', ''76%'', ''77%'', ''78%'', ''79%'', ''80%'', ''81%'',
                              ''82%'', ''83%'', ''84%'', ''85%'', ''86%'', ''87%'', ''88%'', ''89%'', ''90%'', ''91%'',
                              ''92%'', ''93%'', ''94%'', ''95%'', ''96%'', ''97%'', ''98%'', ''99%'', ''100%'']'
                        name:
                          description: A DNS label, unique among the subsets.
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                          type: string
                        nodeSelectorTerm:
                          description: The subset's nodes. It is added to every required node affinity term of the
                            pod. Immutable.
                          nullable: true
                          properties:
                            matchExpressions:
                              items:
                                description: A condition on one label or field of a node.
                                properties:
                                  key:
                                    maxLength: 317
                                    type: string
                                  operator:
                                    enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                    - Gt
                                    - Lt
                                    type: string
                                  values:
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              maxItems: 128
                              type: array
                            matchFields:
                              items:
                                description: A condition on one label or field of a node.
                                properties:
                                  key:
                                    maxLength: 317
                                    type: string
                                  operator:
                                    enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                    - Gt
                                    - Lt
                                    type: string
                                  values:
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              maxItems: 128
                              type: array
                          type: object
                        patch:
                          description: A strategic merge patch of the pod template (metadata, spec), applied last.
                          nullable: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        replicas:
                          description: Pins the subset to a number, or to a percentage of spec.replicas.
                          nullable: true
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: must be a whole number from 0, or a percentage from "0%" to "100%"
                            rule: 'type(self) in [int] ? self >= 0 && self <= 2147483647 : self in [''0%'', ''1%'',
                              ''2%'', ''3%'', ''4%'', ''5%'', ''6%'', ''7%'', ''8%'', ''9%'', ''10%'', ''11%'',
                              ''12%'', ''13%'', ''14%'', ''15%'', ''16%'', ''17%'', ''18%'', ''19%'', ''20%'', ''21%'',
                              ''22%'', ''23%'', ''24%'', ''25%'', ''26%'', ''27%'', ''28%'', ''29%'', ''30%'', ''31%'',
                              ''32%'', ''33%'', ''34%'', ''35%'', ''36%'', ''37%'', ''38%'', ''39%'', ''40%'', ''41%'',
                              ''42%'', ''43%'', ''44%'', ''45%'', ''46%'', ''47%'', ''48%'', ''49%'', ''50%'', ''51%'',
                              ''52%'', ''53%'', ''54%'', ''55%'', ''56%'', ''57%'', ''58%'', ''59%'', ''60%'', ''61%'',
                              ''62%'', ''63%'', ''64%'', ''65%'', ''66%'', ''67%'', ''68%'', ''69%'', ''70%'', ''71%'',
                              ''72%'', ''73%'', ''74%'', ''75%'', ''76%'', ''77%'', ''78%'', ''79%'', ''80%'', ''81%'',
                              ''82%'', ''83%'', ''84%'', ''85%'', ''86%'', ''87%'', ''88%'', ''89%'', ''90%'', ''91%'',
                              ''92%'', ''93%'', ''94%'', ''95%'', ''96%'', ''97%'', ''98%'', ''99%'', ''100%'']'
                        tolerations:
                          description: Added to the pod's tolerations. Immutable.
                          items:
                            description: Lets the subset's pods run on nodes with a matching taint.
                            properties:
                              effect:
                                enum:
                                - ''
                                - NoSchedule
                                - PreferNoSchedule
                                - NoExecute
                                type: string
                              key:
                                type: string
                              operator:
                                type: string
                              tolerationSeconds:
                                format: int64
                                type: integer
                              value:
                                type: string
                            type: object
                          maxItems: 128
                          nullable: true
                          type: array
                      required:
                      - name
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .nodeSelectorTerm
                        message: 'cannot change: add a subset with a new name and remove this one'
                        rule: '((has(self.nodeSelectorTerm) && has(self.nodeSelectorTerm.matchExpressions) && size(self.nodeSelectorTerm.matchExpressions)
                          > 0) ? (has(oldSelf.nodeSelectorTerm) && has(oldSelf.nodeSelectorTerm.matchExpressions)
                          && size(oldSelf.nodeSelectorTerm.matchExpressions) > 0) && self.nodeSelectorTerm.matchExpressions
                          == oldSelf.nodeSelectorTerm.matchExpressions : !(has(oldSelf.nodeSelectorTerm) && has(oldSelf.nodeSelectorTerm.matchExpressions)
                          && size(oldSelf.nodeSelectorTerm.matchExpressions) > 0)) && ((has(self.nodeSelectorTerm)
                          && has(self.nodeSelectorTerm.matchFields) && size(self.nodeSelectorTerm.matchFields) >
                          0) ? (has(oldSelf.nodeSelectorTerm) && has(oldSelf.nodeSelectorTerm.matchFields) && size(oldSelf.nodeSelectorTerm.matchFields)
                          > 0) && self.nodeSelectorTerm.matchFields == oldSelf.nodeSelectorTerm.matchFields : !(has(oldSelf.nodeSelectorTerm)
                          && has(oldSelf.nodeSelectorTerm.matchFields) && size(oldSelf.nodeSelectorTerm.matchFields)
                          > 0))'
                      - fieldPath: .tolerations
                        message: 'cannot change: set tolerations in the subset''s patch, or add a subset with a
                          new name'
                        rule: '((has(self.tolerations) && size(self.tolerations) > 0) ? (has(oldSelf.tolerations)
                          && size(oldSelf.tolerations) > 0) && self.tolerations == oldSelf.tolerations : !(has(oldSelf.tolerations)
                          && size(oldSelf.tolerations) > 0))'
                      - fieldPath: .minReplicas
                        message: 'must not exceed maxReplicas: lower it or raise maxReplicas'
                        rule: '!has(self.minReplicas) || !has(self.maxReplicas) || type(self.minReplicas) in [string]
                          || type(self.maxReplicas) in [string] || int(self.minReplicas) <= int(self.maxReplicas)'
                    maxItems: 500
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                type: object
                x-kubernetes-validations:
                - fieldPath: .subsets
                  message: 'a subset''s replicas cannot be combined with Adaptive: use minReplicas and maxReplicas'
                  rule: '!(has(self.subsets) && self.subsets.exists(s, has(s.replicas)) && self.?scheduleStrategy.?type.orValue('''')
                    == ''Adaptive'')'
                - fieldPath: .subsets
                  message: 'replicas cannot be combined with minReplicas or maxReplicas on any subset: use one or
                    the other'
                  rule: '!(has(self.subsets) && self.subsets.exists(s, has(s.replicas)) && self.subsets.exists(s,
                    has(s.minReplicas) || has(s.maxReplicas)))'
                - fieldPath: .subsets
                  message: 'every subset has maxReplicas: remove it from the one that takes the overflow'
                  rule: '!has(self.subsets) || size(self.subsets) == 0 || self.subsets.exists(s, !has(s.maxReplicas))'
              updateStrategy:
                default: {}
                description: How a new template reaches the subsets.
                properties:
                  manualUpdate:
                    description: How many pods of each subset keep the old template.
                    properties:
                      partitions:
                        additionalProperties:
                          format: int32
                          maximum: 2147483647
                          minimum: 0
                          type: integer
                        description: Subset name to the number of pods that keep the old template. Not for Deployments.
                        maxProperties: 500
                        type: object
                    type: object
                  progressDeadlineSeconds:
                    description: 'How long a subset may make no progress before the object is Stalled. Default:
                      the template''s, else 600.'
                    format: int32
                    maximum: 2147483647
                    minimum: 1
                    type: integer
                  sequential:
                    description: The order and the pace of a rollout that updates one subset at a time.
                    properties:
                      order:
                        description: The subsets to update first, in this order. The others follow in list order.
                        items:
                          maxLength: 63
                          type: string
                        maxItems: 500
                        type: array
                      pauseAfter:
                        description: Subsets after which the rollout waits for `berth rollout resume`.
                        items:
                          maxLength: 63
                          type: string
                        maxItems: 500
                        type: array
                      soakSeconds:
                        description: How long an updated subset must stay ready before the next one is updated.
                          Default 0.
                        format: int32
                        maximum: 2147483647
                        minimum: 0
                        type: integer
                    type: object
                  type:
                    default: Manual
                    description: Manual updates all subsets at once, and Sequential one at a time.
                    enum:
                    - Manual
                    - Sequential
                    - ''
                    type: string
                type: object
            required:
            - selector
            - template
            type: object
            x-kubernetes-validations:
            - fieldPath: .updateStrategy.manualUpdate.partitions
              message: 'every key must name a subset: correct or remove the others'
              rule: '!self.?updateStrategy.?manualUpdate.?partitions.hasValue() || !has(self.topology.subsets) ||
                size(self.updateStrategy.manualUpdate.partitions) == size(self.topology.subsets.filter(s, s.name
                in self.updateStrategy.manualUpdate.partitions))'
            - fieldPath: .topology.scheduleStrategy.adaptive.reserveUnschedulablePods
              message: 'works only with deploymentTemplate and cloneSetTemplate: turn it off'
              rule: self.topology.?scheduleStrategy.?type.orValue('') != 'Adaptive' || !self.topology.?scheduleStrategy.?adaptive.?reserveUnschedulablePods.orValue(false)
                || has(self.template.deploymentTemplate) || has(self.template.cloneSetTemplate)
            - fieldPath: .updateStrategy.sequential.order
              message: 'every entry must name a subset: correct or remove the others'
              rule: '!self.?updateStrategy.?sequential.?order.hasValue() || !has(self.topology.subsets) || self.updateStrategy.sequential.order.all(name,
                self.topology.subsets.exists(s, s.name == name))'
            - fieldPath: .updateStrategy.sequential.pauseAfter
              message: 'every entry must name a subset: correct or remove the others'
              rule: '!self.?updateStrategy.?sequential.?pauseAfter.hasValue() || !has(self.topology.subsets) ||
                self.updateStrategy.sequential.pauseAfter.all(name, self.topology.subsets.exists(s, s.name == name))'
            - fieldPath: .updateStrategy.sequential
              message: 'does nothing unless the type is Sequential: set the type, or remove it'
              rule: '!has(self.updateStrategy.sequential) || self.updateStrategy.?type.orValue('''') == ''Sequential'''
          status:
            default:
              conditions:
              - message: the operator has not seen this object yet
                reason: NotObserved
                status: 'False'
                type: Ready
              - message: the operator has not seen this object yet
                reason: NotObserved
                status: 'True'
                type: Reconciling
              - message: ''
                reason: NotObserved
                status: 'False'
                type: Stalled
              observedGeneration: -1
            description: What the controller last observed and decided.
            properties:
              collisionCount:
                description: Never written.
                format: int32
                type: integer
              conditions:
                items:
                  description: One aspect of the state of an object or a subset.
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  type: object
                type: array
              currentRevision:
                type: string
              labelSelector:
                type: string
              observedGeneration:
                format: int64
                type: integer
              readyReplicas:
                format: int32
                type: integer
              replicas:
                description: Pods in all subsets, less the reserved ones.
                format: int32
                type: integer
              reservedPods:
                format: int32
                type: integer
              rollout:
                description: How far a Sequential rollout has come.
                properties:
                  failedOver:
                    description: The subset failed over while it was unproven, which halts the rollout.
                    type: boolean
                  paused:
                    description: The subset is in pauseAfter, and the rollout waits for `berth rollout resume`.
                    type: boolean
                  readyAt:
                    description: Since when all of its pods have been updated and ready.
                    format: date-time
                    type: string
                  revision:
                    description: The number of the revision that is being rolled out.
                    format: int64
                    type: integer
                  startedAt:
                    description: When it was given it.
                    format: date-time
                    type: string
                  subset:
                    description: The last subset that was given it.
                    type: string
                  unproven:
                    description: 'Under Adaptive: the rollout waits for a pod of the subset to run the template.'
                    type: boolean
                type: object
              subsetReplicas:
                additionalProperties:
                  format: int32
                  type: integer
                description: Subset name to target.
                type: object
              subsetStatuses:
                items:
                  description: The target and the state of one subset.
                  properties:
                    conditions:
                      items:
                        description: One aspect of the state of an object or a subset.
                        properties:
                          lastTransitionTime:
                            format: date-time
                            type: string
                          message:
                            type: string
                          reason:
                            type: string
                          status:
                            type: string
                          type:
                            type: string
                        type: object
                      type: array
                    failback:
                      description: How the return of replicas to one subset stands. It is stored, so that a restart
                        forgets no back-off.
                      properties:
                        failures:
                          description: How many attempts in a row were withdrawn.
                          format: int32
                          type: integer
                        retryAt:
                          description: The end of the back-off.
                          format: date-time
                          type: string
                        sawRoom:
                          description: A node had room for those pods. Otherwise they were a probe, which an autoscaler
                            may answer.
                          type: boolean
                        steppedAt:
                          description: 'Set while replicas are returning: when the subset was last given new pods.'
                          format: date-time
                          type: string
                      type: object
                    name:
                      type: string
                    partition:
                      format: int32
                      type: integer
                    pendingReplicas:
                      description: Replicas that have no node yet.
                      format: int32
                      type: integer
                    readyReplicas:
                      format: int32
                      type: integer
                    replicas:
                      description: The subset's target.
                      format: int32
                      type: integer
                    reservedPods:
                      description: Stuck pods that stay, while stand-ins run in other subsets.
                      format: int32
                      type: integer
                    skipCause:
                      description: 'While the subset is skipped: NoRoom, Refused, Forbidden or NodeLost.'
                      type: string
                    skippedUntil:
                      description: When the subset is tried again at the latest.
                      format: date-time
                      type: string
                    updatedReplicas:
                      format: int32
                      type: integer
                    workload:
                      description: The name of the subset's workload.
                      type: string
                    workloadDigest:
                      description: Identifies the workload as Berth last left it, so that edits by others can be
                        reverted.
                      type: string
                  type: object
                type: array
              updateStatus:
                description: The newest revision, and each subset's partition.
                properties:
                  currentPartitions:
                    additionalProperties:
                      format: int32
                      type: integer
                    type: object
                  updatedRevision:
                    type: string
                type: object
              updatedReadyReplicas:
                format: int32
                type: integer
              updatedReplicas:
                description: Pods with the newest template and patch.
                format: int32
                type: integer
              updatedRevision:
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.labelSelector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
