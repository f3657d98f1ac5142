# Three replicas and their Redis. docs/scaling.md says which secrets they need.
apiVersion: v1
kind: Service
metadata: {name: archd}
spec:
  # The name gives every ready replica's address, and clients choose among them.
  clusterIP: None
  selector: {app: archd}
  ports:
    - {name: grpc, port: 7433}
    - {name: status, port: 7434}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: archd}
spec:
  replicas: 3
  selector:
    matchLabels: {app: archd}
  template:
    metadata:
      labels: {app: archd}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 330
      securityContext:
        runAsNonRoot: true
        runAsUser: 7433
        runAsGroup: 7433
        fsGroup: 7433
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: archd}
      containers:
        - name: archd
          image: archd:0.1.0  # From deploy/container/Dockerfile.
          args: ["--s3=$(BUCKET_URL)", "--advertise=archd:7433", "--http=0.0.0.0:7434", "--max-size=20G", "--job-memory=8G"]
          envFrom:
            - secretRef: {name: archd-bucket}
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: archd-redis, key: password}
            - {name: ARCHD_REDIS, value: "redis://:$(REDIS_PASSWORD)@archd-redis"}
          ports:
            - {name: grpc, containerPort: 7433}
            - {name: status, containerPort: 7434}
          # Neither probe depends on the bucket or on Redis: a replica serves without them.
          startupProbe:
            httpGet: {path: /healthz, port: status, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /healthz, port: status, scheme: HTTPS}
            periodSeconds: 5
          livenessProbe:
            httpGet: {path: /metrics, port: status, scheme: HTTPS}
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            requests: {cpu: "4", memory: 16Gi}
            limits: {cpu: "4", memory: 16Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: store, mountPath: /var/lib/archd}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: store
          emptyDir: {sizeLimit: 30Gi}
        - name: scratch
          emptyDir: {sizeLimit: 16Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: archd}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: archd}
---
apiVersion: v1
kind: Service
metadata: {name: archd-redis}
spec:
  selector: {app: archd-redis}
  ports:
    - {name: redis, port: 6379}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: archd-redis}
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: archd-redis}
  template:
    metadata:
      labels: {app: archd-redis}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: valkey
          image: valkey/valkey:8
          command: [valkey-server, --save, "", --maxmemory, 1gb, --maxmemory-policy, allkeys-lru, --requirepass, "$(PASSWORD)"]
          env:
            - name: PASSWORD
              valueFrom:
                secretKeyRef: {name: archd-redis, key: password}
          readinessProbe:
            tcpSocket: {port: 6379}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1536Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
