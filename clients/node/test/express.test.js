import assert from "node:assert/strict";
import { fork } from "node:child_process";
import { once } from "node:events";
import { after, test } from "node:test";
import { CellgateStore } from "cellgate";
import express from "express";
import { rateLimit } from "express-rate-limit";
import { CLIENTS, hourly, times } from "./clients.js";
import { startServer, stop, until } from "./servers.js";

const HOUR = 3_600_000;
const server = await startServer();
const client = await CLIENTS["node-redis"](server);
const gate = client.gate();
let complaints = "";
const apps = Object.keys(CLIENTS).map((name) => {
  const app = fork(`${import.meta.dirname}/app.js`, [name, server.url], { silent: true });
  app.stderr.on("data", (text) => {
    complaints += text;
  });
  return app;
});
after(async () => {
  client.close();
  await Promise.all([...apps.map(stop), server.stop()]);
  assert.equal(complaints, "");
});
const signal = AbortSignal.timeout(60_000);
const ports = (await Promise.all(apps.map((app) => once(app, "message", { signal })))).map(
  ([port]) => port,
);

let turn = 0;
/** The two processes take turns. */
const get = (path) => fetch(`http://127.0.0.1:${ports[turn++ % 2]}${path}`);
const status = async (path) => (await get(path)).status;
const count = (statuses, wanted) => statuses.filter((it) => it === wanted).length;

function storeOf(prefix, options) {
  const store = new CellgateStore(gate, { prefix });
  store.init({ windowMs: HOUR, ...options });
  return store;
}

/** Refunds follow the response. */
const untilHits = (route, user, hits) =>
  until(
    `${hits} hits`,
    async () => ((await storeOf(`${route}:`).get(user))?.totalHits ?? 0) === hits,
  );

test("two processes hold one limit under concurrent requests", async () => {
  const statuses = await times(60, () => status("/plain?user=ann"));
  assert.deepEqual([count(statuses, 200), count(statuses, 429)], [3, 57]);
  const wait = Number((await get("/plain?user=ann")).headers.get("retry-after"));
  assert.ok(wait > 3400 && wait <= 3600, `${wait}`);
  assert.equal((await get("/plain?user=bob")).headers.get("x-ratelimit-remaining"), "2");
  await storeOf("plain:").resetKey("ann");
  assert.equal(await status("/plain?user=ann"), 200);
  await storeOf("plain:").decrement("ann");
  assert.equal(await storeOf("plain:").get("ann"), undefined);
});

test("skipFailedRequests: a refunded 429 frees nothing", async () => {
  const statuses = [];
  for (let n = 1; n <= 10; n++) {
    statuses.push(await status("/skipFailed?user=ann"));
    await untilHits("skipFailed", "ann", Math.min(n, 3));
  }
  assert.equal(count(statuses, 200), 3);
  assert.equal(count(await times(60, () => status("/skipFailed?user=bob")), 200), 3);
  await untilHits("skipFailed", "bob", 3);
});

for (const [route, skipped, counted] of [
  ["skipFailed", 500, 200],
  ["skipSuccessful", 200, 401],
]) {
  test(`${route}: ${skipped} is free, and ${counted} counts`, async () => {
    for (let round = 0; round < 3; round++) {
      const statuses = await times(3, () => status(`/${route}?user=cy&status=${skipped}`));
      assert.equal(count(statuses, skipped), 3);
      await untilHits(route, "cy", 0);
    }
    const statuses = await times(30, () => status(`/${route}?user=cy&status=${counted}`));
    assert.deepEqual([count(statuses, counted), count(statuses, 429)], [3, 27]);
  });
}

test("a function as the limit", async () => {
  const admitted = async (plan) =>
    count(await times(20, () => status(`/byPlan?user=ann&plan=${plan}`)), 200);
  assert.equal(await admitted(0), 0);
  await untilHits("byPlan", "ann", 0);
  assert.equal(await admitted(2), 2);
  await untilHits("byPlan", "ann", 2);
  assert.equal(await admitted(7), 5);
});

test("a ban refuses and forgives nothing, and an exemption passes", async () => {
  const store = storeOf("ban:", { skipFailedRequests: true });
  await store.increment("ann");
  await gate.command("CL.OVERRIDE", "ban:ann", "DENY", "FOREVER");
  assert.ok((await store.increment("ann")).totalHits > 1e9);
  await store.decrement("ann");
  await gate.command("CL.OVERRIDE", "ban:ann", "CLEAR");
  assert.equal((await store.get("ann")).totalHits, 1);
  await gate.command("CL.OVERRIDE", "plain:vip", "ALLOW", "1h");
  assert.equal(count(await times(10, () => status("/plain?user=vip")), 200), 10);
});

test("hits that were not charged give nothing back, even after one that was", async () => {
  const store = storeOf("free:", { skipFailedRequests: true });
  await times(3, () => storeOf("free:").increment("ann"));
  await gate.command("CL.OVERRIDE", "free:ann", "ALLOW", "1h");
  await times(3, () => store.increment("ann"));
  await gate.command("CL.OVERRIDE", "free:ann", "CLEAR");
  assert.equal((await store.increment("ann")).totalHits, 4);
  await times(4, () => store.decrement("ann"));
  assert.equal((await store.get("ann")).totalHits, 3);
});

/** A charge with a shorter window ends the stored one. */
async function endWindow(key) {
  await gate.limit(hourly(key, 1000, { window: "1ms" }));
  const reading = hourly(key, 1000, { quantity: 0 });
  await until("the window's end", async () => (await gate.limit(reading)).remaining === 1000);
}

test("a refund that reaches Redis after the window's end takes nothing from the next", async (t) => {
  const [early, late] = [0, 1].map(() => storeOf("edge:", { skipFailedRequests: true }));
  await early.increment("ann");
  await endWindow("edge:ann");
  await late.increment("ann");
  // As if it had been sent halfway through the first window.
  const sentAt = performance.now() + HOUR / 2;
  const clock = t.mock.method(performance, "now", () => sentAt);
  const refund = early.decrement("ann");
  clock.mock.restore();
  await refund;
  assert.equal((await late.get("ann")).totalHits, 1);
});

test("a refund late in its own window counts, and no hit leaves an id behind", async () => {
  const store = storeOf("own:", { windowMs: 60_000, skipFailedRequests: true });
  const { resetTime } = await store.increment("ann");
  await store.increment("ann");
  await until("the window is a second old", () => resetTime - Date.now() < 59_000);
  await store.decrement("ann");
  assert.equal((await store.get("ann")).totalHits, 1);
  assert.ok(Number(await server.cli("STRLEN", "own:ann")) < 64);
});

test("a request that fails after its window's end takes nothing from the next", async (t) => {
  const store = new CellgateStore(gate, { prefix: "slow:" });
  const options = { windowMs: HOUR, store, keyGenerator: () => "ann", skipFailedRequests: true };
  const waiting = [];
  const app = express().get("/", rateLimit(options), (_, response) => waiting.push(response));
  const http = app.listen(0, "127.0.0.1");
  await once(http, "listening");
  t.after(() => http.close().closeAllConnections());
  const send = () => fetch(`http://127.0.0.1:${http.address().port}/`);
  const first = send();
  await until("the first request", () => waiting[0]);
  await endWindow("slow:ann");
  t.mock.timers.enable({ apis: ["Date"], now: Date.now() + HOUR });
  const second = send();
  await until("the second request", () => waiting[1]);
  waiting[0].sendStatus(500);
  waiting[1].sendStatus(200);
  await Promise.all([first, second]);
  assert.equal((await store.get("ann")).totalHits, 1);
});
