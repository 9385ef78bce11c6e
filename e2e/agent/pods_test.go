//go:build scenario && linux

package agent

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/internal/testenv"
)

// A log has stdout and stderr in no certain order, so a script that writes to both joins them first.
func TestPodsDoWhatTheirSpecsSay(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) {
		cases := map[string]func(*testing.T, *site){
			"order": order, "inputs": inputs, "missing input": missingInput, "crash loop": crashLoop, "probes": probes,
			"graceful stop": gracefulStop, "streams": streams, "long log": longLog, "unsupported": unsupported,
			"confinement": confinement,
		}
		if s.containerd != nil {
			cases["confinement"], cases["images"] = isolation, images
		}
		// They mostly wait, so they run together whatever the number of cores.
		var all sync.WaitGroup
		for name, test := range cases {
			all.Go(func() { t.Run(name, func(t *testing.T) { test(t, s) }) })
		}
		all.Wait()
	})
}

func order(t *testing.T, s *site) {
	s.create(t, "order", `
		restartPolicy: OnFailure
		initContainers:
		- {name: flaky, args: ["echo flaky >>/shared/order; [ -e /shared/tried ] || { touch /shared/tried; exit 1; }"]}
		- name: sidecar
		  restartPolicy: Always
		  args: ["trap 'echo sidecar stops >>/shared/order; exit' TERM; sleep 1; echo sidecar >>/shared/order; while :; do sleep 0.1; done"]
		  startupProbe: {exec: {command: [grep, sidecar, /shared/order]}, periodSeconds: 1, timeoutSeconds: 30, failureThreshold: 100}
		containers: [{name: main, args: ["echo main >>/shared/order; echo -n all done >/dev/termination-log"]}]`)
	pod := s.await(t, "order", "phase: Succeeded", "message: all done", "reason: PodCompleted")
	if got := s.read(pod, "order"); got != "flaky\nflaky\nsidecar\nmain\nsidecar stops\n" {
		t.Errorf("the order was:\n%s", got)
	}
}

func inputs(t *testing.T, s *site) {
	s.sh(t, `kubectl create configmap settings --from-literal mode=fast --from-literal gone=soon
		kubectl create secret generic login --from-literal password=sesame`)
	s.create(t, "inputs", `
		hostAliases: [{ip: 192.0.2.9, hostnames: [db]}]
		volumes:
		- {name: settings, configMap: {name: settings}}
		- {name: login, secret: {secretName: login, defaultMode: 0400, items: [{key: password, path: deep/pw}]}}
		- {name: self, downwardAPI: {items: [{path: labels, fieldRef: {fieldPath: metadata.labels}}]}}
		containers:
		- name: c
		  args: ["exec 2>&1; echo arg=$(BOTH); env; cat /etc/settings/mode /shared/login/deep/pw /self/labels /etc/one.conf /etc/hosts; touch /self/x;
		    cp /var/run/secrets/kubernetes.io/serviceaccount/token /shared; exec sleep 1000"]
		  resources: {requests: {cpu: 250m}}
		  envFrom: [{prefix: SET_, configMapRef: {name: settings}}, {secretRef: {name: absent, optional: true}}]
		  env:
		  - {name: PASSWORD, valueFrom: {secretKeyRef: {name: login, key: password}}}
		  - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
		  - {name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
		  - {name: CPU, valueFrom: {resourceFieldRef: {resource: requests.cpu, divisor: 1m}}}
		  - {name: BOTH, value: "$(SET_mode)@$(NODE)"}
		  volumeMounts:
		  - {name: settings, mountPath: /etc/settings}
		  - {name: settings, mountPath: /etc/one.conf, subPath: gone}
		  - {name: login, mountPath: /shared/login}
		  - {name: self, mountPath: /self}`)
	pod := s.await(t, "inputs", ready)
	eventually(t, "the container has its token", func() bool { return s.read(pod, "token") != "" })
	s.shows(t, "kubectl logs inputs", "arg=fast@edge\n", "PASSWORD=sesame\n", "IP="+pod.Status.PodIP+"\n", "CPU=250\n",
		"KUBERNETES_SERVICE_HOST="+serverIP, `fastsesamecolour="red"soon`, "192.0.2.9\tdb", "Read-only file system")
	review, err := s.client.AuthenticationV1().TokenReviews().Create(t.Context(),
		&authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: s.read(pod, "token")}}, metav1.CreateOptions{})
	testenv.Must(t, err)
	wantIn(t, fmt.Sprint(review.Status.User), "system:serviceaccount:default:default", string(pod.UID))

	s.sh(t, `kubectl patch configmap settings -p '{"data": {"mode": "safe", "gone": null}}'; kubectl label pod inputs --overwrite colour=blue`)
	eventually(t, "the files have changed", func() bool {
		// A read that meets the change may fail.
		output, _ := s.server.run(s.command("kubectl exec inputs -- sh -c 'ls /etc/settings; cat /etc/settings/mode /self/labels'"))
		return output == "mode\nsafecolour=\"blue\""
	})
}

