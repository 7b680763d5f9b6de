{{- if and .Values.uninstallHook.enabled (not .Values.rbac.readOnly) }}
{{- $name := include "rollout-guardian.fullname" . }}
{{- /* Another name keeps its pod out of the Deployment, the Service and the PodDisruptionBudget. */ -}}
{{- $labels := set (include "rollout-guardian.labels" . | fromYaml) "app.kubernetes.io/name" "rollout-guardian-drain" }}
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
  template:
    metadata:
      labels:
        {{- merge $labels (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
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
          volumeMounts:
            - {name: config, mountPath: /etc/rollout-guardian, readOnly: true}
      volumes:
        - name: config
          configMap: {name: {{ $name }}-config}
{{- end }}
