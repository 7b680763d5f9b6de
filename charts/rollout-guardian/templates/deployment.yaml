{{- $name := include "rollout-guardian.fullname" . -}}
{{- $metrics := .Values.metrics -}}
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
        checksum/config: {{ include "rollout-guardian.config" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      {{- with .Values.podSecurityContext }}
      securityContext:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: manager
          image: {{ include "rollout-guardian.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - --config=/etc/rollout-guardian/config.yaml
            - --leader-election-id={{ $name }}
            - --zap-log-level={{ .Values.logLevel }}
            {{- if $metrics.enabled }}
            - --metrics-bind-address=:{{ $metrics.port }}
            - --metrics-secure={{ $metrics.secure }}
            {{- end }}
            {{- if $metrics.tlsSecretName }}
            - --metrics-cert-dir=/etc/metrics-tls
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- with .Values.extraEnv }}
          env:
            {{- toYaml . | nindent 12 }}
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
          {{- range $key := list "resources" "securityContext" }}
          {{- with get $.Values $key }}
          {{- dict $key . | toYaml | nindent 10 }}
          {{- end }}
          {{- end }}
          volumeMounts:
            - {name: config, mountPath: /etc/rollout-guardian, readOnly: true}
            {{- if $metrics.tlsSecretName }}
            - {name: metrics-tls, mountPath: /etc/metrics-tls, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ $name }}-config}
        {{- if $metrics.tlsSecretName }}
        - name: metrics-tls
          secret: {secretName: {{ quote $metrics.tlsSecretName }}}
        {{- end }}
