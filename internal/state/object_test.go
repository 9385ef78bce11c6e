package state

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/keelson-io/keelson/storage"
)

func TestObjectsSortByTheBytesOfNamespaceSlashName(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func() (s string) {
		for range random.IntN(4) {
			s += string("-.0a"[random.IntN(4)])
		}
		return s
	}
	for range 5000 {
		a, b := &Object{Namespace: word(), Name: word()}, &Object{Namespace: word(), Name: word()}
		if got, want := compare(a, b), strings.Compare(a.Namespace+"/"+a.Name, b.Namespace+"/"+b.Name); got != want {
			t.Fatalf("%s against %s: got %d, want %d", describe(a), describe(b), got, want)
		}
	}
}

func FuzzContentSurvivesPacking(f *testing.F) {
	f.Add("app", "web", "spec.nodeName", strings.Repeat("n", 700), []byte("{}"))
	f.Add("", "", "x", "", []byte{})
	f.Fuzz(func(t *testing.T, label, value, field, fieldValue string, data []byte) {
		var c storage.Change
		c.Body, c.Index = Content{
			APIVersion: fieldValue, JSON: data, Labels: map[string]string{label: value}, Fields: map[string]string{field: fieldValue},
		}.pack()
		obj, err := unpack(&c)
		if err != nil {
			t.Fatal(err)
		}
		labels := obj.Labels()
		if string(obj.JSON()) != string(data) || !labels.Has(label) || labels.Get(label) != value || labels.Has(label+"x") ||
			obj.fields.Get(field) != fieldValue {
			t.Errorf("got %q with labels %q and fields %q", obj.JSON(), obj.labels, obj.fields)
		}
	})
}

func TestALargeObjectIsKeptCompressedAndDamageToItIsFound(t *testing.T) {
	data := []byte(strings.Repeat(`{"description":"long"}`, 1000))
	var c storage.Change
	c.Body, c.Index = Content{APIVersion: "a/v1", JSON: data, Compress: true}.pack()
	obj, err := unpack(&c)
	if err != nil || string(obj.JSON()) != string(data) || obj.APIVersion() != "a/v1" || cap(obj.body) > len(data)/10 {
		t.Fatalf("got %d bytes for %d, and %v", cap(c.Body), len(data), err)
	}
	c.Body = c.Body[:len(c.Body)/2]
	if _, err := unpack(&c); err == nil || !strings.Contains(err.Error(), "damaged") {
		t.Errorf("half of it gave %v", err)
	}
}

func FuzzDamagedBytesAreRefusedOrHarmless(f *testing.F) {
	f.Add([]byte{deflatedJSON, 0, 0xff, 0xff, 0xff, 0x7f, 1}, []byte{0})
	f.Add([]byte{plainJSON, 200}, []byte{0})
	f.Add([]byte{plainJSON, 0}, []byte{2, 0xff, 0xff, 0xff})
	f.Fuzz(func(t *testing.T, body, index []byte) {
		obj, err := unpack(&storage.Change{Body: body, Index: index})
		if err == nil && body[0] == plainJSON && len(obj.JSON())+len(obj.Labels().Get("a"))+len(obj.Field("b")) > len(body)+len(index) {
			t.Error("the object holds more than was stored")
		}
	})
}

func TestTheCacheStaysWithinItsBudgetAndKeepsWhatIsUsed(t *testing.T) {
	builds := map[*Object]int{}
	form := NewForm(NewCache(10*(100+slotOverhead)), func(obj *Object) (int64, int, error) {
		builds[obj]++
		return obj.Revision, 100, nil
	})
	objects := make([]*Object, 100)
	for i := range objects {
		objects[i] = &Object{Revision: int64(i)}
		for _, obj := range []*Object{objects[i], objects[0]} {
			if got, err := form.Of(obj); err != nil || got != obj.Revision {
				t.Fatalf("got %d, %v for %d", got, err, obj.Revision)
			}
		}
	}
	held := 0
	for _, obj := range objects {
		if _, ok := form.Cached(obj); ok {
			held++
		}
	}
	if held != 10 || builds[objects[0]] != 1 {
		t.Errorf("%d values are held, and the busy one was built %d times", held, builds[objects[0]])
	}
}
