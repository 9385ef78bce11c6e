package script

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/keelson-io/keelson/internal/script/worker"
)

func newPool(t testing.TB) *Pool {
	p := new(Pool)
	t.Cleanup(func() { _ = p.Close() })
	return p
}

func mutation(body, object string) *worker.Call {
	return &worker.Call{
		Source: "function mutate({object, oldObject, user}) {\n" + body + "\n}", Function: worker.Mutate,
		Request: []byte(`{"user":{"username":"ann"}}`), Object: []byte(object), Old: []byte(`{"was":1}`), Timeout: time.Minute,
	}
}

// outcome returns the object that a call leaves, or its error.
func outcome(t *testing.T, p *Pool, call *worker.Call) string {
	answer, err := p.Run(t.Context(), Owner{}, call, nil)
	if err != nil {
		return err.Error()
	}
	return string(answer.Object)
}

func TestWhatAScriptLeavesOrWhyItFails(t *testing.T) {
	p := newPool(t)
	for _, c := range []struct{ body, object, want string }{
		{``, `{"a":[1,2.5,"x",null,true,{}]}`, ``},
		{`object.b = user.username + oldObject.was`, `{"a":1}`, `{"a":1,"b":"ann1"}`},
		{`return {c: [undefined], d: undefined}`, `{"a":1}`, `{"c":[null]}`},
		{`object.b = typeof object.a`, `{"a":9007199254740993}`, `{"a":9007199254740993,"b":"bigint"}`},
		{`object.a -= 1n; object.b++`, `{"a":9223372036854775807,"b":9007199254740990}`, `{"a":9223372036854775806,"b":9007199254740991}`},
		{`delete object.a; object.c = ["a" in object, Object.hasOwn(object, "b"), JSON.stringify({...object})]`, `{"a":1,"b":{"c":[{}]}}`,
			`{"b":{"c":[{}]},"c":[false,true,"{\"b\":{\"c\":[{}]}}"]}`},
		{`for (let i = 0; i < 1e4; i++) object["k" + i] = i; for (const k in object) if (k !== "k77") delete object[k]`, `{}`, `{"k77":77}`},
		{`object.constructor = object.toString = 1; object[2] = 3`, `{}`, `{"toString":1,"constructor":1,"2":3}`},
		{`object.a = 2 ** 60`, `{}`, `{"a":1152921504606846976}`},
		{`object.b = [object.x, object.c.length]`, `{"__proto__":{"x":1},"c":"\u2028é"}`, "{\"__proto__\":{\"x\":1},\"c\":\"\u2028é\",\"b\":[null,2]}"},
		{`object.a + 1`, `{"a":9007199254740993}`, `line 2: TypeError: Cannot mix BigInt and other types, use explicit conversions`},
		{`object.spec.size`, `{}`, `line 2: TypeError: Cannot read property 'size' of undefined`},
		{`x = 1`, `{}`, `line 2: ReferenceError: x is not defined`},
		{`throw {toString() { throw 1 }}`, `{}`, `line 2: it threw a value that has no text`},
		{`throw "a\nb\x1b"`, `{}`, `line 2: a b `},
		{`object.a = [{b: object.x * 2}]`, `{}`, `object.a[0].b is NaN, which JSON cannot hold`},
		{`object.a = new Map()`, `{}`, `object.a is neither a plain object nor an array, which are all that JSON can hold`},
		{`object.a = () => 1`, `{}`, `object.a is neither a plain object nor an array, which are all that JSON can hold`},
		{`object.a = object`, `{}`, `the object has grown past 3 MiB or 10000 levels; does it contain itself?`},
		{`object.a = Array(1e9)`, `{}`, `the object has grown past 3 MiB or 10000 levels; does it contain itself?`},
		{`return {get a() { throw Error("no") }}`, `{}`, `line 2: Error: no`},
		{`return true`, `{}`, `mutate must change the object in place and return nothing, or return the new object`},
		{`return Promise.resolve(object)`, `{}`, `mutate returned a promise; it must not be async`},
		{`return {}`, ``, `mutate left an object, but this operation has none`},
		{`if (true) {`, `{}`, `line 3, column 2: SyntaxError: Unexpected end of input`},
		{`let a; let a`, `{}`, `line 2, column 12: SyntaxError: Identifier 'a' has already been declared`},
		{`object.a = [typeof require, typeof fetch, typeof console, typeof setTimeout].join()`, `{}`, `{"a":"undefined,undefined,undefined,undefined"}`},
	} {
		if got := outcome(t, p, mutation(c.body, c.object)); got != c.want {
			t.Errorf("%s on %s:\n got %s\nwant %s", c.body, c.object, got, c.want)
		}
	}
}

func TestAValidatorRefusesOnlyByDenying(t *testing.T) {
	p := newPool(t)
	call := &worker.Call{Function: worker.Validate, Request: []byte(`{}`), Timeout: time.Minute, Source: `
		const validate = () => { deny("spec.a", "is odd"); deny("no"); for (let i = 0; i < 500; i++) warn("w".repeat(5000)) }`}
	answer, err := p.Run(t.Context(), Owner{}, call, nil)
	if err != nil {
		t.Fatal(err)
	}
	if want := []worker.Denial{{Field: "spec.a", Message: "is odd"}, {Message: "no"}}; !slices.Equal(answer.Denials, want) {
		t.Errorf("got %v", answer.Denials)
	}
	if len(answer.Warnings) != 100 || len(answer.Warnings[0]) != 1024 {
		t.Errorf("got %d warnings", len(answer.Warnings))
	}
	call.Source = `function validate() { return false }`
	if got := outcome(t, p, call); !strings.Contains(got, "call deny(field, message)") {
		t.Errorf("returning false gave %q", got)
	}
}

