apiVersion: v2
name: keelson
description: Replicas of Keelson, a Kubernetes-compatible control plane, on PostgreSQL
version: 0.1.0
