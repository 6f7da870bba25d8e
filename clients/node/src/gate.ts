import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { type Call, type CallOptions, isTable, type Part, partOf } from "./call.js";
import { combine, type Decision, undecided } from "./decision.js";
import { UnavailableError } from "./errors.js";
import { type Held, Hold, LimitedError } from "./hold.js";
import { Link, type Transport } from "./link.js";
import { type Log, remembering, Spread, split } from "./shards.js";
import { isShared } from "./shares.js";
import type { Reader } from "./wait.js";
import type { Command } from "./words.js";

export interface GateOptions {
  /** What a call does when Redis is down or late. An error in the call itself always throws. */
  onError: "allow" | "deny" | "raise";
  /** Bounds a call's whole wait: connecting, queueing, redirections and every shard. 1000. */
  timeoutMs?: number;
  /** Gets each error that is not thrown. By default, the console gets one in ten seconds. */
  log?: (error: unknown) => void;
}

const DEFAULT_TIMEOUT_MS = 1000;
const MAX_TIMEOUT_MS = 3_600_000;
const HOLD_KEEP_MS = 600_000;
const QUIET_MS = 10_000;

function sparseLog(): Log {
  let quietUntil = 0;
  return (error) => {
    if (performance.now() < quietUntil) return;
    quietUntil = performance.now() + QUIET_MS;
    console.error("cellgate:", error);
  };
}

export class Gate {
  readonly #link: Link;
  readonly #isCluster: boolean;
  readonly #onError: GateOptions["onError"];
  readonly #log: Log;

  constructor(transport: Transport, options: GateOptions) {
    const { onError, timeoutMs = DEFAULT_TIMEOUT_MS, log = sparseLog() } = options ?? {};
    if (!["allow", "deny", "raise"].includes(onError)) {
      throw new TypeError('onError must be "allow", "deny" or "raise": what if Redis is down?');
    }
    if (!Number.isInteger(timeoutMs) || timeoutMs < 1 || timeoutMs > MAX_TIMEOUT_MS) {
      throw new RangeError(`timeoutMs must be an integer from 1 to ${MAX_TIMEOUT_MS}`);
    }
    this.#link = new Link(transport, timeoutMs);
    this.#isCluster = transport.isCluster;
    this.#onError = onError;
    this.#log = log;
  }

  /** Decides a call, and charges it if it is allowed. */
  async limit(call: Call, options: CallOptions = {}): Promise<Decision> {
    const whole = partOf(call);
    const parts = split(whole, this.#isCluster);
    try {
      if (parts.length === 1 && !whole.clauses.some(isShared)) {
        return await this.#link.decide(whole, options);
      }
      return (await new Spread(this.#link, parts, this.#log).decide(options)).decision;
    } catch (error) {
      return this.withoutRedis(error);
    }
  }

  /** Says what the request with this id cost in all: the call's quantities. 0 cancels it. */
  async settle(call: Call, id: string, given?: Pick<CallOptions, "explain">): Promise<Decision> {
    const whole = partOf(call);
    if (typeof id !== "string") throw new TypeError(`id must be a string, not ${id}`);
    if (whole.clauses.some(isShared)) {
      throw new TypeError("only `hold` can settle a shared limit: it knows which share was taken");
    }
    const parts = split(whole, this.#isCluster);
    const options = { id, settles: true, explain: given?.explain };
    try {
      // For tables alone, the server says what is wrong.
      if (parts.length === 1 || whole.clauses.every(isTable)) {
        return await this.#link.decide(parts[0] ?? whole, options);
      }
      const settle = async (part: Part) => this.#link.decide(part, options);
      return combine(await Promise.all(remembering(parts).map(settle)));
    } catch (error) {
      return this.withoutRedis(error);
    }
  }

  /**
   * Runs `work` under the call's limits, or throws LimitedError. It sleeps out a leaky bucket's
   * delay and renews leases. It settles if `work` returns, and cancels if it throws.
   */
  async hold<T>(
    call: Call,
    work: (held: Held) => T | Promise<T>,
    { id = randomUUID(), keepMs = HOLD_KEEP_MS }: Pick<CallOptions, "id" | "keepMs"> = {},
  ): Promise<T> {
    const whole = partOf(call);
    const outcome = await new Spread(this.#link, split(whole, this.#isCluster), this.#log)
      .decide({ id, keepMs })
      .catch((error) => ({ decision: this.withoutRedis(error), charged: [] }));
    const { decision } = outcome;
    if (decision.limited) throw new LimitedError(decision);
    const link = this.#link;
    const hold = new Hold(outcome, { id, keepMs, clauses: whole.clauses, link, log: this.#log });
    let hasFailed = true;
    try {
      if (decision.delayMs > 0) await sleep(decision.delayMs);
      const result = await work(hold);
      hasFailed = false;
      return result;
    } finally {
      await hold.end(hasFailed);
    }
  }

  /** Sends any command that starts with a key, such as CL.OVERRIDE. An outage always throws. */
  command(name: string, key: string, ...args: (string | number)[]): Promise<unknown> {
    return this.#link.send([name, key, ...args.map(String)], { read: (reply) => reply });
  }

  /** @internal Sends a command that is already spelled. */
  send<T>(command: Command, reader: Reader<T>, isOwed = false): Promise<T> {
    return this.#link.send(command, reader, isOwed);
  }

  /** @internal What `onError` makes of an outage. Any other error is thrown. */
  withoutRedis(error: unknown): Decision {
    if (!(error instanceof UnavailableError) || this.#onError === "raise") throw error;
    this.#log(error);
    return undecided(this.#onError === "deny", error);
  }
}
