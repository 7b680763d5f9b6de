apiVersion: apps/v1
kind: Deployment
metadata:
  name: rollout-guardian
spec:
  replicas: 2
  template:
    spec:
      serviceAccountName: rollout-guardian
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: rollout-guardian}
      containers:
        - name: manager
          image: ghcr.io/rollout-guardian/rollout-guardian:0.3.0
          imagePullPolicy: IfNotPresent
          args:
            - --config=/etc/rollout-guardian/config.yaml
            - --leader-election-id=rollout-guardian
            - --zap-log-level=info
            - --metrics-bind-address=:8443
            - --metrics-secure=true
          ports:
            - {name: probes, containerPort: 8081}
            - {name: metrics, containerPort: 8443}
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/rollout-guardian, readOnly: true}
      volumes:
        - name: config
          configMap: {name: rollout-guardian-config}
---
apiVersion: v1
kind: Service
metadata:
  name: rollout-guardian-metrics
spec:
  ports:
    - {name: metrics, port: 8443, targetPort: metrics}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: rollout-guardian
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: rollout-guardian}
