import assert from "node:assert/strict";
import { execSync, spawn } from "node:child_process";
import { once } from "node:events";
import { createRequire } from "node:module";
import { after, test } from "node:test";

const { chromium } = createRequire(import.meta.url)("playwright-core");
const { CHROMIUM, SERVER, OWN_SITE, SCREENSHOTS } = process.env;
const sh = (line) => execSync(line, { encoding: "utf8", stdio: "pipe" }).trim();
const browser = await chromium.launch({ executablePath: CHROMIUM, args: ["--disable-quic", "--disable-component-update"] });
const children = [];
after(async () => {
  children.forEach((child) => child.kill());
  await browser.close();
});

function start(...args) {
  children.push(spawn("keelson", args, { stdio: ["ignore", "pipe", "ignore"] }));
  return children.at(-1);
}

const faults = [];
async function newPage(options = {}) {
  const page = await (await browser.newContext({ viewport: { width: 1360, height: 740 }, ...options })).newPage();
  page.setDefaultTimeout(60000);
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()));
  return page;
}

async function openConsole(...args) {
  const [printed] = await once(start("console", "--open=false", ...args).stdout, "data");
  const link = /http\S+/.exec(printed)[0];
  const page = await newPage();
  await page.goto(link);
  await page.locator("main h2, main .problem").waitFor();
  return { page, link, visit: (place) => page.goto(`${new URL(link).origin}/#${place}`) };
}

const { page, link, visit } = await openConsole();
const row = (text) => page.getByRole("row").filter({ hasText: text });
const shoot = (name) => SCREENSHOTS && page.screenshot({ path: `${SCREENSHOTS}/${name}.png` });

test("the link works once, and leaves the address", async () => {
  await row("shop").waitFor();
  assert.doesNotMatch(page.url(), /token/);
  const other = await newPage();
  await other.goto(link);
  await other.getByText("not signed in").waitFor();
});

test("a tab that is not signed in takes a link", async () => {
  const [printed] = await once(start("console", "--open=false").stdout, "data");
  const fresh = /http\S+/.exec(printed)[0];
  const tab = await newPage();
  await tab.goto(new URL(fresh).origin);
  await tab.getByText("not signed in").waitFor();
  await tab.goto(fresh);
  await tab.getByRole("row").filter({ hasText: "shop" }).waitFor();
  await tab.close();
});

test("a table follows the server, and shows text as text", async () => {
  await visit("namespace=shop&resource=configmaps");
  await page.getByText("live").waitFor();
  sh(`kubectl -n shop create configmap odd --from-literal 'a=<img src=x onerror=alert(1)>'`);
  await row("odd").click();
  await page.locator("aside").getByText("a: <img src=x onerror=alert(1)>").waitFor();
  assert.doesNotMatch(await page.locator("aside").innerText(), /managedFields/);
  sh(`kubectl -n shop label configmap odd new=label`);
  await page.locator("aside").getByText("new: label").waitFor();
  sh("kubectl -n shop delete configmap odd");
  await row("odd").waitFor({ state: "detached" });
  assert.equal(await page.locator("#panes img").count(), 0);
});

test("a Secret's values are hidden until they are asked for", async () => {
  await visit("namespace=shop&resource=secrets&of=secrets&in=shop&name=key&tab=versions");
  await page.locator("ins").getByText("password").waitFor();
  assert.doesNotMatch(await page.locator("aside").innerText(), /aHVudGVyMg/);
  await page.getByRole("link", { name: "YAML" }).click();
  await page.getByText("Show this Secret").click();
  await page.getByText("aHVudGVyMg").waitFor();
});

test("10,000 rows are a few elements, and work by keyboard", async () => {
  await visit("namespace=many");
  await page.getByRole("heading", { name: "Namespace" }).waitFor();
  await page.keyboard.press(":");
  await page.keyboard.type("configmap\n");
  await page.getByText("10,001 · live").waitFor();
  assert.ok((await page.getByRole("row").count()) < 60);
  await page.keyboard.press("End");
  await row("map-9999").waitFor();
  await page.keyboard.press("/");
  await page.keyboard.type("map-123\n");
  await page.getByText("10 of 10,001").waitFor();
  for (const key of ["Home", "ArrowDown", "j", "Enter"]) await page.keyboard.press(key);
  await page.locator("aside").getByText("name: map-1232").waitFor();
  await page.reload();
  await page.getByText("10 of 10,001").waitFor();
  await page.locator("aside").getByText("name: map-1232").waitFor();
  await page.keyboard.press("Escape");
  await page.locator("aside").waitFor({ state: "hidden" });
});

