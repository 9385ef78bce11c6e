package cri

import (
	"cmp"
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/keelson-io/keelson/internal/agent/engine"
)

func (r *runtime) Start(ctx context.Context, pod engine.Pod, spec engine.Spec) (engine.Run, error) {
	list, err := r.service.ListContainers(ctx, &api.ListContainersRequest{
		Filter: &api.ContainerFilter{LabelSelector: map[string]string{podUIDLabel: string(pod.UID)}},
	})
	if err != nil {
		return engine.Run{}, err
	}
	var id string
	for _, c := range list.GetContainers() {
		switch attempt := int32(c.GetMetadata().GetAttempt()); {
		case c.GetMetadata().GetName() != spec.Container.Name:
		case attempt == spec.Attempt && c.GetState() != api.ContainerState_CONTAINER_CREATED:
			id = c.GetId()
		default:
			// An earlier attempt, or this one as a crash left it: made, and never started.
			err = errors.Join(err, ignoreNotFound(r.service.RemoveContainer(ctx, &api.RemoveContainerRequest{ContainerId: c.GetId()})))
		}
	}
	// Given up half-way, a start would count as a failure of the container.
	whole := context.WithoutCancel(ctx)
	if id == "" && err == nil {
		if id, err = r.create(ctx, pod, spec, list.GetContainers()); err == nil {
			_, err = r.service.StartContainer(whole, &api.StartContainerRequest{ContainerId: id})
		}
	}
	if id == "" {
		return engine.Run{}, err
	}
	state, stateErr := r.status(whole, id)
	if stateErr != nil || state.GetState() == api.ContainerState_CONTAINER_CREATED {
		return engine.Run{}, cmp.Or(err, stateErr, errors.New("the container was made, but has not started"))
	}
	began := time.Unix(0, cmp.Or(state.GetStartedAt(), state.GetCreatedAt()))
	return engine.Run{ID: r.scheme + id, ImageID: state.GetImageRef(), Began: began}, nil
}

func (r *runtime) status(ctx context.Context, id string) (*api.ContainerStatus, error) {
	answer, err := r.service.ContainerStatus(ctx, &api.ContainerStatusRequest{ContainerId: id})
	return answer.GetStatus(), err
}

func (r *runtime) create(ctx context.Context, pod engine.Pod, spec engine.Spec, siblings []*api.Container) (string, error) {
	_, sandbox, err := r.sandboxes(ctx, pod.UID)
	if err != nil {
		return "", err
	} else if sandbox == nil {
		return "", engine.ErrUnprepared
	}
	around := r.sandboxConfig(pod, sandbox.GetMetadata().GetAttempt())
	image, err := r.image(ctx, spec, around)
	if err != nil {
		return "", err
	}
	config, err := containerConfig(pod, spec, image)
	if err != nil {
		return "", &engine.Failure{Reason: "CreateContainerConfigError", Err: err}
	}
	if target := targetOf(pod.Pod, spec.Container.Name); target != "" {
		options := config.GetLinux().GetSecurityContext().GetNamespaceOptions()
		options.Pid = api.NamespaceMode_TARGET
		for _, c := range siblings {
			if c.GetMetadata().GetName() == target && c.GetState() == api.ContainerState_CONTAINER_RUNNING {
				options.TargetId = c.GetId()
			}
		}
	}
	made, err := r.service.CreateContainer(ctx, &api.CreateContainerRequest{PodSandboxId: sandbox.GetId(), Config: config, SandboxConfig: around})
	return made.GetContainerId(), err
}

// targetOf returns the container whose processes an ephemeral one is to see, if any.
func targetOf(pod *corev1.Pod, name string) string {
	for _, c := range pod.Spec.EphemeralContainers {
		if c.Name == name {
			return c.TargetContainerName
		}
	}
	return ""
}
