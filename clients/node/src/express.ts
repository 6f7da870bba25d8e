// A store for express-rate-limit.
//
// The middleware counts first and compares with its `limit` afterwards, and it refunds its own
// 429s as failed requests. So the store charges every hit, to a window that never fills.
// It spells its own commands, because typed calls would cost it a tenth of its speed.

import { performance } from "node:perf_hooks";
import type { Decision } from "./decision.js";
import type { Gate } from "./gate.js";
import type { Command } from "./words.js";

const NAME = "CL.FIXEDWINDOW";
/** Above any real limit. A ban, which leaves nothing remaining, counts as this many hits. */
const CEILING = 1e12;
const CEILING_TEXT = `${CEILING}`;

interface Hits {
  totalHits: number;
  resetTime: Date;
}

interface MiddlewareOptions {
  windowMs: number;
  skipFailedRequests?: boolean;
  skipSuccessfulRequests?: boolean;
}

/**
 * When the window of each key's newest hit ends. The middleware refunds a key, not a request, and
 * only before that request's `resetTime`; so the newest hit is from the same window, and will do.
 */
class WindowEnds {
  readonly #windowMs: number;
  #current = new Map<string, number>();
  #previous = new Map<string, number>();
  #turnsAt = 0;

  constructor(windowMs: number) {
    this.#windowMs = windowMs;
  }

  add(key: string, leftMs: number): void {
    const now = performance.now();
    if (now >= this.#turnsAt) {
      [this.#previous, this.#current] = [this.#current, new Map()];
      this.#turnsAt = now + this.#windowMs;
    }
    this.#current.set(key, Math.ceil(now + leftMs));
  }

  leftMs(key: string): number {
    return (this.#current.get(key) ?? this.#previous.get(key) ?? 0) - performance.now();
  }
}

export class CellgateStore {
  readonly prefix: string;
  readonly #gate: Gate;
  #windowMs = 0;
  #window = "";
  /** Only if the middleware refunds. */
  #windowEnds: WindowEnds | undefined;

  /** Each middleware needs a store of its own, with a prefix of its own. */
  constructor(gate: Gate, { prefix = "cellgate:" }: { prefix?: string } = {}) {
    this.#gate = gate;
    this.prefix = prefix;
  }

  init({ windowMs, skipFailedRequests, skipSuccessfulRequests }: MiddlewareOptions): void {
    this.#windowMs = Math.ceil(windowMs);
    this.#window = this.#windowMs % 1000 ? `${this.#windowMs}ms` : `${this.#windowMs / 1000}`;
    if (skipFailedRequests || skipSuccessfulRequests) this.#windowEnds = new WindowEnds(windowMs);
  }

  increment(key: string): Promise<Hits> {
    // Counted from before the call, `resetTime` is never later than the window's true end.
    const before = this.#windowEnds && Date.now() - 1;
    const hit: Command = [NAME, this.prefix + key, CEILING_TEXT, this.#window, "MS"];
    return this.#gate.decide(hit, (decision) => {
      // A ban, an exemption or an outage may have kept it from being charged.
      const isCharged = !decision.limited && decision.remaining < decision.limit;
      this.#windowEnds?.add(key, isCharged ? decision.resetAfterMs : -1);
      return this.#hits(decision, before ?? Date.now());
    });
  }

  decrement(key: string): Promise<void> {
    // If the middleware does not refund, this is the application's own call.
    const leftMs = this.#windowEnds?.leftMs(key) ?? Infinity;
    if (leftMs <= 0) return Promise.resolve();
    // This keeps a refund that is delayed on its way out of the next window. The hundredth allows
    // for a clock that runs faster here than on the server.
    const withinMs = Math.ceil(leftMs + this.#windowMs / 100);
    // A refund heeds no limit, and 0 makes the shortest reply.
    const refund: Command =
      withinMs < this.#windowMs
        ? [NAME, this.prefix + key, "0", this.#window, "-1", "WITHIN", `${withinMs}ms`]
        : [NAME, this.prefix + key, "0", this.#window, "-1"];
    return this.#gate.decide(refund, () => {});
  }

  get(key: string): Promise<Hits | undefined> {
    const reading: Command = [NAME, this.prefix + key, CEILING_TEXT, this.#window, "0", "MS"];
    return this.#gate.decide(reading, (decision) => {
      const isUnused = !decision.limited && decision.remaining === decision.limit;
      return isUnused ? undefined : this.#hits(decision, Date.now());
    });
  }

  /** A ban stays. */
  async resetKey(key: string): Promise<void> {
    await this.#gate.command("CL.RESET", this.prefix + key);
  }

  #hits({ limited, limit, remaining, resetAfterMs, error }: Decision, now: number): Hits {
    const hasEnd = !error && resetAfterMs < Infinity;
    return {
      // The middleware wants at least 1, also of an exempt key.
      totalHits: limited ? CEILING : Math.max(limit - remaining, 1),
      resetTime: new Date(now + (hasEnd ? resetAfterMs : this.#windowMs)),
    };
  }
}
