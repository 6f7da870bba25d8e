// Rate limits with node-redis. Each user named makes one search and one export.

import { createClient, createCluster } from "redis";

const TIMEOUT_MS = 2000;

/** The reply to any limit command. Waits are in seconds, and -1 is no value. */
interface Decision {
  limited: boolean;
  limit: number;
  remaining: number;
  retryAfter: number;
  resetAfter: number;
}

function headers(decision: Decision): Record<string, number> {
  const { limited, limit, remaining, retryAfter, resetAfter } = decision;
  return {
    "X-RateLimit-Limit": limit,
    "X-RateLimit-Remaining": remaining,
    ...(resetAfter >= 0 && { "X-RateLimit-Reset": resetAfter }),
    ...(limited && retryAfter >= 0 && { "Retry-After": retryAfter }),
  };
}

async function connect(cluster: boolean, address: string) {
  const url = `redis://${address}`;
  const socket = { connectTimeout: TIMEOUT_MS };
  // Without rejectInFlight, the timeout ends when the command has been sent.
  const commandOptions = { timeout: TIMEOUT_MS, rejectInFlight: true };
  // In RESP2, CL.STATS is a flat list of names and values on every server.
  const options = { RESP: 2, commandOptions } as const;
  const client = cluster
    ? createCluster({ rootNodes: [{ url }], defaults: { socket }, ...options })
    : createClient({ url, socket, ...options });
  // An error event that has no listener ends the process.
  client.on("error", (error) => console.error(`redis: ${error}`));
  // This waits for a server that is down; socket.reconnectStrategy changes that.
  await client.connect();
  return client;
}

type Client = Awaited<ReturnType<typeof connect>>;

async function decide(client: Client, args: string[]): Promise<Decision> {
  type Reply = [number, number, number, number, number];
  // The cluster client is told the key to route by, and that the command writes.
  const [limited, limit, remaining, retryAfter, resetAfter] =
    "masters" in client
      ? await client.sendCommand<Reply>(args[1], false, args)
      : await client.sendCommand<Reply>(args);
  return { limited: limited === 1, limit, remaining, retryAfter, resetAfter };
}

/** A burst of two, then one every ten minutes. */
function search(client: Client, user: string): Promise<Decision> {
  return decide(client, ["CL.TOKENBUCKET", `search:${user}`, "2", "1", "10m"]);
}

/** Two an hour and ten a day. The braces keep both keys in one cluster slot. */
function exportData(client: Client, user: string): Promise<Decision> {
  const hourly = [`export:{${user}}:hour`, "SLIDINGWINDOW", "2", "1h"];
  const daily = [`export:{${user}}:day`, "FIXEDWINDOW", "10", "1d"];
  return decide(client, ["CL.ALL", ...hourly, "AND", ...daily]);
}

/** CL.STATS has no key and counts one node's calls, so each primary is asked. */
async function refusals(client: Client): Promise<number> {
  const nodes =
    "masters" in client
      ? await Promise.all(client.masters.map((node) => client.nodeClient(node)))
      : [client];
  let total = 0;
  for (const node of nodes) {
    const stats = await node.sendCommand<(string | number)[]>(["CL.STATS"]);
    total += Number(stats[stats.indexOf("limited") + 1]);
  }
  return total;
}

function show(request: string, decision: Decision): void {
  const status = decision.limited ? 429 : 200;
  const lines = Object.entries(headers(decision)).map(([name, value]) => `${name}: ${value}`);
  console.log([`${request} ${status}`, ...lines].join(" | "));
}

const [mode, address, ...users] = process.argv.slice(2);
if ((mode !== "server" && mode !== "cluster") || !address) {
  console.error("usage: limit.js server|cluster HOST:PORT USER...");
  process.exit(1);
}
const client = await connect(mode === "cluster", address);
try {
  for (const user of users) {
    show(`${user} search`, await search(client, user));
    show(`${user} export`, await exportData(client, user));
  }
  console.log(`refused so far: ${await refusals(client)}`);
} finally {
  client.destroy();
}
