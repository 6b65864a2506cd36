# Each pod is a host. Its volume holds its name and its workspaces, so a pod that comes back goes on with its runs.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: longshift-worker
spec:
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/component: worker}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # They would be named LONGSHIFT_*, like settings.
      hostUsers: false # The pod's users are none of the node's. An unmasked /proc requires this.
      terminationGracePeriodSeconds: 130 # Longer than LONGSHIFT_DRAIN_SECONDS.
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch # Or each start would change the modes of all workspaces' files.
      containers:
        - name: worker
          image: longshift
          args: [worker]
          envFrom:
            - configMapRef: {name: longshift}
            - secretRef: {name: longshift}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            # All that bubblewrap needs: to make namespaces, to mount inside them, and a /proc of its own.
            seccompProfile: {type: Localhost, localhostProfile: longshift.json} # deploy/seccomp.json, on each node.
            appArmorProfile: {type: Unconfined}
            procMount: Unmasked
          resources: # Agents' commands run inside these too.
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 8Gi}
          startupProbe:
            exec: {command: [longshift, health, --alive]}
            periodSeconds: 5
            timeoutSeconds: 10
            failureThreshold: 36
          livenessProbe: # An outage of Temporal or Postgres passes this, since a restart would only kill commands.
            exec: {command: [longshift, health, --alive]}
            periodSeconds: 30
            timeoutSeconds: 20
          readinessProbe:
            exec: {command: [longshift, health]}
            periodSeconds: 30
            timeoutSeconds: 20
          volumeMounts:
            - {name: home, mountPath: /var/lib/longshift}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/component: worker}
  volumeClaimTemplates:
    - metadata: {name: home}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 50Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: longshift-worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/component: worker}
