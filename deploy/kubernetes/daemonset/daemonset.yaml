# What both JetPacks share. ../jetpack4 and ../jetpack6 each add their image and choose their nodes.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: tasuki
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: tasuki
  updateStrategy:
    rollingUpdate:
      # The state folder is locked, so the old pod must end before the new one starts.
      maxSurge: 0
      maxUnavailable: 1
  # An update moves on to the next node once this one has held its rates for a minute.
  minReadySeconds: 60
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tasuki
    spec:
      runtimeClassName: nvidia
      automountServiceAccountToken: false
      # A stop has 8 s to store what is under way, and tasuki ends itself a second after that.
      terminationGracePeriodSeconds: 15
      securityContext:
        runAsNonRoot: true
        runAsUser: 8420
        runAsGroup: 8420
        fsGroup: 8420
        # The node's group `video`, which owns the GPU and the cameras.
        supplementalGroups: [44]
        seccompProfile:
          type: RuntimeDefault

      initContainers:
        # The kubelet makes a hostPath folder for root, and fsGroup does not apply to it.
        - name: own-state
          image: tasuki
          command: [chown, "8420:8420", /var/lib/tasuki]
          securityContext:
            runAsNonRoot: false
            runAsUser: 0
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL], add: [CHOWN] }
          volumeMounts:
            - { name: state, mountPath: /var/lib/tasuki }

        # `name` is in every topic. It would default to the pod's name, which changes with each update.
        # A node's name may have dots, which tasuki's may not.
        - name: name-node
          image: tasuki
          command:
            - sh
            - -c
            - |
              cat >/run/tasuki/node.toml <<END
              include = ["/etc/tasuki/node-$NODE.toml"]
              name = "$(echo "$NODE" | tr . -)"
              END
          env:
            - name: NODE
              valueFrom:
                fieldRef: { fieldPath: spec.nodeName }
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: node, mountPath: /run/tasuki }

      containers:
        - name: tasuki
          image: tasuki
          args: [run, /etc/tasuki/tasuki.toml, --watch]
          ports:
            - { name: http, containerPort: 8420 }
          # There are no limits. One on the CPU would hold up turns, and a build takes over a gigabyte more for a while.
          resources:
            requests: { cpu: "1", memory: 1Gi }
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          # So that `kubectl describe pod` shows why a configuration was refused.
          terminationMessagePolicy: FallbackToLogsOnError

          # The probes are commands because /healthz needs the token too, and httpGet cannot take one from a Secret.
          # Nothing answers while the first start builds its engines, so this one waits for three hours.
          startupProbe:
            exec:
              command: [tasuki, status, /etc/tasuki/tasuki.toml]
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 1080
          # Without --check, a lost camera, a low rate and a wrong file all pass. A restart would mend none of them.
          # Nor would it mend what gives the exit status 2, such as a new token that is not in effect yet.
          livenessProbe:
            exec:
              command: [sh, -c, "tasuki status /etc/tasuki/tasuki.toml || [ $? = 2 ]"]
            periodSeconds: 30
            timeoutSeconds: 15
            failureThreshold: 4
          readinessProbe:
            exec:
              command: [tasuki, status, /etc/tasuki/tasuki.toml, --check]
            periodSeconds: 20
            timeoutSeconds: 15
            failureThreshold: 2

          # None has a subPath, since such a mount never gets a change.
          volumeMounts:
            - { name: config, mountPath: /etc/tasuki, readOnly: true }
            - { name: secrets, mountPath: /run/secrets/tasuki, readOnly: true }
            - { name: node, mountPath: /run/tasuki, readOnly: true }
            - { name: state, mountPath: /var/lib/tasuki }
            - { name: tmp, mountPath: /tmp }
            - { name: time-zone, mountPath: /etc/localtime, readOnly: true }
            - { name: l4t-release, mountPath: /etc/nv_tegra_release, readOnly: true }

      volumes:
        - name: config
          configMap: { name: tasuki }
        - name: secrets
          secret: { secretName: tasuki, defaultMode: 0440 }
        - name: node
          emptyDir: {}
        # This is not the package's /var/lib/tasuki, which has another owner and is deleted by a purge.
        - name: state
          hostPath: { path: /var/lib/tasuki-pod, type: DirectoryOrCreate }
        # For /tmp/argus_socket. A mount of the socket alone would be dead once Argus's daemon has restarted.
        - name: tmp
          hostPath: { path: /tmp, type: Directory }
        - name: time-zone
          hostPath: { path: /etc/localtime, type: File }
        - name: l4t-release
          hostPath: { path: /etc/nv_tegra_release, type: File }
