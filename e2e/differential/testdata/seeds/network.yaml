apiVersion: v1
kind: Service
spec: {selector: {app: web}, ports: [{port: 80}]}
---
apiVersion: v1
kind: Service
spec:
  type: ClusterIP
  clusterIP: 10.96.0.20
  clusterIPs: [10.96.0.20]
  ipFamilies: [IPv4]
  ipFamilyPolicy: SingleStack
  externalIPs: [192.0.2.1]
  sessionAffinity: ClientIP
  sessionAffinityConfig: {clientIP: {timeoutSeconds: 600}}
  ports: [{name: web, port: 80, targetPort: web, appProtocol: http}, {name: dns, port: 53, protocol: UDP}]
---
apiVersion: v1
kind: Service
spec: {clusterIP: None}
---
apiVersion: v1
kind: Service
spec: {clusterIP: None, selector: {app: web}, publishNotReadyAddresses: true, ports: [{port: 80}]}
---
apiVersion: v1
kind: Service
spec: {type: ExternalName, externalName: web.example.com}
---
apiVersion: v1
kind: Service
spec: {type: NodePort, externalTrafficPolicy: Cluster, ports: [{port: 80, protocol: TCP, nodePort: 30070}]}
---
apiVersion: v1
kind: Service
spec:
  type: LoadBalancer
  externalTrafficPolicy: Local
  healthCheckNodePort: 30080
  allocateLoadBalancerNodePorts: true
  loadBalancerClass: example.com/balancer
  loadBalancerIP: 192.0.2.1
  loadBalancerSourceRanges: [192.0.2.0/24]
  ports: [{port: 443}]
---
apiVersion: v1
kind: Service
spec: {type: LoadBalancer, ports: [{port: 443}]}
status:
  loadBalancer:
    ingress: [{ip: 192.0.2.1, ipMode: VIP, ports: [{port: 443, protocol: TCP}]}, {hostname: web.example.com}]
---
apiVersion: v1
kind: Endpoints
subsets:
- addresses: [{ip: 192.0.2.1, hostname: web-0, nodeName: node-a}]
  notReadyAddresses: [{ip: 192.0.2.2}]
  ports: [{name: web, port: 80, protocol: TCP}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
addressType: IPv4
endpoints: [{addresses: [192.0.2.1], hostname: web-0, nodeName: node-a, zone: east, conditions: {ready: true}}]
ports: [{name: web, port: 80, protocol: TCP}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
addressType: IPv6
endpoints: [{addresses: ["2001:db8::1"]}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
addressType: FQDN
endpoints: [{addresses: [web.example.com]}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
spec:
  ingressClassName: edge
  tls: [{hosts: [web.example.com], secretName: web}]
  rules:
  - host: web.example.com
    http:
      paths:
      - {path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
      - {path: /api, pathType: Exact, backend: {service: {name: api, port: {name: web}}}}
      - {path: /files, pathType: ImplementationSpecific, backend: {resource: {apiGroup: example.com, kind: Bucket, name: files}}}
status:
  loadBalancer: {ingress: [{ip: 192.0.2.1, ports: [{port: 443, protocol: TCP}]}, {hostname: web.example.com}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
spec: {defaultBackend: {service: {name: web, port: {name: web}}}, rules: [{host: "*.example.com"}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
spec: {defaultBackend: {resource: {apiGroup: example.com, kind: Bucket, name: files}}}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
spec:
  controller: example.com/edge
  parameters: {apiGroup: example.com, kind: Settings, name: edge, scope: Namespace, namespace: other}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
spec: {controller: example.com/edge, parameters: {kind: Settings, name: edge, scope: Cluster}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
spec:
  podSelector: {$each: LabelSelector}
  policyTypes: [Ingress, Egress]
  ingress:
  - ports: &ports [{protocol: TCP, port: 80, endPort: 90}]
    from: &peers
    - ipBlock: {cidr: 192.0.2.0/24, except: [192.0.2.0/28]}
    - {podSelector: {matchLabels: {app: web}}, namespaceSelector: {matchLabels: {team: web}}}
  egress: [{ports: *ports, to: *peers}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
spec: {egress: [{ports: [{port: dns}]}]}
---
apiVersion: networking.k8s.io/v1
kind: IPAddress
metadata: {name: 192.0.2.1}
spec: {parentRef: {group: example.com, resource: gateways, namespace: other, name: edge}}
---
apiVersion: networking.k8s.io/v1
kind: IPAddress
metadata: {name: "2001:db8::1"}
spec: {parentRef: {resource: nodes, name: node-a}}
---
apiVersion: networking.k8s.io/v1
kind: ServiceCIDR
spec: {cidrs: [10.200.0.0/24]}
---
apiVersion: networking.k8s.io/v1
kind: ServiceCIDR
spec: {cidrs: [10.201.0.0/24, "2001:db8:1::/112"]}
