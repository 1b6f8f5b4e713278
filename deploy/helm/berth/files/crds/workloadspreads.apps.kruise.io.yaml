# Generated from Berth's models by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/part-of: berth
  name: workloadspreads.apps.kruise.io
spec:
  group: apps.kruise.io
  names:
    kind: WorkloadSpread
    listKind: WorkloadSpreadList
    plural: workloadspreads
    shortNames:
    - ws
    singular: workloadspread
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.targetRef.name
      name: WorkloadName
      type: string
    - jsonPath: .spec.targetRef.kind
      name: WorkloadKind
      type: string
    - jsonPath: .spec.scheduleStrategy.type
      name: Strategy
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Spreads the pods of an existing workload over groups of nodes.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The workload, and the subsets over which its pods are spread.
            properties:
              scheduleStrategy:
                description: What becomes of pods that cannot be scheduled.
                properties:
                  adaptive:
                    description: When stuck pods go to another subset, and whether they come back.
                    properties:
                      autoscalerWaitSeconds:
                        description: How much longer a failover waits if an autoscaler says that a node is coming.
                          Default 0.
                        format: int32
                        maximum: 2147483647
                        minimum: 0
                        type: integer
                      disableSimulationSchedule:
                        description: Accepted, and has no effect.
                        type: boolean
                      failback:
                        description: Moves replicas back to the split that a fresh start would give. Absent means
                          off.
                        properties:
                          afterSeconds:
                            description: How long a subset must have been schedulable before replicas return to
                              it. Default 300.
                            format: int32
                            maximum: 2147483647
                            minimum: 0
                            type: integer
                          deleteEmptyDirData:
                            description: Pods with emptyDir volumes move too, and lose the data in them.
                            type: boolean
                          maxSurge:
                            description: 'How many extra pods may run meanwhile: a number, or a percentage of the
                              replicas. Default 25%, at least 1.'
                            nullable: true
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: must be a whole number from 0, or a percentage from "0%" to "100%"
                              rule: 'type(self) in [int] ? self >= 0 && self <= 2147483647 : self in [''0%'', ''1%'',
                                ''2%'', ''3%'', ''4%'', ''5%'', ''6%'', ''7%'', ''8%'', ''9%'', ''10%'', ''11%'',
                                ''12%'', ''13%'', ''14%'', ''15%'', ''16%'', ''17%'', ''18%'', ''19%'', ''20%'',
                                ''21%'', ''22%'', ''23%'', ''24%'', ''25%'', ''26%'', ''27%'', ''28%'', ''29%'',
                                ''30%'', ''31%'', ''32%'', ''33%'', ''34%'', ''35%'', ''36%'', ''37%'', ''38%'',
                                ''39%'', ''40%'', ''41%'', ''42%'', ''43%'', ''44%'', ''45%'', ''46%'', ''47%'',
                                ''48%'', ''49%'', ''50%'', ''51%'', ''52%'', ''53%'', ''54%'', ''55%'', ''56%'',
                                ''57%'', ''58%'', ''59%'', ''60%'', ''61%'', ''62%'', ''63%'', ''64%'', ''65%'',
                                ''66%'', ''67%'', ''68%'', ''69%'', ''70%'', ''71%'', ''72%'', ''73%'', ''74%'',
                                ''75%'', ''76%'', ''77%'', ''78%'', ''79%'', ''80%'', ''81%'', ''82%'', ''83%'',
                                ''84%'', ''85%'', ''86%'', ''87%'', ''88%'', ''89%'', ''90%'', ''91%'', ''92%'',
                                ''93%'', ''94%'', ''95%'', ''96%'', ''97%'', ''98%'', ''99%'', ''100%'']'
                        type: object
                      rescheduleCriticalSeconds:
                        description: 'How long a pod may stay unschedulable before its subset fails over. Absent
                          or 0: only on a notice or a drain.'
                        format: int32
                        maximum: 2147483647
                        minimum: 0
                        type: integer
                      unschedulableDuration:
                        description: The longest that a subset is skipped after a failover, in seconds. Default
                          300.
                        format: int32
                        maximum: 2147483647
                        minimum: 0
                        type: integer
                    type: object
                  type:
                    description: Fixed (the default) leaves stuck pods Pending. Adaptive replaces them in other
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
                  description: A group of nodes that gets a share of the pods.
                  properties:
                    maxReplicas:
                      description: The most pods of one revision that the subset takes; unlimited if unset. A percentage
                        is rounded up.
                      nullable: true
                      x-kubernetes-int-or-string: true
                      x-kubernetes-validations:
                      - message: must be a whole number from 0, or a percentage from "0%" to "100%"
                        rule: 'type(self) in [int] ? self >= 0 && self <= 2147483647 : self in [''0%'', ''1%'',
                          ''2%'', ''3%'', ''4%'', ''5%'', ''6%'', ''7%'', ''8%'', ''9%'', ''10%'', ''11%'', ''12%'',
                          ''13%'', ''14%'', ''15%'', ''16%'', ''17%'', ''18%'', ''19%'', ''20%'', ''21%'', ''22%'',
                          ''23%'', ''24%'', ''25%'', ''26%'', ''27%'', ''28%'', ''29%'', ''30%'', ''31%'', ''32%'',
                          ''33%'', ''34%'', ''35%'', ''36%'', ''37%'', ''38%'', ''39%'', ''40%'', ''41%'', ''42%'',
                          ''43%'', ''44%'', ''45%'', ''46%'', ''47%'', ''48%'', ''49%'', ''50%'', ''51%'', ''52%'',
                          ''53%'', ''54%'', ''55%'', ''56%'', ''57%'', ''58%'', ''59%'', ''60%'', ''61%'', ''62%'',
                          ''63%'', ''64%'', ''65%'', ''66%'', ''67%'', ''68%'', ''69%'', ''70%'', ''71%'', ''72%'',
                          ''73%'', ''74%'', ''75%'', ''76%'', ''77%'', ''78%'', ''79%'', ''80%'', ''81%'', ''82%'',
                          ''83%'', ''84%'', ''85%'', ''86%'', ''87%'', ''88%'', ''89%'', ''90%'', ''91%'', ''92%'',
                          ''93%'', ''94%'', ''95%'', ''96%'', ''97%'', ''98%'', ''99%'', ''100%'']'
                    minReplicas:
                      description: Filled before any subset gets more than its own minimum. A percentage is rounded
                        up.
                      nullable: true
                      x-kubernetes-int-or-string: true
                      x-kubernetes-validations:
                      - message: must be a whole number from 0, or a percentage from "0%" to "100%"
                        rule: 'type(self) in [int] ? self >= 0 && self <= 2147483647 : self in [''0%'', ''1%'',
                          ''2%'', ''3%'', ''4%'', ''5%'', ''6%'', ''7%'', ''8%'', ''9%'', ''10%'', ''11%'', ''12%'',
                          ''13%'', ''14%'', ''15%'', ''16%'', ''17%'', ''18%'', ''19%'', ''20%'', ''21%'', ''22%'',
                          ''23%'', ''24%'', ''25%'', ''26%'', ''27%'', ''28%'', ''29%'', ''30%'', ''31%'', ''32%'',
                          ''33%'', ''34%'', ''35%'', ''36%'', ''37%'', ''38%'', ''39%'', ''40%'', ''41%'', ''42%'',
                          ''43%'', ''44%'', ''45%'', ''46%'', ''47%'', ''48%'', ''49%'', ''50%'', ''51%'', ''52%'',
                          ''53%'', ''54%'', ''55%'', ''56%'', ''57%'', ''58%'', ''59%'', ''60%'', ''61%'', ''62%'',
                          ''63%'', ''64%'', ''65%'', ''66%'', ''67%'', ''68%'', ''69%'', ''70%'', ''71%'', ''72%'',
                          ''73%'', ''74%'', ''75%'', ''76%'', ''77%'', ''78%'', ''79%'', ''80%'', ''81%'', ''82%'',
                          ''83%'', ''84%'', ''85%'', ''86%'', ''87%'', ''88%'', ''89%'', ''90%'', ''91%'', ''92%'',
                          ''93%'', ''94%'', ''95%'', ''96%'', ''97%'', ''98%'', ''99%'', ''100%'']'
                    name:
                      description: Unique among the subsets.
                      maxLength: 253
                      minLength: 1
                      type: string
                    patch:
                      description: A patch of the pod. A gate can change its labels, annotations, images, nodeSelector
                        and tolerations.
                      nullable: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    preferredNodeSelector:
                      description: What v1beta1 calls preferredNodeSelectorTerms.
                      items:
                        description: Nodes that the scheduler should favour.
                        properties:
                          preference:
                            description: Selects the nodes that meet all of its conditions.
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
                          weight:
                            format: int32
                            maximum: 100
                            minimum: 1
                            type: integer
                        required:
                        - weight
                        - preference
                        type: object
                      maxItems: 128
                      nullable: true
                      type: array
                    preferredNodeSelectorTerms:
                      description: Added to the pod's preferred node affinity.
                      items:
                        description: Nodes that the scheduler should favour.
                        properties:
                          preference:
                            description: Selects the nodes that meet all of its conditions.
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
                          weight:
                            format: int32
                            maximum: 100
                            minimum: 1
                            type: integer
                        required:
                        - weight
                        - preference
                        type: object
                      maxItems: 128
                      nullable: true
                      type: array
                    requiredNodeSelector:
                      description: What v1beta1 calls requiredNodeSelectorTerm.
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
                    requiredNodeSelectorTerm:
                      description: The subset's nodes. It is added to every required node affinity term of the pod.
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
                    tolerations:
                      description: Added to the pod's tolerations.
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
                  - fieldPath: .requiredNodeSelector
                    message: 'is another name for requiredNodeSelectorTerm: set only one'
                    rule: '!has(self.requiredNodeSelectorTerm) || !has(self.requiredNodeSelector)'
                  - fieldPath: .minReplicas
                    message: 'must not exceed maxReplicas: lower it or raise maxReplicas'
                    rule: '!has(self.minReplicas) || !has(self.maxReplicas) || type(self.minReplicas) in [string]
                      || type(self.maxReplicas) in [string] || int(self.minReplicas) <= int(self.maxReplicas)'
                maxItems: 64
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              targetFilter:
                description: Limits the spread to a part of the target's pods.
                properties:
                  replicasPathList:
                    description: Dotted paths of numbers in the target, such as spec.replicas. Percentages are taken
                      of their sum.
                    items:
                      type: string
                    maxItems: 64
                    type: array
                  selector:
                    description: Selects pods by their labels.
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
                type: object
              targetRef:
                description: The workload whose pods are spread, in the same namespace.
                properties:
                  apiVersion:
                    maxLength: 317
                    minLength: 1
                    type: string
                  kind:
                    description: Deployment, ReplicaSet, StatefulSet or Job.
                    maxLength: 63
                    minLength: 1
                    type: string
                  name:
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - apiVersion
                - kind
                - name
                type: object
            required:
            - targetRef
            - subsets
            type: object
            x-kubernetes-validations:
            - fieldPath: .scheduleStrategy.adaptive
              message: 'has no effect under Fixed: set type to Adaptive'
              rule: '!self.?scheduleStrategy.?adaptive.hasValue() || self.scheduleStrategy.?type.orValue('''') ==
                ''Adaptive'''
            - fieldPath: .subsets
              message: 'under adaptive the last subset takes the overflow: remove its maxReplicas'
              rule: '!self.?scheduleStrategy.?adaptive.hasValue() || size(self.subsets) < 2 || !has(self.subsets[size(self.subsets)
                - 1].maxReplicas)'
            - fieldPath: .subsets
              message: 'maxReplicas mixes numbers and percentages: use one or the other'
              rule: '!self.subsets.exists(s, (has(s.maxReplicas) && type(s.maxReplicas) in [string])) || self.subsets.all(s,
                !has(s.maxReplicas) || (has(s.maxReplicas) && type(s.maxReplicas) in [string]))'
            - fieldPath: .subsets
              message: the percentages of maxReplicas must total at most 100, and just 100 if the last subset has
                one
              rule: '[self.subsets.map(s, (has(s.maxReplicas) && type(s.maxReplicas) in [string]) ? {''0%'': 0,
                ''1%'': 1, ''2%'': 2, ''3%'': 3, ''4%'': 4, ''5%'': 5, ''6%'': 6, ''7%'': 7, ''8%'': 8, ''9%'':
                9, ''10%'': 10, ''11%'': 11, ''12%'': 12, ''13%'': 13, ''14%'': 14, ''15%'': 15, ''16%'': 16, ''17%'':
                17, ''18%'': 18, ''19%'': 19, ''20%'': 20, ''21%'': 21, ''22%'': 22, ''23%'': 23, ''24%'': 24, ''25%'':
                25, ''26%'': 26, ''27%'': 27, ''28%'': 28, ''29%'': 29, ''30%'': 30, ''31%'': 31, ''32%'': 32, ''33%'':
                33, ''34%'': 34, ''35%'': 35, ''36%'': 36, ''37%'': 37, ''38%'': 38, ''39%'': 39, ''40%'': 40, ''41%'':
                41, ''42%'': 42, ''43%'': 43, ''44%'': 44, ''45%'': 45, ''46%'': 46, ''47%'': 47, ''48%'': 48, ''49%'':
                49, ''50%'': 50, ''51%'': 51, ''52%'': 52, ''53%'': 53, ''54%'': 54, ''55%'': 55, ''56%'': 56, ''57%'':
                57, ''58%'': 58, ''59%'': 59, ''60%'': 60, ''61%'': 61, ''62%'': 62, ''63%'': 63, ''64%'': 64, ''65%'':
                65, ''66%'': 66, ''67%'': 67, ''68%'': 68, ''69%'': 69, ''70%'': 70, ''71%'': 71, ''72%'': 72, ''73%'':
                73, ''74%'': 74, ''75%'': 75, ''76%'': 76, ''77%'': 77, ''78%'': 78, ''79%'': 79, ''80%'': 80, ''81%'':
                81, ''82%'': 82, ''83%'': 83, ''84%'': 84, ''85%'': 85, ''86%'': 86, ''87%'': 87, ''88%'': 88, ''89%'':
                89, ''90%'': 90, ''91%'': 91, ''92%'': 92, ''93%'': 93, ''94%'': 94, ''95%'': 95, ''96%'': 96, ''97%'':
                97, ''98%'': 98, ''99%'': 99, ''100%'': 100}[?s.maxReplicas].orValue(0) : 0).sum()].all(total, total
                == 100 || total < 100 && !(has(self.subsets[size(self.subsets) - 1].maxReplicas) && type(self.subsets[size(self.subsets)
                - 1].maxReplicas) in [string]))'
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
              observedGeneration:
                format: int64
                type: integer
              readyReplicas:
                format: int32
                type: integer
              replicas:
                description: What the target asks for.
                format: int32
                type: integer
              subsetStatuses:
                items:
                  description: The pods and the state of one subset.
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
                    creatingPods:
                      additionalProperties:
                        format: date-time
                        type: string
                      description: Never written.
                      type: object
                    deletingPods:
                      additionalProperties:
                        format: date-time
                        type: string
                      description: Never written.
                      type: object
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
                    missingReplicas:
                      description: How many more its maximum allows; -1 if it has none.
                      format: int32
                      type: integer
                    name:
                      type: string
                    pendingReplicas:
                      description: Pods that have no node yet.
                      format: int32
                      type: integer
                    readyReplicas:
                      format: int32
                      type: integer
                    replicas:
                      description: The subset's pods.
                      format: int32
                      type: integer
                    skipCause:
                      description: 'While the subset is skipped: NoRoom, Refused, Forbidden or NodeLost.'
                      type: string
                    skippedUntil:
                      description: When the subset is tried again at the latest.
                      format: date-time
                      type: string
                    targetReplicas:
                      description: Its share of the pods that exist, were no subset skipped.
                      format: int32
                      type: integer
                  required:
                  - name
                  - replicas
                  - missingReplicas
                  type: object
                type: array
              versionedSubsetStatuses:
                additionalProperties:
                  items:
                    description: The pods and the state of one subset.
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
                      creatingPods:
                        additionalProperties:
                          format: date-time
                          type: string
                        description: Never written.
                        type: object
                      deletingPods:
                        additionalProperties:
                          format: date-time
                          type: string
                        description: Never written.
                        type: object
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
                      missingReplicas:
                        description: How many more its maximum allows; -1 if it has none.
                        format: int32
                        type: integer
                      name:
                        type: string
                      pendingReplicas:
                        description: Pods that have no node yet.
                        format: int32
                        type: integer
                      readyReplicas:
                        format: int32
                        type: integer
                      replicas:
                        description: The subset's pods.
                        format: int32
                        type: integer
                      skipCause:
                        description: 'While the subset is skipped: NoRoom, Refused, Forbidden or NodeLost.'
                        type: string
                      skippedUntil:
                        description: When the subset is tried again at the latest.
                        format: date-time
                        type: string
                      targetReplicas:
                        description: Its share of the pods that exist, were no subset skipped.
                        format: int32
                        type: integer
                    required:
                    - name
                    - replicas
                    - missingReplicas
                    type: object
                  type: array
                description: The pods of each subset, by pod-template-hash.
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: false
    subresources:
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .spec.targetRef.name
      name: WorkloadName
      type: string
    - jsonPath: .spec.targetRef.kind
      name: WorkloadKind
      type: string
    - jsonPath: .spec.scheduleStrategy.type
      name: Strategy
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Spreads the pods of an existing workload over groups of nodes.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The workload, and the subsets over which its pods are spread.
            properties:
              scheduleStrategy:
                description: What becomes of pods that cannot be scheduled.
                properties:
                  adaptive:
                    description: When stuck pods go to another subset, and whether they come back.
                    properties:
                      autoscalerWaitSeconds:
                        description: How much longer a failover waits if an autoscaler says that a node is coming.
                          Default 0.
                        format: int32
                        maximum: 2147483647
                        minimum: 0
                        type: integer
                      disableSimulationSchedule:
                        description: Accepted, and has no effect.
                        type: boolean
                      failback:
                        description: Moves replicas back to the split that a fresh start would give. Absent means
                          off.
                        properties:
                          afterSeconds:
                            description: How long a subset must have been schedulable before replicas return to
                              it. Default 300.
                            format: int32
                            maximum: 2147483647
                            minimum: 0
                            type: integer
                          deleteEmptyDirData:
                            description: Pods with emptyDir volumes move too, and lose the data in them.
                            type: boolean
                          maxSurge:
                            description: 'How many extra pods may run meanwhile: a number, or a percentage of the
                              replicas. Default 25%, at least 1.'
                            nullable: true
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: must be a whole number from 0, or a percentage from "0%" to "100%"
                              rule: 'type(self) in [int] ? self >= 0 && self <= 2147483647 : self in [''0%'', ''1%'',
                                ''2%'', ''3%'', ''4%'', ''5%'', ''6%'', ''7%'', ''8%'', ''9%'', ''10%'', ''11%'',
                                ''12%'', ''13%'', ''14%'', ''15%'', ''16%'', ''17%'', ''18%'', ''19%'', ''20%'',
                                ''21%'', ''22%'', ''23%'', ''24%'', ''25%'', ''26%'', ''27%'', ''28%'', ''29%'',
                                ''30%'', ''31%'', ''32%'', ''33%'', ''34%'', ''35%'', ''36%'', ''37%'', ''38%'',
                                ''39%'', ''40%'', ''41%'', ''42%'', ''43%'', ''44%'', ''45%'', ''46%'', ''47%'',
                                ''48%'', ''49%'', ''50%'', ''51%'', ''52%'', ''53%'', ''54%'', ''55%'', ''56%'',
                                ''57%'', ''58%'', ''59%'', ''60%'', ''61%'', ''62%'', ''63%'', ''64%'', ''65%'',
                                ''66%'', ''67%'', ''68%'', ''69%'', ''70%'', ''71%'', ''72%'', ''73%'', ''74%'',
                                ''75%'', ''76%'', ''77%'', ''78%'', ''79%'', ''80%'', ''81%'', ''82%'', ''83%'',
                                ''84%'', ''85%'', ''86%'', ''87%'', ''88%'', ''89%'', ''90%'', ''91%'', ''92%'',
                                ''93%'', ''94%'', ''95%'', ''96%'', ''97%'', ''98%'', ''99%'', ''100%'']'
                        type: object
                      rescheduleCriticalSeconds:
                        description: 'How long a pod may stay unschedulable before its subset fails over. Absent
                          or 0: only on a notice or a drain.'
                        format: int32
                        maximum: 2147483647
                        minimum: 0
                        type: integer
                      unschedulableDuration:
                        description: The longest that a subset is skipped after a failover, in seconds. Default
                          300.
                        format: int32
                        maximum: 2147483647
                        minimum: 0
                        type: integer
                    type: object
                  type:
                    description: Fixed (the default) leaves stuck pods Pending. Adaptive replaces them in other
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
                  description: A group of nodes that gets a share of the pods.
                  properties:
                    maxReplicas:
                      description: The most pods of one revision that the subset takes; unlimited if unset. A percentage
                        is rounded up.
                      nullable: true
                      x-kubernetes-int-or-string: true
                      x-kubernetes-validations:
                      - message: must be a whole number from 0, or a percentage from "0%" to "100%"
                        rule: 'type(self) in [int] ? self >= 0 && self <= 2147483647 : self in [''0%'', ''1%'',
                          ''2%'', ''3%'', ''4%'', ''5%'', ''6%'', ''7%'', ''8%'', ''9%'', ''10%'', ''11%'', ''12%'',
                          ''13%'', ''14%'', ''15%'', ''16%'', ''17%'', ''18%'', ''19%'', ''20%'', ''21%'', ''22%'',
                          ''23%'', ''24%'', ''25%'', ''26%'', ''27%'', ''28%'', ''29%'', ''30%'', ''31%'', ''32%'',
                          ''33%'', ''34%'', ''35%'', ''36%'', ''37%'', ''38%'', ''39%'', ''40%'', ''41%'', ''42%'',
                          ''43%'', ''44%'', ''45%'', ''46%'', ''47%'', ''48%'', ''49%'', ''50%'', ''51%'', ''52%'',
                          ''53%'', ''54%'', ''55%'', ''56%'', ''57%'', ''58%'', ''59%'', ''60%'', ''61%'', ''62%'',
                          ''63%'', ''64%'', ''65%'', ''66%'', ''67%'', ''68%'', ''69%'', ''70%'', ''71%'', ''72%'',
                          ''73%'', ''74%'', ''75%'', ''76%'', ''77%'', ''78%'', ''79%'', ''80%'', ''81%'', ''82%'',
                          ''83%'', ''84%'', ''85%'', ''86%'', ''87%'', ''88%'', ''89%'', ''90%'', ''91%'', ''92%'',
                          ''93%'', ''94%'', ''95%'', ''96%'', ''97%'', ''98%'', ''99%'', ''100%'']'
                    minReplicas:
                      description: Filled before any subset gets more than its own minimum. A percentage is rounded
                        up.
                      nullable: true
                      x-kubernetes-int-or-string: true
                      x-kubernetes-validations:
                      - message: must be a whole number from 0, or a percentage from "0%" to "100%"
                        rule: 'type(self) in [int] ? self >= 0 && self <= 2147483647 : self in [''0%'', ''1%'',
                          ''2%'', ''3%'', ''4%'', ''5%'', ''6%'', ''7%'', ''8%'', ''9%'', ''10%'', ''11%'', ''12%'',
                          ''13%'', ''14%'', ''15%'', ''16%'', ''17%'', ''18%'', ''19%'', ''20%'', ''21%'', ''22%'',
                          ''23%'', ''24%'', ''25%'', ''26%'', ''27%'', ''28%'', ''29%'', ''30%'', ''31%'', ''32%'',
                          ''33%'', ''34%'', ''35%'', ''36%'', ''37%'', ''38%'', ''39%'', ''40%'', ''41%'', ''42%'',
                          ''43%'', ''44%'', ''45%'', ''46%'', ''47%'', ''48%'', ''49%'', ''50%'', ''51%'', ''52%'',
                          ''53%'', ''54%'', ''55%'', ''56%'', ''57%'', ''58%'', ''59%'', ''60%'', ''61%'', ''62%'',
                          ''63%'', ''64%'', ''65%'', ''66%'', ''67%'', ''68%'', ''69%'', ''70%'', ''71%'', ''72%'',
                          ''73%'', ''74%'', ''75%'', ''76%'', ''77%'', ''78%'', ''79%'', ''80%'', ''81%'', ''82%'',
                          ''83%'', ''84%'', ''85%'', ''86%'', ''87%'', ''88%'', ''89%'', ''90%'', ''91%'', ''92%'',
                          ''93%'', ''94%'', ''95%'', ''96%'', ''97%'', ''98%'', ''99%'', ''100%'']'
                    name:
                      description: Unique among the subsets.
                      maxLength: 253
                      minLength: 1
                      type: string
                    patch:
                      description: A patch of the pod. A gate can change its labels, annotations, images, nodeSelector
                        and tolerations.
                      nullable: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    preferredNodeSelector:
                      description: What v1beta1 calls preferredNodeSelectorTerms.
                      items:
                        description: Nodes that the scheduler should favour.
                        properties:
                          preference:
                            description: Selects the nodes that meet all of its conditions.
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
                          weight:
                            format: int32
                            maximum: 100
                            minimum: 1
                            type: integer
                        required:
                        - weight
                        - preference
                        type: object
                      maxItems: 128
                      nullable: true
                      type: array
                    preferredNodeSelectorTerms:
                      description: Added to the pod's preferred node affinity.
                      items:
                        description: Nodes that the scheduler should favour.
                        properties:
                          preference:
                            description: Selects the nodes that meet all of its conditions.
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
                          weight:
                            format: int32
                            maximum: 100
                            minimum: 1
                            type: integer
                        required:
                        - weight
                        - preference
                        type: object
                      maxItems: 128
                      nullable: true
                      type: array
                    requiredNodeSelector:
                      description: What v1beta1 calls requiredNodeSelectorTerm.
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
                    requiredNodeSelectorTerm:
                      description: The subset's nodes. It is added to every required node affinity term of the pod.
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
                    tolerations:
                      description: Added to the pod's tolerations.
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
                  - fieldPath: .requiredNodeSelector
                    message: 'is another name for requiredNodeSelectorTerm: set only one'
                    rule: '!has(self.requiredNodeSelectorTerm) || !has(self.requiredNodeSelector)'
                  - fieldPath: .minReplicas
                    message: 'must not exceed maxReplicas: lower it or raise maxReplicas'
                    rule: '!has(self.minReplicas) || !has(self.maxReplicas) || type(self.minReplicas) in [string]
                      || type(self.maxReplicas) in [string] || int(self.minReplicas) <= int(self.maxReplicas)'
                maxItems: 64
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              targetFilter:
                description: Limits the spread to a part of the target's pods.
                properties:
                  replicasPathList:
                    description: Dotted paths of numbers in the target, such as spec.replicas. Percentages are taken
                      of their sum.
                    items:
                      type: string
                    maxItems: 64
                    type: array
                  selector:
                    description: Selects pods by their labels.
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
                type: object
              targetRef:
                description: The workload whose pods are spread, in the same namespace.
                properties:
                  apiVersion:
                    maxLength: 317
                    minLength: 1
                    type: string
                  kind:
                    description: Deployment, ReplicaSet, StatefulSet or Job.
                    maxLength: 63
                    minLength: 1
                    type: string
                  name:
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - apiVersion
                - kind
                - name
                type: object
            required:
            - targetRef
            - subsets
            type: object
            x-kubernetes-validations:
            - fieldPath: .scheduleStrategy.adaptive
              message: 'has no effect under Fixed: set type to Adaptive'
              rule: '!self.?scheduleStrategy.?adaptive.hasValue() || self.scheduleStrategy.?type.orValue('''') ==
                ''Adaptive'''
            - fieldPath: .subsets
              message: 'under adaptive the last subset takes the overflow: remove its maxReplicas'
              rule: '!self.?scheduleStrategy.?adaptive.hasValue() || size(self.subsets) < 2 || !has(self.subsets[size(self.subsets)
                - 1].maxReplicas)'
            - fieldPath: .subsets
              message: 'maxReplicas mixes numbers and percentages: use one or the other'
              rule: '!self.subsets.exists(s, (has(s.maxReplicas) && type(s.maxReplicas) in [string])) || self.subsets.all(s,
                !has(s.maxReplicas) || (has(s.maxReplicas) && type(s.maxReplicas) in [string]))'
            - fieldPath: .subsets
              message: the percentages of maxReplicas must total at most 100, and just 100 if the last subset has
                one
              rule: '[self.subsets.map(s, (has(s.maxReplicas) && type(s.maxReplicas) in [string]) ? {''0%'': 0,
                ''1%'': 1, ''2%'': 2, ''3%'': 3, ''4%'': 4, ''5%'': 5, ''6%'': 6, ''7%'': 7, ''8%'': 8, ''9%'':
                9, ''10%'': 10, ''11%'': 11, ''12%'': 12, ''13%'': 13, ''14%'': 14, ''15%'': 15, ''16%'': 16, ''17%'':
                17, ''18%'': 18, ''19%'': 19, ''20%'': 20, ''21%'': 21, ''22%'': 22, ''23%'': 23, ''24%'': 24, ''25%'':
                25, ''26%'': 26, ''27%'': 27, ''28%'': 28, ''29%'': 29, ''30%'': 30, ''31%'': 31, ''32%'': 32, ''33%'':
                33, ''34%'': 34, ''35%'': 35, ''36%'': 36, ''37%'': 37, ''38%'': 38, ''39%'': 39, ''40%'': 40, ''41%'':
                41, ''42%'': 42, ''43%'': 43, ''44%'': 44, ''45%'': 45, ''46%'': 46, ''47%'': 47, ''48%'': 48, ''49%'':
                49, ''50%'': 50, ''51%'': 51, ''52%'': 52, ''53%'': 53, ''54%'': 54, ''55%'': 55, ''56%'': 56, ''57%'':
                57, ''58%'': 58, ''59%'': 59, ''60%'': 60, ''61%'': 61, ''62%'': 62, ''63%'': 63, ''64%'': 64, ''65%'':
                65, ''66%'': 66, ''67%'': 67, ''68%'': 68, ''69%'': 69, ''70%'': 70, ''71%'': 71, ''72%'': 72, ''73%'':
                73, ''74%'': 74, ''75%'': 75, ''76%'': 76, ''77%'': 77, ''78%'': 78, ''79%'': 79, ''80%'': 80, ''81%'':
                81, ''82%'': 82, ''83%'': 83, ''84%'': 84, ''85%'': 85, ''86%'': 86, ''87%'': 87, ''88%'': 88, ''89%'':
                89, ''90%'': 90, ''91%'': 91, ''92%'': 92, ''93%'': 93, ''94%'': 94, ''95%'': 95, ''96%'': 96, ''97%'':
                97, ''98%'': 98, ''99%'': 99, ''100%'': 100}[?s.maxReplicas].orValue(0) : 0).sum()].all(total, total
                == 100 || total < 100 && !(has(self.subsets[size(self.subsets) - 1].maxReplicas) && type(self.subsets[size(self.subsets)
                - 1].maxReplicas) in [string]))'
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
              observedGeneration:
                format: int64
                type: integer
              readyReplicas:
                format: int32
                type: integer
              replicas:
                description: What the target asks for.
                format: int32
                type: integer
              subsetStatuses:
                items:
                  description: The pods and the state of one subset.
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
                    creatingPods:
                      additionalProperties:
                        format: date-time
                        type: string
                      description: Never written.
                      type: object
                    deletingPods:
                      additionalProperties:
                        format: date-time
                        type: string
                      description: Never written.
                      type: object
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
                    missingReplicas:
                      description: How many more its maximum allows; -1 if it has none.
                      format: int32
                      type: integer
                    name:
                      type: string
                    pendingReplicas:
                      description: Pods that have no node yet.
                      format: int32
                      type: integer
                    readyReplicas:
                      format: int32
                      type: integer
                    replicas:
                      description: The subset's pods.
                      format: int32
                      type: integer
                    skipCause:
                      description: 'While the subset is skipped: NoRoom, Refused, Forbidden or NodeLost.'
                      type: string
                    skippedUntil:
                      description: When the subset is tried again at the latest.
                      format: date-time
                      type: string
                    targetReplicas:
                      description: Its share of the pods that exist, were no subset skipped.
                      format: int32
                      type: integer
                  required:
                  - name
                  - replicas
                  - missingReplicas
                  type: object
                type: array
              versionedSubsetStatuses:
                additionalProperties:
                  items:
                    description: The pods and the state of one subset.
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
                      creatingPods:
                        additionalProperties:
                          format: date-time
                          type: string
                        description: Never written.
                        type: object
                      deletingPods:
                        additionalProperties:
                          format: date-time
                          type: string
                        description: Never written.
                        type: object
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
                      missingReplicas:
                        description: How many more its maximum allows; -1 if it has none.
                        format: int32
                        type: integer
                      name:
                        type: string
                      pendingReplicas:
                        description: Pods that have no node yet.
                        format: int32
                        type: integer
                      readyReplicas:
                        format: int32
                        type: integer
                      replicas:
                        description: The subset's pods.
                        format: int32
                        type: integer
                      skipCause:
                        description: 'While the subset is skipped: NoRoom, Refused, Forbidden or NodeLost.'
                        type: string
                      skippedUntil:
                        description: When the subset is tried again at the latest.
                        format: date-time
                        type: string
                      targetReplicas:
                        description: Its share of the pods that exist, were no subset skipped.
                        format: int32
                        type: integer
                    required:
                    - name
                    - replicas
                    - missingReplicas
                    type: object
                  type: array
                description: The pods of each subset, by pod-template-hash.
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