func TestNoRunSeesAnother(t *testing.T) {
	p := newPool(t)
	call := mutation(`
		const tag = strings => strings, pattern = /a/g
		object.seen = [globalThis.left, ({}).left, pattern.lastIndex, ++count, tag`+"`a`"+`.left]
		globalThis.left = Object.prototype.left = 1
		pattern.test("aa")`, `{}`)
	call.Source += "\nlet count = 0"
	for range 3 {
		if got := outcome(t, p, call); got != `{"seen":[null,null,0,1,null]}` {
			t.Fatal(got)
		}
	}
}

func TestACommentMakesNoOneReadAFile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "map")
	if err := os.WriteFile(file, []byte("no source map"), 0o600); err != nil {
		t.Fatal(err)
	}
	comment := "\n//# sourceMappingURL=" + filepath.ToSlash(file)
	call := mutation(fmt.Sprintf("object.a = eval(%q)", "1"+comment), `{}`)
	call.Source += comment
	if got := outcome(t, newPool(t), call); got != `{"a":1}` {
		t.Error(got)
	}
}

func TestARunawayFailsAloneAndThePoolGoesOn(t *testing.T) {
	const late, large, deep = "it ran for more than its 100ms", "it needs more memory than the 320 MiB", "nests too deeply"
	p := newPool(t)
	for body, want := range map[string]string{
		`for (;;) try { for (;;) {} } catch {}`:                   late,
		`/^(?=a)(a+)+$/.test("a".repeat(60) + "!")`:               late,
		`3n ** 100000000n`:                                        late,
		`"x".repeat(2 ** 32)`:                                     large,
		`new ArrayBuffer(2 ** 30)`:                                large,
		`const all = []; for (;;) all.push(new ArrayBuffer(1e7))`: large,
		`(function f() { try { f() } catch {} })()`:               "line 2: its calls nest more than 1000 deep",
		strings.Repeat("(", 200_000):                              "SyntaxError: Maximum nesting depth exceeded",
		`JSON.parse("[".repeat(1e6))`:                             deep,
	} {
		call := mutation(body, `{}`)
		if want == late {
			call.Timeout = 100 * time.Millisecond
		}
		if got := outcome(t, p, call); !strings.Contains(got, want) {
			t.Errorf("%.50s: got %q, want %q", body, got, want)
		}
	}
	if got := outcome(t, p, mutation(`object.a = new ArrayBuffer(48 << 20).byteLength`, `{}`)); got != `{"a":50331648}` {
		t.Error(got)
	}
}

func TestAScriptThatHangsLeavesWorkersForOthersAndEndsWithItsRequest(t *testing.T) {
	p := newPool(t)
	ctx, cancel := context.WithCancel(t.Context())
	var slow, hanging sync.WaitGroup
	for range 5 * share() {
		slow.Add(1)
		hanging.Go(func() {
			if _, err := p.Run(ctx, Owner{Script: "hangs"}, mutation(`for (;;) {}`, `{}`), slow.Done); !errors.Is(err, context.Canceled) {
				t.Errorf("got %v", err)
			}
		})
	}
	slow.Wait()
	if got := outcome(t, p, mutation(`object.a = 1`, `{}`)); got != `{"a":1}` {
		t.Error(got)
	}
	cancel()
	hanging.Wait()
}

func TestAWorkerThatWasKilledWhileIdleFailsNoRun(t *testing.T) {
	p := newPool(t)
	for range 2 {
		if got := outcome(t, p, mutation(`object.a = 1`, `{}`)); got != `{"a":1}` {
			t.Fatal(got)
		}
		if err := p.idle[0].command.Process.Kill(); err != nil {
			t.Fatal(err)
		}
	}
}

func TestTurnsKeepEveryLimitAndAreAllGivenBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const share = 2
		var all turns
		var mu sync.Mutex
		var runs sync.WaitGroup
		held, most, refused := map[any]int{}, map[int]int{}, 0
		count := func(owner Owner, by int) {
			mu.Lock()
			defer mu.Unlock()
			for level, key := range []any{owner, owner.Workspace, nil} {
				held[key] += by
				most[level] = max(most[level], held[key])
			}
		}
		dice := rand.New(rand.NewPCG(1, 2))
		for range 400 {
			owner, after, takes := Owner{dice.Int64N(4), fmt.Sprint(dice.IntN(3))}, dice.IntN(20_000), dice.IntN(2000)
			runs.Go(func() {
				time.Sleep(time.Duration(after) * time.Millisecond)
				if err := all.take(&waiter{ctx: t.Context(), timer: time.NewTimer(patience)}, owner, share); err != nil {
					mu.Lock()
					defer mu.Unlock()
					refused++
					return
				}
				count(owner, 1)
				time.Sleep(time.Duration(takes) * time.Millisecond)
				count(owner, -1)
				all.give(owner, share)
			})
		}
		runs.Wait()
		if most[0] != share || most[1] != 2*share || most[2] != 4*share || refused == 0 {
			t.Errorf("the most held were %v, and %d were refused", most, refused)
		}
		if all.all+len(all.byScript)+len(all.byWorkspace)+len(all.waiting) != 0 {
			t.Errorf("%d are left", all.all)
		}
	})
}

func BenchmarkRun(b *testing.B) {
	p, call := newPool(b), mutation(`if (!object.spec.image.startsWith("registry")) deny("spec.image", "is foreign"); object.spec.size ??= 1`,
		`{"metadata":{"name":"a","labels":{"app":"web"}},"spec":{"image":"registry.example.com/web","args":["--port","80"]}}`)
	for b.Loop() {
		if _, err := p.Run(b.Context(), Owner{}, call, nil); err != nil {
			b.Fatal(err)
		}
	}
}
