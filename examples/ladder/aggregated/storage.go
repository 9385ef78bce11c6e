package main

import (
	"context"
	"net/http"

	"github.com/coder/websocket"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage/names"
)

func newStorage(scheme *runtime.Scheme, options generic.RESTOptionsGetter) (map[string]rest.Storage, error) {
	rules, resource := strategy{scheme, names.SimpleNameGenerator}, v1.WithResource("greetings").GroupResource()
	store := &registry.Store{
		NewFunc:                  func() runtime.Object { return &Greeting{} },
		NewListFunc:              func() runtime.Object { return &GreetingList{} },
		DefaultQualifiedResource: resource, SingularQualifiedResource: v1.WithResource("greeting").GroupResource(),
		CreateStrategy: rules, UpdateStrategy: rules, DeleteStrategy: rules,
		TableConvertor: rest.NewDefaultTableConvertor(resource),
	}
	err := store.CompleteWithOptions(&generic.StoreOptions{RESTOptions: options})
	return map[string]rest.Storage{"greetings": store, "greetings/chat": chat{store}}, err
}

type strategy struct {
	runtime.ObjectTyper
	names.NameGenerator
}

func (strategy) NamespaceScoped() bool                                            { return true }
func (strategy) AllowCreateOnUpdate(context.Context) bool                         { return false }
func (strategy) AllowUnconditionalUpdate(context.Context) bool                    { return false }
func (strategy) Canonicalize(runtime.Object)                                      {}
func (strategy) PrepareForCreate(context.Context, runtime.Object)                 {}
func (strategy) PrepareForUpdate(context.Context, runtime.Object, runtime.Object) {}
func (strategy) WarningsOnCreate(context.Context, runtime.Object) []string        { return nil }
func (strategy) WarningsOnUpdate(context.Context, runtime.Object, runtime.Object) []string {
	return nil
}

func (s strategy) ValidateUpdate(ctx context.Context, obj, _ runtime.Object) field.ErrorList {
	return s.Validate(ctx, obj)
}

func (strategy) Validate(_ context.Context, obj runtime.Object) field.ErrorList {
	switch spec, at := obj.(*Greeting).Spec, field.NewPath("spec", "name"); spec.Name {
	case "":
		return field.ErrorList{field.Required(at, "")}
	case spec.Salutation:
		return field.ErrorList{field.Invalid(at, spec.Name, "must differ from the salutation")}
	}
	return nil
}

// chat is what no lower rung can have: a subresource that speaks its own protocol. It answers each WebSocket message.
type chat struct{ store *registry.Store }

func (chat) New() runtime.Object                               { return &Greeting{} }
func (chat) Destroy()                                          {}
func (chat) ConnectMethods() []string                          { return []string{http.MethodGet} }
func (chat) NewConnectOptions() (runtime.Object, bool, string) { return nil, false, "" }

func (c chat) Connect(ctx context.Context, name string, _ runtime.Object, _ rest.Responder) (http.Handler, error) {
	obj, err := c.store.Get(ctx, name, &metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	who, _ := request.UserFrom(ctx)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, err := websocket.Accept(w, r, nil)
		if err != nil {
			return // Accept has answered.
		}
		defer func() { _ = conn.CloseNow() }()
		for err == nil {
			var said []byte
			if _, said, err = conn.Read(ctx); err == nil {
				err = conn.Write(ctx, websocket.MessageText, []byte(obj.(*Greeting).Spec.Salutation+", "+who.GetName()+": "+string(said)))
			}
		}
	}), nil
}
