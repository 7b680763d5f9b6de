# Debian's ZooKeeper, run from the node's own files. The cluster has no DNS, so the members share the node's network.
# Their ports are below the ephemeral range, where an outgoing connection could take one while a member is down.
apiVersion: v1
kind: ConfigMap
metadata: {name: zk}
data:
  zoo.cfg: |
    tickTime=2000
    initLimit=30
    syncLimit=15
    dataDir=/data
    admin.enableServer=false
    4lw.commands.whitelist=ruok
    server.1=127.0.0.1:21820:21830;127.0.0.1:21810
    server.2=127.0.0.1:21821:21831;127.0.0.1:21811
    server.3=127.0.0.1:21822:21832;127.0.0.1:21812
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: zk}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: zk}}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: zk}
spec:
  replicas: 3
  serviceName: zk
  selector: {matchLabels: {app: zk}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], storageClassName: zookeeper, resources: {requests: {storage: 1Mi}}}
  template:
    metadata: {labels: {app: zk}}
    spec:
      hostNetwork: true
      terminationGracePeriodSeconds: 10
      securityContext: {runAsUser: 0}
      volumes:
        - {name: usr, hostPath: {path: /usr}}
        - {name: lib, hostPath: {path: /lib}}
        - {name: lib64, hostPath: {path: /lib64}}
        - {name: etc, hostPath: {path: /etc}}
        - {name: given, configMap: {name: zk}}
        - {name: conf, emptyDir: {}}
      initContainers:
        - name: configure
          image: fixtures.invalid/member:1
          command: [/usr/bin/bash, -c, '/usr/bin/cp /given/zoo.cfg /conf/ && expr "${POD#zk-}" + 1 >/data/myid']
          env: &env
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          volumeMounts:
            - {name: usr, mountPath: /usr, readOnly: true}
            - {name: lib, mountPath: /lib, readOnly: true}
            - {name: lib64, mountPath: /lib64, readOnly: true}
            - {name: given, mountPath: /given}
            - {name: conf, mountPath: /conf}
            - {name: data, mountPath: /data}
      containers:
        - name: zk
          image: fixtures.invalid/member:1
          command: [/usr/bin/java, -Xmx96m, -XX:TieredStopAtLevel=1, -XX:+UseSerialGC, -XX:-UsePerfData, -Dzookeeper.preAllocSize=1024]
          args: [-cp, "/usr/share/java/zookeeper.jar:/usr/share/java/slf4j-simple.jar", org.apache.zookeeper.server.quorum.QuorumPeerMain, /conf/zoo.cfg]
          env: *env
          readinessProbe:
            exec: {command: [/usr/bin/bash, -c, 'exec 3<>/dev/tcp/127.0.0.1/2181${POD#zk-} && echo ruok >&3 && read -rn4 answer <&3 && [[ $answer == imok ]]']}
            periodSeconds: 3
            timeoutSeconds: 10
          volumeMounts:
            - {name: usr, mountPath: /usr, readOnly: true}
            - {name: lib, mountPath: /lib, readOnly: true}
            - {name: lib64, mountPath: /lib64, readOnly: true}
            - {name: etc, mountPath: /etc, readOnly: true}
            - {name: conf, mountPath: /conf}
            - {name: data, mountPath: /data}
