#!/bin/sh
# Rewrites ../data from the Go types of k8s.io/api. Keep go.mod here at the releases that the product uses.
set -eu
cd "$(dirname "$0")"
trap 'rm -rf definitions' EXIT

stable=$(go list k8s.io/api/... | grep -E '/v[0-9]+$')

# scheduling/v1alpha3 is here because a stable type refers to it.
# shellcheck disable=SC2086
go tool openapi-gen --output-dir definitions --output-pkg "$(go list -m)/definitions" \
	--output-file definitions.go --report-filename /dev/null \
	$stable \
	k8s.io/api/scheduling/v1alpha3 \
	k8s.io/apimachinery/pkg/api/resource \
	k8s.io/apimachinery/pkg/apis/meta/v1 \
	k8s.io/apimachinery/pkg/runtime \
	k8s.io/apimachinery/pkg/util/intstr \
	k8s.io/apimachinery/pkg/version \
	k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1 \
	k8s.io/kube-aggregator/pkg/apis/apiregistration/v1

go run -gcflags='-N -l' . ../data
