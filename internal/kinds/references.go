package kinds

import "github.com/keelson-io/keelson/kind"

// The references of the built-in kinds are declared here, for clients to read. None is checked on a write: a Pod may
// be made before its Secret. The node authorizer has a walk of its own over a Pod's Go struct, since it runs on the
// request path and also knows the names that are made up by rule; a test holds the two equal.

const (
	accounts    = "serviceaccounts"
	claims      = "persistentvolumeclaims"
	configMaps  = "configmaps"
	secrets     = "secrets"
	services    = "services"
	volumes     = "persistentvolumes"
	deviceClass = "deviceclasses.resource.k8s.io"
	deviceClaim = "resourceclaims.resource.k8s.io"
)

type references []kind.Reference

func (r references) add(field string, to ...string) references {
	return append(r, kind.Reference{Field: field, To: to})
}

// referencesOf returns the declarations of a stored kind.
func referencesOf(k *kind.Kind) (r references) {
	switch k.Kind {
	case "Pod":
		return r.podSpec("spec.").environment("spec.ephemeralContainers[*].").
			add("status.resourceClaimStatuses[*].resourceClaimName", deviceClaim).
			add("status.extendedResourceClaimStatus.resourceClaimName", deviceClaim)
	case "PodTemplate":
		return r.podSpec("template.spec.")
	case "DaemonSet", "Deployment", "Job", "ReplicaSet", "ReplicationController":
		return r.podSpec("spec.template.spec.")
	case "StatefulSet":
		return r.podSpec("spec.template.spec.").add("spec.serviceName", services)
	case "CronJob":
		return r.podSpec("spec.jobTemplate.spec.template.spec.")
	case "HorizontalPodAutoscaler":
		return r.add("spec.scaleTargetRef")
	case "ServiceAccount":
		return r.add("secrets[*]", secrets).add("imagePullSecrets[*]", secrets)
	case "RoleBinding", "ClusterRoleBinding":
		return r.add("roleRef").add("subjects[*]", accounts)
	case "ResourceClaim":
		return r.deviceRequests("spec.")
	case "ResourceClaimTemplate":
		return r.deviceRequests("spec.spec.")
	}
	return r.network(k.Kind).storage(k.Kind).extension(k.Kind)
}

func (r references) podSpec(at string) references {
	volume := at + "volumes[*]."
	r = r.environment(at+"initContainers[*].").environment(at+"containers[*].").
		add(at+"imagePullSecrets[*]", secrets).
		add(volume+"secret.secretName", secrets).
		add(volume+"configMap", configMaps).
		add(volume+"persistentVolumeClaim.claimName", claims).
		add(volume+"projected.sources[*].secret", secrets).
		add(volume+"projected.sources[*].configMap", configMaps).
		add(volume+"csi.nodePublishSecretRef", secrets).
		add(volume+"azureFile.secretName", secrets)
	return r.driverSecrets(volume).
		add(at+"resourceClaims[*].resourceClaimName", deviceClaim).
		add(at+"resourceClaims[*].resourceClaimTemplateName", "resourceclaimtemplates.resource.k8s.io").
		add(at+"serviceAccountName", accounts).
		add(at+"priorityClassName", "priorityclasses.scheduling.k8s.io").
		add(at+"runtimeClassName", "runtimeclasses.node.k8s.io").
		add(at+"nodeName", "nodes")
}

func (r references) environment(container string) references {
	return r.add(container+"env[*].valueFrom.secretKeyRef", secrets).add(container+"env[*].valueFrom.configMapKeyRef", configMaps).
		add(container+"envFrom[*].secretRef", secrets).add(container+"envFrom[*].configMapRef", configMaps)
}

func (r references) driverSecrets(volume string) references {
	for _, driver := range []string{"cephfs", "cinder", "flexVolume", "iscsi", "rbd", "scaleIO", "storageos"} {
		r = r.add(volume+driver+".secretRef", secrets)
	}
	return r
}

func (r references) deviceRequests(at string) references {
	return r.add(at+"devices.requests[*].exactly.deviceClassName", deviceClass).
		add(at+"devices.requests[*].firstAvailable[*].deviceClassName", deviceClass)
}

func (r references) network(kindName string) references {
	switch kindName {
	case "Endpoints":
		return r.add("metadata.name", services).
			add("subsets[*].addresses[*].targetRef").add("subsets[*].notReadyAddresses[*].targetRef")
	case "EndpointSlice":
		return r.add("endpoints[*].targetRef")
	case "Ingress":
		for _, backend := range []string{"spec.defaultBackend.", "spec.rules[*].http.paths[*].backend."} {
			r = r.add(backend+"service", services).add(backend + "resource")
		}
		return r.add("spec.tls[*].secretName", secrets).add("spec.ingressClassName", "ingressclasses.networking.k8s.io")
	case "IngressClass":
		return r.add("spec.parameters")
	case "IPAddress":
		return r.add("spec.parentRef")
	}
	return r
}

func (r references) storage(kindName string) references {
	const class, attributes = "storageclasses.storage.k8s.io", "volumeattributesclasses.storage.k8s.io"
	switch kindName {
	case "PersistentVolumeClaim":
		return r.add("spec.volumeName", volumes).add("spec.storageClassName", class).
			add("spec.volumeAttributesClassName", attributes).add("spec.dataSourceRef")
	case "PersistentVolume":
		for _, use := range []string{"controllerPublish", "controllerExpand", "nodeStage", "nodePublish", "nodeExpand"} {
			r = r.add("spec.csi."+use+"SecretRef", secrets)
		}
		return r.driverSecrets("spec.").add("spec.claimRef", claims).add("spec.storageClassName", class).
			add("spec.volumeAttributesClassName", attributes)
	case "VolumeAttachment":
		return r.add("spec.source.persistentVolumeName", volumes).add("spec.nodeName", "nodes")
	case "CSIStorageCapacity":
		return r.add("storageClassName", class)
	}
	return r
}

func (r references) extension(kindName string) references {
	switch kindName {
	case "APIService":
		return r.add("spec.service", services)
	case "CustomResourceDefinition":
		return r.add("spec.conversion.webhook.clientConfig.service", services)
	case "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration":
		return r.add("webhooks[*].clientConfig.service", services)
	case "MutatingAdmissionPolicyBinding":
		return r.add("spec.policyName", "mutatingadmissionpolicies.admissionregistration.k8s.io")
	case "ValidatingAdmissionPolicyBinding":
		return r.add("spec.policyName", "validatingadmissionpolicies.admissionregistration.k8s.io")
	case "FlowSchema":
		return r.add("spec.priorityLevelConfiguration", "prioritylevelconfigurations.flowcontrol.apiserver.k8s.io")
	}
	return r
}
