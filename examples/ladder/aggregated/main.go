// Command aggregated is the ladder's top rung: a whole API server built on k8s.io/apiserver, with an etcd of its own.
// It knows nothing of Keelson, and runs behind kube-apiserver just the same. apiservice.yaml registers it.
package main

import (
	"context"
	"errors"
	"log"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apiserver/pkg/endpoints/openapi"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/options"
	"k8s.io/apiserver/pkg/util/compatibility"
)

func main() {
	if err := run(server.SetupSignalContext()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	scheme := newScheme()
	codecs := serializer.NewCodecFactory(scheme)
	o := options.NewRecommendedOptions("/registry/"+v1.Group, codecs.LegacyCodec(v1))
	// Without these it needs no right but to have credentials and requests reviewed.
	o.Admission, o.CoreAPI, o.Features.EnablePriorityAndFairness = nil, nil, false
	o.AddFlags(pflag.CommandLine)
	pflag.Parse()

	// The certificate, and the authority for the APIService's caBundle, go to --cert-dir.
	err := o.SecureServing.MaybeDefaultWithSelfSignedCerts("greetings.default.svc", nil, nil)
	if err = errors.Join(append(o.Validate(), err)...); err != nil {
		return err
	}
	config := server.NewRecommendedConfig(codecs)
	config.EffectiveVersion = compatibility.DefaultBuildEffectiveVersion()
	config.OpenAPIConfig = server.DefaultOpenAPIConfig(definitions, openapi.NewDefinitionNamer(scheme))
	config.OpenAPIV3Config = server.DefaultOpenAPIV3Config(definitions, openapi.NewDefinitionNamer(scheme))
	if err := o.ApplyTo(config); err != nil {
		return err
	}
	api, err := config.Complete().New("greetings", server.NewEmptyDelegate())
	if err != nil {
		return err
	}
	group := server.NewDefaultAPIGroupInfo(v1.Group, scheme, metav1.ParameterCodec, codecs)
	if group.VersionedResourcesStorageMap[v1.Version], err = newStorage(scheme, config.RESTOptionsGetter); err != nil {
		return err
	}
	if err := api.InstallAPIGroup(&group); err != nil {
		return err
	}
	return api.PrepareRun().RunWithContext(ctx)
}
