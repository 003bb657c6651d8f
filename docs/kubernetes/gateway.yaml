apiVersion: v1
kind: Service
metadata:
  name: gateway
spec:
  clusterIP: None # each replica gets a name, so that a tenant can be sent to the same one
  selector: {app: gateway}
  ports:
    - {name: http, port: 8080}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: gateway
spec:
  serviceName: gateway
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: gateway}
  template:
    metadata:
      labels: {app: gateway}
    spec:
      # 5 s of preStop, 20 s of drain, 8 s for the stops, 2 s for the last answers, and some to spare.
      terminationGracePeriodSeconds: 40
      automountServiceAccountToken: false # the servers could read it
      securityContext:
        runAsNonRoot: true
        fsGroup: 20001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: gateway
          image: localhost/mcplc-gateway:example
          args:
            - --max-memory=900MiB # below the limit, so that mcplc acts before the kernel and records why
            - --or-exec # a full volume is no reason to stay down
            - --
            - gateway
            - node
            - /app/node_modules/@modelcontextprotocol/server-everything/dist/index.js
          env:
            - {name: MCPLC_DIR, value: /state/mcplc}
            - {name: MCPLC_TRUST_GROUP, value: "1"} # fsGroup makes the directory group-writable
            - {name: MCPLC_OWN_DIR, value: "1"} # no other pod has this volume at the same time
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            tcpSocket: {port: http}
            periodSeconds: 2
          lifecycle:
            preStop:
              sleep: {seconds: 5} # new calls still arrive until the Service has dropped the pod
          resources:
            requests: {cpu: 100m, memory: 1Gi}
            limits: {memory: 1Gi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /state}
            - {name: tmp, mountPath: /tmp} # for the servers; mcplc does not use it
      volumes:
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates: # a volume for each replica
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
