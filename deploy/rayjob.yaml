# One embedding job under KubeRay, on a cluster that grows from zero GPU workers and ends with the job.
# Replace every value in CAPITALS; see docs/cluster.md.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: longnote-embed
spec:
  entrypoint: >-
    python /opt/longnote/jobs/embed.py s3://YOUR_BUCKET/notes --out s3://YOUR_BUCKET/run
    --model s3://YOUR_BUCKET/model --device gpu --workers-per-gpu 4
  shutdownAfterJobFinishes: true
  backoffLimit: 2  # a new attempt resumes from the store
  rayClusterSpec:
    rayVersion: 2.61.0
    authOptions:
      mode: token
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2
      idleTimeoutSeconds: 300
    headGroupSpec:
      rayStartParams:
        disable-usage-stats: "true"
        num-cpus: "4"  # of 8: the rest are for the driver, which reads and sorts the notes
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: ray-head
              image: &image YOUR_IMAGE  # from deploy/Dockerfile
              # AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_REGION and, outside AWS, AWS_ENDPOINT_URL.
              envFrom: &keys
                - secretRef: {name: longnote-object-store}
              resources:
                # The driver's disk holds a copy of the notes, and what sorting them spills.
                requests: {cpu: "8", memory: 32Gi, ephemeral-storage: 100Gi}
                limits: {cpu: "8", memory: 32Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            restartPolicy: Never
            containers:
              - name: ray-worker
                image: *image
                envFrom: *keys
                resources:
                  limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: "1"}