func missingInput(t *testing.T, s *site) {
	s.create(t, "missing", `{restartPolicy: Never, containers: [{name: c, args: ["exit $code"], envFrom: [configMapRef: {name: late}]}]}`)
	s.await(t, "missing", "CreateContainerConfigError", `configmap "late" not found`)
	s.sh(t, "kubectl create configmap late --from-literal code=9")
	s.await(t, "missing", "phase: Failed", "exitCode: 9")
}

func crashLoop(t *testing.T, s *site) {
	s.create(t, "loop", `containers: [{name: c, args: ["echo out of luck; exit 5"], terminationMessagePolicy: FallbackToLogsOnError}]`)
	s.create(t, "typo", `{restartPolicy: Never, containers: [{name: c, command: [no-such-program]}]}`)
	s.await(t, "loop", "CrashLoopBackOff", "exitCode: 5", "out of luck", "phase: Running")
	s.shows(t, "kubectl logs loop --previous", "out of luck")
	s.await(t, "typo", "phase: Failed", "StartError", "no-such-program")
}

func probes(t *testing.T, s *site) {
	s.create(t, "probes", `
		terminationGracePeriodSeconds: 1
		containers:
		- name: c
		  args: ["touch /shared/alive; exec busybox httpd -f -p 8081 -h /shared"]
		  ports: [{name: web, containerPort: 8081}]
		  startupProbe: {tcpSocket: {port: web}, periodSeconds: 1, failureThreshold: 100}
		  readinessProbe: {httpGet: {port: web, path: /ready}, periodSeconds: 1, failureThreshold: 1, timeoutSeconds: 30}
		  livenessProbe: {exec: {command: [ls, /shared/alive]}, periodSeconds: 1, failureThreshold: 1, timeoutSeconds: 30}`)
	pod := s.await(t, "probes", "started: true", "HTTP status 404")
	writeFile(t, s.shared(pod, "ready"), "through the proxy")
	s.await(t, "probes", ready)
	s.shows(t, "kubectl get --raw /api/v1/namespaces/default/pods/probes:8081/proxy/ready", "through the proxy")
	testenv.Must(t, os.Remove(s.shared(pod, "alive")))
	s.await(t, "probes", ready, "restartCount: 1", "liveness probe failed: exit code")
}

func gracefulStop(t *testing.T, s *site) {
	s.create(t, "graceful", `
		containers:
		- name: polite
		  args: ["trap 'echo term >>/shared/order; exit 0' TERM; while :; do sleep 0.1; done"]
		  lifecycle:
		    postStart: {exec: {command: [sh, -c, "echo postStart >>/shared/order"]}}
		    preStop: {exec: {command: [sh, -c, "sleep 0.5; echo preStop >>/shared/order"]}}
		- name: stubborn
		  args: ["trap '' TERM; touch /shared/deaf; while :; do sleep 0.1; done"]
		  readinessProbe: {exec: {command: [ls, /shared/deaf]}, periodSeconds: 1, timeoutSeconds: 30}`)
	pod := s.await(t, "graceful", ready)
	// The finalizer keeps the Pod's last status in sight. The second deletion cuts the grace short.
	s.sh(t, `kubectl patch pod graceful -p '{"metadata": {"finalizers": ["example.com/look"]}}'
		kubectl delete pod graceful --wait=false --grace-period 1000`)
	s.await(t, "graceful", "exitCode: 0", "phase: Running")
	s.sh(t, "kubectl delete pod graceful --wait=false --grace-period 1")
	s.await(t, "graceful", "exitCode: 137", "phase: Failed")
	if got := s.read(pod, "order"); got != "postStart\npreStop\nterm\n" {
		t.Errorf("the order was:\n%s", got)
	}
	s.sh(t, `kubectl patch pod graceful -p '{"metadata": {"finalizers": null}}'; kubectl wait --for delete pod/graceful --timeout 2m`)
}

