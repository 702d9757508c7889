---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: distributions.flotilla.dev
spec:
  group: flotilla.dev
  names:
    kind: Distribution
    listKind: DistributionList
    plural: distributions
    shortNames:
    - dist
    singular: distribution
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.object.kind
      name: Kind
      type: string
    - jsonPath: .spec.object.name
      name: Object
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .spec.placement
      name: Placement
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          Distribution records where a namespaced object goes, and how each copy fares.
          Only Flotilla writes it.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: Spec is the decision. It is stored before any member is written
              to.
            properties:
              boundBy:
                description: BoundBy is the placement that bounds the object's Namespace,
                  if that is a built-in one such as default.
                type: string
              clusters:
                description: Clusters are the members that should hold a copy, sorted
                  by name.
                items:
                  description: Assignment is what one member should hold.
                  properties:
                    completions:
                      description: Completions is the member's part of a divided Job's
                        completions.
                      format: int32
                      type: integer
                    failedOver:
                      description: FailedOver says that the member's work has been
                        moved because it was unready.
                      type: boolean
                    followed:
                      description: Followed says that the copy is there only because
                        a workload referred to it.
                      type: boolean
                    leaving:
                      description: Leaving says that the copy stays only until its
                        replacements are ready.
                      type: boolean
                    limit:
                      description: Limit is how many replicas the member was found
                        to have room for.
                      format: int32
                      type: integer
                    limitedAt:
                      description: LimitedAt is when Limit was found.
                      format: date-time
                      type: string
                    minReplicas:
                      description: MinReplicas is the member's part of a divided autoscaler's
                        minimum.
                      format: int32
                      type: integer
                    name:
                      description: Name is the cluster's name.
                      type: string
                    replicas:
                      description: 'Replicas is the member''s part of a divided workload:
                        replicas, a Job''s parallelism or an autoscaler''s maximum.'
                      format: int32
                      type: integer
                    revision:
                      description: Revision is the revision that the member is pinned
                        to under a staged rollout.
                      type: string
                    since:
                      description: Since is when the member was given a revision on
                        which it has yet to become healthy.
                      format: date-time
                      type: string
                  required:
                  - name
                  type: object
                type: array
              deleted:
                description: Deleted marks the record of an object that is gone from
                  the hub.
                type: boolean
              hold:
                description: Hold is a change that waits for `flotilla approve`.
                properties:
                  add:
                    description: Add are the members that would gain one.
                    items:
                      type: string
                    type: array
                  id:
                    description: ID is shared by all objects that were held together.
                    type: string
                  reason:
                    description: Reason says why the change is held.
                    type: string
                  remove:
                    description: Remove are the members that would lose their copy.
                    items:
                      type: string
                    type: array
                required:
                - id
                - reason
                type: object
              object:
                description: Object is the hub object.
                properties:
                  group:
                    description: Group is the API group; empty for the core group.
                    type: string
                  kind:
                    description: Kind is the object's kind.
                    type: string
                  name:
                    description: Name is the object's name.
                    type: string
                  namespace:
                    description: Namespace is empty for a cluster-scoped object.
                    type: string
                required:
                - kind
                - name
                type: object
              overrides:
                description: Overrides are the overrides that match, as Kind/name,
                  in the order in which they apply.
                items:
                  type: string
                type: array
              placement:
                description: Placement is the winning policy, as Kind/name; empty
                  when none matches.
                type: string
              references:
                description: References are the objects that follow this one.
                items:
                  description: ObjectRef names an object, on the hub and in members
                    alike.
                  properties:
                    group:
                      description: Group is the API group; empty for the core group.
                      type: string
                    kind:
                      description: Kind is the object's kind.
                      type: string
                    name:
                      description: Name is the object's name.
                      type: string
                    namespace:
                      description: Namespace is empty for a cluster-scoped object.
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                type: array
              release:
                description: Release says that those copies are unmarked and left
                  in place, not deleted.
                type: boolean
              removing:
                description: Removing are the members whose copy is to go.
                items:
                  type: string
                type: array
              rollout:
                description: Rollout is the state of the staged rollout, if the placement
                  asks for one.
                properties:
                  healthySince:
                    description: HealthySince is when that stage's soak began.
                    format: date-time
                    type: string
                  lastGood:
                    description: LastGood is the last revision on which every member
                      was healthy.
                    type: string
                  message:
                    description: Message says what the rollout waits for, or why it
                      failed.
                    type: string
                  phase:
                    description: Phase is where the rollout stands.
                    type: string
                  previous:
                    description: Previous is the good revision before LastGood, to
                      which a complete rollout can be undone.
                    type: string
                  request:
                    description: Request is the last promote or undo request that
                      was carried out.
                    type: string
                  revision:
                    description: Revision is the digest of the object with its overrides,
                      ConfigMaps and Secrets.
                    type: string
                  stage:
                    description: Stage names the stage in progress.
                    type: string
                  stages:
                    description: Stages are the stages with their members, in order.
                    items:
                      description: StageState is one stage of a rollout.
                      properties:
                        clusters:
                          description: Clusters are the stage's members.
                          items:
                            type: string
                          type: array
                        name:
                          description: Name is the stage's name.
                          type: string
                        passed:
                          description: Passed says that the rollout has moved past
                            this stage.
                          type: boolean
                      required:
                      - name
                      type: object
                    type: array
                required:
                - phase
                - revision
                type: object
              uid:
                description: UID is the hub object's UID.
                type: string
            required:
            - object
            type: object
            x-kubernetes-map-type: atomic
            x-kubernetes-validations:
            - message: a deleted object is placed nowhere
              rule: '!has(self.deleted) || !self.deleted || !has(self.clusters)'
          status:
            description: Status is what the members were last seen to hold.
            properties:
              conditions:
                description: Conditions holds Ready, which is True when every chosen
                  member holds the current spec and is healthy.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              copies:
                description: Copies has an entry for each member in spec.clusters
                  and spec.removing.
                items:
                  description: Copy is the state of an object in one member.
                  properties:
                    cluster:
                      description: Cluster is the member's name.
                      type: string
                    message:
                      description: Message gives the cause of any state but Ready.
                      maxLength: 1024
                      type: string
                    readyReplicas:
                      description: ReadyReplicas is how many of them are ready.
                      format: int32
                      type: integer
                    replicas:
                      description: Replicas is how many the copy asks for.
                      format: int32
                      type: integer
                    run:
                      description: Run is set once a Job or Pod has been created in
                        the member, where it is then never created again.
                      type: string
                    state:
                      description: State is how the copy fares.
                      type: string
                  required:
                  - cluster
                  - state
                  type: object
                type: array
              objectGeneration:
                description: ObjectGeneration is the generation of the hub object
                  that this status describes.
                format: int64
                type: integer
              readyReplicas:
                description: ReadyReplicas is the total over all members.
                format: int32
                type: integer
              replicas:
                description: Replicas is the total over all members.
                format: int32
                type: integer
            type: object
            x-kubernetes-map-type: atomic
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
