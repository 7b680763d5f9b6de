apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: default
provisioner: kubernetes.io/no-provisioner
---
apiVersion: v1
kind: PersistentVolume
metadata:
  name: store
spec:
  storageClassName: default
  accessModes: [ReadWriteOnce]
  capacity: {storage: 2Gi}
  csi: {driver: fixtures.invalid, volumeHandle: store}
---
apiVersion: fixtures.invalid/v1
kind: Store
metadata:
  name: store
spec:
  size: 2Gi
