{{- $name := include "rollout-guardian.fullname" . -}}
{{- $metrics := .Values.metrics -}}
{{- $tlsSecret := include "rollout-guardian.metricsTLSSecret" . -}}
{{- $config := include "rollout-guardian.config" . -}}
{{- include "rollout-guardian.validatePolicy" . -}}
{{- if and $metrics.tlsSecretName (not (and $metrics.enabled $metrics.secure)) }}
{{- fail "metrics.tlsSecretName has no effect unless metrics.enabled and metrics.secure are true; set those, or remove it" }}
{{- end }}
{{- if eq (int $metrics.port) 8081 }}
{{- fail "metrics.port 8081 is taken by the health probes; choose another" }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "rollout-guardian.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicaCount }}
  selector:
    matchLabels:
      {{- include "rollout-guardian.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "rollout-guardian.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      annotations:
        {{- $annotations := dict "rollout-guardian.io/config" (print $config "\n") "checksum/config" (sha256sum $config) }}
        {{- merge $annotations (.Values.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      {{- include "rollout-guardian.podSpec" . | nindent 6 }}
      topologySpreadConstraints:
        {{- $spread := dict "maxSkew" 1 "topologyKey" "kubernetes.io/hostname" "whenUnsatisfiable" "ScheduleAnyway" }}
        {{- $_ := set $spread "labelSelector" (dict "matchLabels" (include "rollout-guardian.selectorLabels" . | fromYaml)) }}
        {{- .Values.topologySpreadConstraints | default (list $spread) | toYaml | nindent 8 }}
      containers:
        - name: manager
          {{- include "rollout-guardian.container" . | nindent 10 }}
          args:
            - --config=/etc/rollout-guardian/config.yaml
            - --leader-election-id={{ $name }}
            - --zap-log-level={{ .Values.logLevel }}
            {{- if $metrics.enabled }}
            - --metrics-bind-address=:{{ $metrics.port }}
            - --metrics-secure={{ $metrics.secure }}
            {{- end }}
            {{- if $tlsSecret }}
            - --metrics-cert-dir=/etc/metrics-tls
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: probes, containerPort: 8081}
            {{- if $metrics.enabled }}
            - {name: metrics, containerPort: {{ $metrics.port }}}
            {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 5
            timeoutSeconds: 5
          volumeMounts:
            - {name: pod-config, mountPath: /etc/rollout-guardian, readOnly: true}
            {{- if $tlsSecret }}
            - {name: metrics-tls, mountPath: /etc/metrics-tls, readOnly: true}
            {{- end }}
      volumes:
        {{- include "rollout-guardian.configVolume" . | nindent 8 }}
        {{- if $tlsSecret }}
        - name: metrics-tls
          secret: {secretName: {{ quote $tlsSecret }}}
        {{- end }}
