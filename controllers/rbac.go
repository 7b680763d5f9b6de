package controllers

// The ClusterRole of the chart and of config/default is generated from these markers.
// docs/reference/permissions.md gives the reason for each rule.

// +kubebuilder:rbac:groups=rollout-guardian.io,resources=rolloutguards,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=rollout-guardian.io,resources=rolloutguards/status,verbs=update
// +kubebuilder:rbac:groups=apps,resources=statefulsets;deployments;daemonsets,verbs=get;list;watch
// +kubebuilder:rbac:groups=apps,resources=controllerrevisions,verbs=list
// +kubebuilder:rbac:groups="",resources=events;resourcequotas;limitranges,verbs=list
// +kubebuilder:rbac:groups="",resources=persistentvolumes,verbs=list
// +kubebuilder:rbac:groups=storage.k8s.io,resources=storageclasses,verbs=list
// +kubebuilder:rbac:groups=apps,resources=replicasets,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups="",resources=pods,verbs=list;watch;delete
// +kubebuilder:rbac:groups="",resources=pods/eviction,verbs=create
// +kubebuilder:rbac:groups="",resources=nodes;namespaces;configmaps;services;persistentvolumeclaims,verbs=get;list;watch
// +kubebuilder:rbac:groups="",resources=serviceaccounts,verbs=get
// +kubebuilder:rbac:groups=coordination.k8s.io,resources=leases,verbs=list;watch;patch
// +kubebuilder:rbac:groups=admissionregistration.k8s.io,resources=validatingwebhookconfigurations;mutatingwebhookconfigurations,verbs=list;watch
// +kubebuilder:rbac:groups=policy,resources=poddisruptionbudgets,verbs=list;watch
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch
// +kubebuilder:rbac:groups=authentication.k8s.io,resources=tokenreviews,verbs=create
// +kubebuilder:rbac:groups=authorization.k8s.io,resources=subjectaccessreviews,verbs=create

// Only with fencing.enabled. The guardian cannot edit the admission policies.

// +kubebuilder:rbac:roleName=with-fencing,groups=rollout-guardian.io,resources=rolloutfences,verbs=list;watch;create;update;delete
// +kubebuilder:rbac:roleName=with-fencing,groups=admissionregistration.k8s.io,resources=validatingadmissionpolicies;validatingadmissionpolicybindings,verbs=list;watch

// Only with failRollouts.enabled.

// +kubebuilder:rbac:roleName=with-status,groups=apps,resources=deployments/status;statefulsets/status,verbs=patch

// Only with podLogs.enabled.

// +kubebuilder:rbac:roleName=with-logs,groups="",resources=pods/log,verbs=get

// Only with helmReleases.enabled, and only in its namespaces. The chart adds the owners' groups.

// +kubebuilder:rbac:roleName=with-releases,groups="",resources=secrets,verbs=list;watch;delete
// +kubebuilder:rbac:roleName=with-releases,groups="",resources=serviceaccounts;podtemplates;replicationcontrollers,verbs=list
// +kubebuilder:rbac:roleName=with-releases,groups=apps,resources=daemonsets;controllerrevisions,verbs=list
// +kubebuilder:rbac:roleName=with-releases,groups=batch,resources=jobs;cronjobs,verbs=list
// +kubebuilder:rbac:roleName=with-releases,groups=apps.openshift.io,resources=deploymentconfigs,verbs=list
// +kubebuilder:rbac:roleName=with-releases,groups=build.openshift.io,resources=buildconfigs,verbs=list