func streams(t *testing.T, s *site) {
	s.create(t, "streams", `
		restartPolicy: Never
		containers: [{name: c, stdin: true, stdinOnce: true, args: ["read word; echo got $word; sleep 1"]}]`)
	s.await(t, "streams", ready)
	wantIn(t, s.sh(t, `head -c 3000000 /dev/urandom >sent; kubectl cp sent streams:/shared/file; kubectl cp streams:shared/file back; cmp sent back
		kubectl exec streams -- sh -c 'echo out >/dev/stdout; echo err >&2; sleep 1000 >/dev/null 2>&1 &' 2>errors; sed s/^/stderr:/ errors
		script -qec 'kubectl exec -it streams -- tty' /dev/null </dev/null
		kubectl debug streams --image %s --container helper --target c --profile baseline -- sh -c 'echo helping'`, image),
		"out\n", "stderr:err\n", "/dev/pts/")
	s.await(t, "streams", "name: helper", "reason: Completed")
	wantIn(t, s.sh(t, "kubectl logs streams -c helper"), "helping")
	eventually(t, "the Pod has figures", func() bool {
		output, _ := s.server.run(s.command("kubectl get --raw '/api/v1/nodes/edge/report?maxAge=0s' >/dev/null; kubectl top pod streams"))
		return strings.Contains(output, "Mi")
	})
	wantIn(t, s.sh(t, "echo this | kubectl attach -i streams -c c"), "got this")
	s.await(t, "streams", "phase: Succeeded")
}

func longLog(t *testing.T, s *site) {
	const lines = 1200
	s.create(t, "long", fmt.Sprintf(`containers: [{name: c, args: ["for n in $(seq %d); do printf %%010000d $n; echo; done; exec sleep 1000"]}]`, lines))
	pod := s.await(t, "long", ready)
	eventually(t, "the log is rotated", func() bool {
		_, err := os.Stat(filepath.Join(s.dir, "node", "pods", string(pod.UID), "logs", "c", "0.log.1"))
		return err == nil
	})
	eventually(t, "the log is whole", func() bool { return s.sh(t, "kubectl logs long | wc -c") == fmt.Sprintln(lines*10001) })
	wantIn(t, s.sh(t, "kubectl logs long --tail 2 | sed s/^0*//"), "1199\n1200\n")
}

func unsupported(t *testing.T, s *site) {
	s.create(t, "claim", `{volumes: [{name: disk, persistentVolumeClaim: {claimName: disk}}], containers: [{name: c, args: [sleep 1000]}]}`)
	s.await(t, "claim", "phase: Pending", "reason: Unsupported", "the volume disk is none of", "type: keelson.dev/Supported")
	s.create(t, "subpath", `containers: [{name: c, args: [sleep 1000], volumeMounts: [{name: shared, mountPath: /sub, subPath: link}]}]`)
	s.await(t, "subpath", "phase: Pending", "cannot be mounted with a subPath")
}

// confinement is about the process runtime.
func confinement(t *testing.T, s *site) {
	node := filepath.Join(s.dir, "node")
	// Only the agent's own precautions are to stand in the way.
	for _, dir := range []string{s.dir, filepath.Dir(s.dir)} {
		testenv.Must(t, os.Chmod(dir, 0o755))
	}
	s.sh(t, "mkdir -m 755 bait; cp $(command -v id) bait/id; chmod 4755 bait/id")
	s.create(t, "curious", fmt.Sprintf(`
		restartPolicy: Never
		containers:
		- name: c
		  env: [{name: NODE, value: %s}, {name: GODEBUG, value: inittrace=1}]
		  resources: {limits: {memory: 1Gi}}
		  args: ["exec 2>&1; echo uid=$(id -u) setuid=$(${NODE%%/*}/bait/id -u) groups=$(id -G). inherited=$OF_THE_AGENT.; ln -s $NODE/node.pem /shared/link;
		    cat $NODE/node.pem /shared/link /shared/../../../../node.pem /proc/1/cwd/../../node.pem /proc/1/root$NODE/node.pem;
		    ls -l /proc/self/fd; kill -9 1; true"]`, node))
	s.await(t, "curious", "phase: Succeeded", "limits are not enforced")
	output := s.sh(t, "kubectl logs curious")
	wantIn(t, output, "uid=65534 setuid=65534 groups=65534. inherited=.", "2 -> pipe", "not permitted")
	if strings.Contains(output, "BEGIN") || strings.Contains(output, "left-open") || strings.Count(output, "cat:") != 5 {
		t.Errorf("the Pod got further than it may:\n%s", output)
	}

	// An init container lays a link where the next one has a volume mounted.
	s.create(t, "trap", fmt.Sprintf(`
		restartPolicy: Never
		volumes: [{name: other}]
		initContainers: [{name: lay, args: ["ln -s %s/bait /shared/link"]}]
		containers: [{name: c, args: ["touch /shared/link/made/file"], volumeMounts: [{name: other, mountPath: /shared/link/made}]}]`, s.dir))
	s.await(t, "trap", "phase: Succeeded")
	if _, err := os.Lstat(filepath.Join(s.dir, "bait", "made")); err == nil {
		t.Error("a Pod had the agent make a folder on the host")
	}

	for name, spec := range map[string]string{
		"root":       `{securityContext: {runAsUser: 0}, containers: [{name: c, args: [id]}]}`,
		"privileged": `containers: [{name: c, args: [id], securityContext: {privileged: true}}]`,
		"hostpath":   `{volumes: [{name: v, hostPath: {path: ` + node + `}}], containers: [{name: c, args: [id]}]}`,
		"imageonly":  `containers: [{name: c}]`,
	} {
		s.create(t, name, spec)
		s.await(t, name, "phase: Pending", "waiting: message:", "reason: Unsupported")
	}
	// The agent's own port is on the same host, but is not the Pod's.
	s.create(t, "neighbour", `containers: [{name: c, args: [sleep 1000]}]`)
	s.await(t, "neighbour", ready)
	wantIn(t, s.sh(t, "! kubectl get --raw /api/v1/namespaces/default/pods/https:neighbour:10250/proxy/"), "listens on port 10250")
}

