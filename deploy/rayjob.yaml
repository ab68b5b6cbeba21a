# One embedding job under KubeRay, on a cluster that grows from zero workers and ends with the job.
# It needs KubeRay 1.6 or later, for `authOptions`, and NVIDIA driver 580 or later on the GPU nodes.
# Replace every value in CAPITALS; see docs/cluster.md.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: longnote-embed
spec:
  entrypoint: >-
    python /opt/longnote/jobs/embed.py s3://YOUR_BUCKET/notes --out s3://YOUR_BUCKET/run
    --model s3://YOUR_BUCKET/model
  shutdownAfterJobFinishes: true
  backoffLimit: 2  # a new attempt resumes from the store
  # KubeRay's default submitter runs the head's image without the head's pull secret. KubeRay adds the command.
  submitterPodTemplate:
    spec:
      restartPolicy: Never
      imagePullSecrets: &registry
        - name: longnote-registry  # needed only if the image is private
      containers:
        - name: ray-job-submitter
          image: &image YOUR_IMAGE  # from deploy/Dockerfile
          resources:
            limits: {cpu: "1", memory: 1Gi}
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
          imagePullSecrets: *registry
          containers:
            - name: ray-head
              image: *image
              env:
                # Ray does not tell a job which pods it can start. Keep this equal to workerGroupSpecs.
                - name: LONGNOTE_WORKER_GROUPS
                  value: "[{cpus: 12, gpus: 1, max_workers: 8}, {cpus: 16, gpus: 0, max_workers: 8}]"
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
            imagePullSecrets: *registry
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: ray-worker
                image: *image
                envFrom: *keys
                resources:
                  # Several workers share a GPU, and each takes a CPU.
                  limits: {cpu: "12", memory: 48Gi, nvidia.com/gpu: "1"}
      # Without these, pooling, matching and trials would rent GPU pods for their CPUs.
      - groupName: cpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            restartPolicy: Never
            imagePullSecrets: *registry
            containers:
              - name: ray-worker
                image: *image
                envFrom: *keys
                resources:
                  limits: {cpu: "16", memory: 48Gi}
