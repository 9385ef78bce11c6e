// Drives the server in KUBECONFIG with the official Node client, which shares no code with client-go: it speaks
// plain JSON and reads the old discovery documents. .ci/outside runs it.
import assert from 'node:assert/strict';
import {setTimeout as sleep} from 'node:timers/promises';
import * as k8s from '@kubernetes/client-node';

const config = new k8s.KubeConfig();
config.loadFromDefault();
const core = config.makeApiClient(k8s.CoreV1Api);
const objects = k8s.KubernetesObjectApi.makeApiClient(config);
const namespace = 'node-client';
const name = 'greeting';

async function step(what, run) {
  await run();
  console.log('ok', what);
}

async function eventually(holds) {
  for (const deadline = Date.now() + 30_000; !(await holds()); await sleep(20)) {
    assert.ok(Date.now() < deadline, `still not so: ${holds}`);
  }
}

const apply = (object, manager) => objects.patch(object, undefined, undefined, manager, undefined, k8s.PatchStrategy.ServerSideApply);
const events = [];
const informer = k8s.makeInformer(config, `/api/v1/namespaces/${namespace}/secrets`, () => core.listNamespacedSecret({namespace}));

await step('create', async () => {
  await core.createNamespace({body: {metadata: {name: namespace}}});
  const created = await core.createNamespacedSecret({namespace, body: {metadata: {name}, stringData: {text: 'hello'}}});
  assert.equal(atob(created.data.text), 'hello');
  assert.ok(created.metadata.creationTimestamp instanceof Date);
});

await step('an informer lists', async () => {
  for (const verb of ['add', 'update', 'delete']) {
    informer.on(verb, (secret) => events.push(`${verb} ${secret.metadata.name}`));
  }
  await informer.start();
  await eventually(() => informer.get(name, namespace));
});

await step('JSON patch', async () => {
  const patched = await core.patchNamespacedSecret({namespace, name, body: [{op: 'add', path: '/metadata/labels', value: {a: 'b'}}]});
  assert.deepEqual(patched.metadata.labels, {a: 'b'});
});

await step('apply, and its conflict', async () => {
  const secret = (text) => ({apiVersion: 'v1', kind: 'Secret', metadata: {namespace, name}, data: {more: btoa(text)}});
  const applied = await apply(secret('one'), 'first');
  assert.deepEqual(Object.keys(applied.data).sort(), ['more', 'text']);
  await assert.rejects(apply(secret('two'), 'second'), {code: 409});
});

await step('get, and list by label', async () => {
  assert.equal(atob((await core.readNamespacedSecret({namespace, name})).data.more), 'one');
  assert.equal((await core.listNamespacedSecret({namespace, labelSelector: 'a=b'})).items.length, 1);
  assert.equal((await core.listNamespacedSecret({namespace, labelSelector: 'a=c'})).items.length, 0);
});

await step('a custom kind, found by discovery', async () => {
  const schema = {openAPIV3Schema: {type: 'object', properties: {size: {type: 'integer', _default: 3}}}}; // The client's name for default.
  await apply({
    apiVersion: 'apiextensions.k8s.io/v1', kind: 'CustomResourceDefinition', metadata: {name: 'widgets.example.com'},
    spec: {
      group: 'example.com', scope: 'Namespaced', names: {kind: 'Widget', plural: 'widgets'},
      versions: [{name: 'v1', served: true, storage: true, schema}],
    },
  }, 'first');
  const widget = {apiVersion: 'example.com/v1', kind: 'Widget', metadata: {namespace, name}};
  await eventually(() => objects.create(widget).catch(() => false));
  assert.equal((await objects.read(widget)).size, 3);
});

await step('delete', async () => {
  await core.deleteNamespacedSecret({namespace, name});
  await assert.rejects(core.readNamespacedSecret({namespace, name}), {code: 404});
});

await step('the informer saw each change', async () => {
  await eventually(() => events.length >= 4);
  assert.deepEqual(events, ['add', 'update', 'update', 'delete'].map((verb) => `${verb} ${name}`));
  informer.on('error', () => {}); // Stopping aborts its request.
  await informer.stop();
});
