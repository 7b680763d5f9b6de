{{- /*
helm template prints a hook as a plain object, and kubectl apply would run it at install. Only a
cluster's discovery lists kinds, so that tells an install, and Argo CD, from a plain rendering.
*/ -}}
{{- if and .Values.uninstallHook.enabled (not .Values.rbac.readOnly) (.Capabilities.APIVersions.Has "batch/v1/Job") }}
{{- $name := include "rollout-guardian.fullname" . }}
{{- /* Another name keeps its pod out of the Deployment, the Service and the PodDisruptionBudget. */ -}}
{{- $labels := set (include "rollout-guardian.labels" . | fromYaml) "app.kubernetes.io/name" "rollout-guardian-drain" }}
{{- /* A mesh's sidecar would keep the Job from completing. Istio reads its label first, and older releases only the annotation. */ -}}
{{- $noMeshLabels := dict "sidecar.istio.io/inject" "false" "kuma.io/sidecar-injection" "disabled" }}
{{- $noMeshAnnotations := dict
  "sidecar.istio.io/inject" "false"
  "linkerd.io/inject" "disabled"
  "consul.hashicorp.com/connect-inject" "false"
  "openservicemesh.io/sidecar-injection" "disabled"
  "appmesh.k8s.aws/sidecarInjectorWebhook" "disabled"
}}
{{- $config := dict "rollout-guardian.io/config" (print (include "rollout-guardian.drainConfig" .) "\n") }}
{{- $hook := .Values.uninstallHook }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}-drain
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- toYaml $labels | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  {{- /* Ends a pod that a sidecar keeps running, or that would start long after the uninstall was given up. */}}
  activeDeadlineSeconds: 900
  template:
    metadata:
      labels:
        {{- merge (dict) $labels ($hook.podLabels | default dict) $noMeshLabels (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      annotations:
        {{- merge $config ($hook.podAnnotations | default dict) $noMeshAnnotations (.Values.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      restartPolicy: Never
      {{- include "rollout-guardian.podSpec" . | nindent 6 }}
      containers:
        - name: drain
          {{- include "rollout-guardian.container" . | nindent 10 }}
          args:
            - --config=/etc/rollout-guardian/config.yaml
            - --leader-election-id={{ $name }}
            - --drain={{ $name }}
            - --drain-as-hook
          volumeMounts:
            - {name: pod-config, mountPath: /etc/rollout-guardian, readOnly: true}
      volumes:
        {{- include "rollout-guardian.configVolume" . | nindent 8 }}
{{- end }}
