{{- /*
Each policy runs once for each fence of its kind, and not at all without one. There are two so that
holds, which can last for days, cost something only when a Helm record is created.
*/ -}}
{{- if include "rollout-guardian.fencing" . }}
{{- $name := include "rollout-guardian.fullname" . }}
{{- range $kind := list "pod" "release" }}
{{- $metadata := dict "name" (printf "%s-%s-fence" $name $kind) "labels" (set (include "rollout-guardian.labels" $ | fromYaml) "rollout-guardian.io/fence" $kind) }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  # A fault in here must not stop the cluster's writes.
  failurePolicy: Ignore
  paramKind: {apiVersion: rollout-guardian.io/v1alpha1, kind: RolloutFence}
  {{- if eq $kind "pod" }}
  matchConstraints:
    resourceRules:
      - {apiGroups: ["*"], apiVersions: ["*"], operations: [CREATE, UPDATE, DELETE, CONNECT], resources: ["*/*"]}
    {{- with include "rollout-guardian.unfencedAPIs" $ | trim }}
    excludeResourceRules:
      {{- . | nindent 6 }}
    {{- end }}
  # Every write runs this for each fence, and a match condition costs much less than a validation.
  matchConditions:
    - name: is-the-fenced-pod
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/pod-uid'].orValue([]) == [params.spec.pod.uid]
  validations:
    # The pod may still update a Helm record. Stopping Helm between marking the old version
    # superseded and the new one deployed would lead to a reinstall. So would a late "failed" on a
    # version that the successor has since deployed under the same name.
    - expression: >-
        !request.userInfo.username.startsWith('system:serviceaccount:' + params.spec.namespace + ':') ||
        request.operation == 'UPDATE' && request.resource.group == '' && request.resource.resource == 'secrets' &&
        oldObject.?type.orValue('') == 'helm.sh/release.v1' && (
          oldObject.metadata.?labels.?status.orValue('') != 'deployed' ||
          object.metadata.?labels.?status.orValue('') in ['deployed', 'superseded'])
      {{- $what := "'pod ' + params.spec.pod.name + ' may not write, because a newer pod leads.'" }}
      {{- include "rollout-guardian.denial" $what | nindent 6 }}
  {{- else }}
  matchConstraints:
    objectSelector:
      matchLabels: {owner: helm, status: pending-upgrade}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [secrets]}
  validations:
    # The helm command is a person or a pipeline, which may be bringing the fix.
    - expression: >-
        request.namespace != params.spec.namespace || object.metadata.labels.?name.orValue('') != params.spec.release ||
        object.metadata.?managedFields.orValue([]).exists(entry, entry.manager in ['helm', 'Helm'])
      {{- $what := "'upgrades of Helm release ' + params.spec.release + ' are held, because they keep failing.'" }}
      {{- include "rollout-guardian.denial" $what | nindent 6 }}
  {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  policyName: {{ $metadata.name }}
  validationActions: [Deny]
  paramRef:
    selector:
      matchLabels: {rollout-guardian.io/fence: {{ $kind }}}
    parameterNotFoundAction: Allow
{{- end }}
{{- end }}

{{/*
The APIs that the pod policy leaves out. An aggregated API server runs the policy too but may not list fences, so it
would wait a second on each write and then admit it. A rendering that has no cluster finds none of them.
*/}}
{{- define "rollout-guardian.unfencedAPIs" -}}
{{- range .Values.fencing.excludeAPIGroups }}
- {apiGroups: [{{ quote . }}], apiVersions: ["*"], operations: ["*"], resources: ["*/*"]}
{{- end }}
{{- if dig "excludeAggregatedAPIs" true .Values.fencing }}
{{- range (lookup "apiregistration.k8s.io/v1" "APIService" "" "").items }}
{{- if .spec.service }}
- {apiGroups: [{{ quote .spec.group }}], apiVersions: [{{ quote .spec.version }}], operations: ["*"], resources: ["*/*"]}
{{- end }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "rollout-guardian.denial" -}}
reason: Forbidden
message: a RolloutFence denies this request; kubectl get rolloutfences shows for which guard
messageExpression: >-
  {{ . }} + ' To lift this, suspend RolloutGuard ' + params.spec.guard + ': kubectl patch -n ' + params.spec.namespace +
  ' rolloutguard ' + params.spec.guard + " --type=merge -p '{\"spec\":{\"suspend\":true}}'" +
  ' If the guardian is not running, delete RolloutFence ' + params.metadata.name + '.'
{{- end -}}