// isolation is about containers.
func isolation(t *testing.T, s *site) {
	s.create(t, "locked", `
		restartPolicy: Never
		securityContext: {runAsUser: 1000, runAsGroup: 2000, fsGroup: 3000, seccompProfile: {type: RuntimeDefault}}
		dnsPolicy: None
		dnsConfig: {nameservers: [192.0.2.53]}
		containers:
		- name: c
		  securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
		  args: ["exec 2>&1; id; hostname; touch /tmp/x; cat /proc/self/status /proc/mounts /etc/resolv.conf"]`)
	s.await(t, "locked", "phase: Succeeded", "podIP: 10.88.0.")
	wantIn(t, s.sh(t, "kubectl logs locked"), "uid=1000 gid=2000", "3000\nlocked\n", "Read-only file system", "NoNewPrivs:\t1", "Seccomp:\t2",
		"CapBnd:\t0000000000000000", "/proc/sys proc ro", "nameserver 192.0.2.53")
	s.create(t, "nonroot", `{securityContext: {runAsNonRoot: true}, containers: [{name: c}]}`)
	s.await(t, "nonroot", "CreateContainerConfigError", "would run as root")
	s.create(t, "greedy", `
		restartPolicy: Never
		containers: [{name: c, command: [dd, if=/dev/zero, of=/dev/null, bs=200M, count=1], resources: {limits: {memory: 32Mi}}}]`)
	s.await(t, "greedy", "phase: Failed", "exitCode: 137")
	writeFile(t, filepath.Join(s.dir, "of-the-host", "file"), "from the host")
	s.create(t, "hostly", `
		hostNetwork: true
		restartPolicy: Never
		volumes: [{name: v, hostPath: {path: `+s.dir+`/of-the-host, type: Directory}}]
		containers: [{name: c, args: ["cat /v/file; ip address"], volumeMounts: [{name: v, mountPath: /v}]}]`)
	s.await(t, "hostly", "phase: Succeeded", "podIP: "+nodeIP)
	wantIn(t, s.sh(t, "kubectl logs hostly"), "from the host", nodeIP)
}

func images(t *testing.T, s *site) {
	const private = registryAddress + "/private:1"
	s.create(t, "pulled", `{imagePullSecrets: [name: registry], containers: [{name: c, image: "`+private+`"}]}`)
	s.create(t, "unpulled", `containers: [{name: c, image: "`+registryAddress+`/box:2", imagePullPolicy: Never}]`)
	s.await(t, "unpulled", "ErrImageNeverPull")
	s.await(t, "pulled", "ErrImagePull")
	s.sh(t, "kubectl create secret docker-registry registry --docker-server %s --docker-username ann --docker-password sesame", registryAddress)
	s.await(t, "pulled", ready, "image: "+private)
	s.sh(t, "kubectl set image pod/unpulled c=%s", image)
	s.await(t, "unpulled", ready)
}