test("the timeline says who changed what, and the slider moves all of the page", async () => {
  sh("kubectl -n shop --as developer scale deployment/web --replicas 3");
  sh("kubectl -n shop --as developer set image deployment/web web=web:1.5-rc");
  sh("kubectl -n shop --as developer delete configmap prices");
  await visit("view=timeline&namespace=shop");
  await row("containers[web].image").click();
  await page.locator("del").getByText("image: web:1.4").waitFor();
  await page.locator("ins").getByText("image: web:1.5-rc").waitFor();
  await page.getByRole("link", { name: "Show everything as it was then" }).first().click();
  await page.locator(".faint[role=row]").filter({ hasText: "configmaps/prices" }).waitFor();
  await page.locator("del").getByText("image: web:1.4").waitFor();
  await shoot("timeline");

  await visit("namespace=shop&resource=configmaps");
  await page.getByText("1 · live").waitFor();
  await page.getByRole("slider").press("ArrowLeft");
  await row("prices").waitFor();
  await page.getByRole("button", { name: "Back to now" }).click();
  await row("prices").waitFor({ state: "detached" });
  await page.getByRole("slider").fill("300");
  await row("prices").waitFor();
  await visit("resource=configmaps&at=2001-01-01T00:00:00Z");
  await page.locator("main .problem, main .count").getByText(/horizon|^0/).waitFor();
});

test("the graph marks what is missing, and leads to each object", async () => {
  await page.emulateMedia({ colorScheme: "dark" });
  await visit("namespace=shop&resource=deployments.apps&of=deployments.apps&in=shop&name=web&tab=references");
  await page.locator(".graph a.bad").filter({ hasText: "database" }).waitFor();
  assert.equal(await page.locator(".graph a.bad").count(), 2);
  await shoot("references");
  await page.locator(".graph a").filter({ hasText: "key" }).click();
  await page.locator(".graph a.root").filter({ hasText: "key" }).waitFor();
  const ground = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  assert.equal(await ground(), "rgb(20, 23, 28)");
  await page.getByRole("button", { name: "Theme" }).click();
  assert.equal(await ground(), "rgb(255, 255, 255)");
});

test("nodes show the age of their reports, and usage its quota", async () => {
  start("agent", "--server", SERVER, "--token", /\S+$/.exec(sh("keelson token create").split("\n")[0])[0], "--simulate", "3");
  await visit("view=nodes");
  await row(/simulated-0002push\d+s/).waitFor();
  await shoot("nodes");
  await page.getByRole("link", { name: "Usage" }).click();
  await page.getByText(/10,0\d\d objects of 12,000 objects/).waitFor();
  await page.getByText("of 16 MiB").waitFor();
  await shoot("usage");
});

test("another workspace has its own objects", async () => {
  sh(`kubectl --server ${SERVER}/clusters/team create namespace theirs`);
  await visit("");
  await page.getByLabel("Workspace").fill("team");
  await page.keyboard.press("Enter");
  await row("theirs").waitFor();
  assert.equal(await row("shop").count(), 0);
});

test("a user sees only what their rights allow", async () => {
  const file = `${process.env.KUBECONFIG}.developer`;
  sh(`keelson kubeconfig --user developer >${file}`);
  const { page: theirs, visit: go } = await openConsole("--kubeconfig", file);
  await theirs.getByText(/cannot list resource "namespaces"/).waitFor();
  await go("namespace=shop&resource=deployments.apps&of=deployments.apps&in=shop&name=web&tab=versions");
  await theirs.getByRole("row").filter({ hasText: "web" }).waitFor();
  await theirs.locator("aside .problem").getByText(/history/).waitFor();
});

test("a page of an allowed origin lists and watches, and one of another cannot", async () => {
  const token = sh("kubectl -n shop create token viewer");
  const own = await newPage({ ignoreHTTPSErrors: true });
  await own.exposeFunction("change", () => sh("kubectl -n shop label serviceaccount viewer --overwrite seen=yes"));
  const watch = () => own.evaluate(async ([path, bearer]) => {
    const headers = { Authorization: `Bearer ${bearer}` };
    const list = await (await fetch(path, { headers })).json();
    const events = await fetch(`${path}?watch=1&resourceVersion=${list.metadata.resourceVersion}`, { headers });
    await globalThis.change();
    const event = JSON.parse((await events.body.pipeThrough(new TextDecoderStream()).getReader().read()).value);
    return [list.items.length, event.type, (await fetch(path)).status];
  }, [`${SERVER}/api/v1/namespaces/shop/serviceaccounts`, token]);
  await own.goto(OWN_SITE);
  assert.deepEqual(await watch(), [2, "MODIFIED", 403]);
  await own.goto(OWN_SITE.replace("127.0.0.1", "localhost"));
  await assert.rejects(watch(), /Failed to fetch/);
});

test("no page has thrown, or gone against its policy", () => assert.deepEqual(faults, []));
