# Nothing reaches a worker. Pods reach DNS, the public internet, and the namespaces that you label.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: longshift
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
      ports:
        - {protocol: UDP, port: 53}
        - {protocol: TCP, port: 53}
    - to: # Temporal, Postgres, a collector or a model server in the cluster.
        - namespaceSelector:
            matchLabels: {longshift/serves: "true"}
    - to: # For a server at a private address outside the cluster, add its block.
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
        - ipBlock:
            cidr: 2000::/3
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: longshift-api
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/component: api}
  policyTypes: [Ingress]
  ingress:
    - from: # Your ingress controller, and programs that call the API.
        - namespaceSelector:
            matchLabels: {longshift/calls: "true"}
      ports:
        - {port: http}
