import assert from "node:assert/strict";
import { test } from "node:test";
import { CellgateStore, Gate, headers, LimitedError, UnavailableError } from "cellgate";
import { CLIENTS, hourly, times, used } from "./clients.js";
import { startServer, until } from "./servers.js";

const [limit, held] = [hourly("k", 100), hourly("held", 100)];

async function assertChoices(client) {
  const logged = [];
  const gate = (onError) => client.gate({ onError, timeoutMs: 50, log: (it) => logged.push(it) });
  for (const [onError, limited] of Object.entries({ allow: false, deny: true })) {
    const decision = await gate(onError).limit(limit);
    assert.equal(decision.limited, limited);
    assert.ok(decision.error instanceof UnavailableError);
    assert.deepEqual([headers(decision), logged.at(-1)], [{}, decision.error]);
    const store = new CellgateStore(gate(onError));
    store.init({ windowMs: 60_000 });
    assert.equal((await store.increment("ann")).totalHits > 1e9, limited);
  }
  await assert.rejects(gate("raise").limit(limit), UnavailableError);
  assert.equal(await gate("allow").hold(held, () => "done"), "done");
  await assert.rejects(gate("deny").hold(held, assert.fail), LimitedError);
  await assert.rejects(gate("raise").hold(held, assert.fail), UnavailableError);
}

async function start(t, connect) {
  const server = await startServer();
  const client = await connect(server);
  t.after(client.close);
  t.after(server.stop);
  return { server, client };
}

for (const [name, connect] of Object.entries(CLIENTS)) {
  test(`${name}: a silent server`, async (t) => {
    const { server, client } = await start(t, connect);
    await server.cli("CLIENT", "PAUSE", 600_000, "WRITE");
    await assertChoices(client);
    await server.cli("CLIENT", "UNPAUSE");
    // The charges of `hold` arrived late, and were cancelled.
    assert.deepEqual(await used(client.gate(), held), [0]);
  });

  test(`${name}: a hit that is charged after its timeout is still refunded`, async (t) => {
    const { server, client } = await start(t, connect);
    const store = new CellgateStore(client.gate({ onError: "allow", timeoutMs: 50, log() {} }));
    store.init({ windowMs: 3_600_000, skipSuccessfulRequests: true });
    await server.cli("CLIENT", "PAUSE", 600_000, "WRITE");
    await times(3, () => store.increment("ann"));
    await times(2, () => store.decrement("ann"));
    await server.cli("CLIENT", "UNPAUSE");
    // On the same connection, so after the hits.
    const usage = async () => (await used(client.gate(), hourly("cellgate:ann", 100)))[0];
    await until("the refunds", async () => (await usage()) === 1);
  });

  test(`${name}: a server whose memory is full`, async (t) => {
    const { server, client } = await start(t, connect);
    await server.cli("CONFIG", "SET", "maxmemory", 1);
    assert.match((await client.gate({ onError: "deny" }).limit(limit)).error.message, /OOM/);
  });

  test(`${name}: a server that has become a replica`, async (t) => {
    const { server, client } = await start(t, connect);
    const primary = await startServer();
    t.after(primary.stop);
    await server.cli("REPLICAOF", "127.0.0.1", primary.port);
    assert.match((await client.gate({ onError: "deny" }).limit(limit)).error.message, /READONLY/);
  });

  test(`${name}: a server that stops, and comes back`, async (t) => {
    const { server, client } = await start(t, connect);
    await server.stop();
    await until(
      "the disconnection",
      () => !client.redis.isReady && client.redis.status !== "ready",
    );
    await assertChoices(client);
    await times(20, () => client.gate({ onError: "deny", timeoutMs: 20 }).limit(limit));
    t.after((await startServer([], server.port)).stop);
    await until("the connection", () => client.redis.isReady || client.redis.status === "ready");
    // No call that was given up is charged afterwards.
    assert.equal((await client.gate().limit(limit)).remaining, 99);
  });
}

test("one timeout covers all the commands of a call", async (t) => {
  let now = 1000;
  t.mock.method(performance, "now", () => now);
  const left = [];
  const refuseSlowly = async (_, leftMs) => {
    left.push(leftMs);
    now += 4000;
    return [1, 1, 0, 5, 5, []];
  };
  const options = { onError: "raise", timeoutMs: 10_000 };
  const gate = new Gate({ isCluster: true, send: refuseSlowly }, options);
  const shared = hourly("k", 8, { shares: { count: 8, caller: "ann" } });
  await assert.rejects(gate.limit(shared), /did not answer in 10000 ms/);
  assert.deepEqual(left, [10_000, 6000, 2000]);
});

test("each call times out at its own deadline", async (t) => {
  t.mock.timers.enable({ apis: ["setTimeout", "Date"] });
  t.mock.method(performance, "now", () => Date.now());
  const send = async ([, key]) => (key === "quick" ? [0, 1, 0, -1, 5, []] : new Promise(() => {}));
  const gate = new Gate({ isCluster: false, send }, { onError: "deny", timeoutMs: 100, log() {} });
  const ended = [];
  const keys = ["quick", "silent", "quick", "silent"];
  for (let now = 0; now < 300; now += 10) {
    const key = now % 30 === 0 && keys.shift();
    if (key) gate.limit(hourly(key, 1)).then(({ limited }) => ended.push([Date.now(), limited]));
    await new Promise(setImmediate);
    t.mock.timers.tick(10);
  }
  assert.deepEqual(ended.join(" "), "0,false 60,false 130,true 190,true");
});
