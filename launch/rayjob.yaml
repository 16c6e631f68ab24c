# A study on Kubernetes, with KubeRay 1.5.1 or later: kubectl apply -f launch/rayjob.yaml
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: vestige
spec:
  accessModes: [ReadWriteOnce]  # only the head mounts it
  resources:
    requests: {storage: 20Gi}
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: vestige
spec:
  entrypoint: vestige run demo --store /data/store --out /data/runs/demo --set workers=16
  shutdownAfterJobFinishes: true
  backoffLimit: 2  # a new attempt finds the store, and goes on
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    headGroupSpec:
      # KubeRay submits through the dashboard, so it listens in the pod. Only the cluster can reach this service.
      serviceType: ClusterIP
      rayStartParams: {num-cpus: "0", disable-usage-stats: "true"}
      template:
        spec:
          securityContext: {fsGroup: 1000}
          containers:
            - name: head
              image: REGISTRY/vestige:latest  # built from launch/Containerfile
              resources:
                limits: {cpu: "2", memory: 8Gi}
              volumeMounts:
                - {name: data, mountPath: /data}
          volumes:
            - name: data
              persistentVolumeClaim: {claimName: vestige}
    workerGroupSpecs:
      - groupName: workers
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: REGISTRY/vestige:latest
                resources:
                  limits: {cpu: "8", memory: 12Gi}
