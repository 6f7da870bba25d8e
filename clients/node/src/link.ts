// Commands with a deadline.

import { performance } from "node:perf_hooks";
import type { Part } from "./call.js";
import { type Decision, readDecision } from "./decision.js";
import { classify, UnavailableError } from "./errors.js";
import { type Command, type Options, spell } from "./words.js";

/** What cellgate needs of a Redis client. */
export interface Transport {
  isCluster: boolean;
  /** Routes by the command's key. A command still unsent after `staleMs` is of no more use. */
  send(command: Command, staleMs?: number): Promise<unknown>;
}

/** A call that waits. `expire` is cleared when the reply comes. */
interface Wait {
  until: number;
  expire: (() => void) | undefined;
  next: Wait | undefined;
}

function rethrow(error: unknown): never {
  throw error;
}

/**
 * A gate's way to Redis. Calls of one command all wait equally long, so they expire in the order in
 * which they began, and one timer serves them all.
 * That is cheaper than a timer for each.
 */
export class Link {
  readonly #transport: Transport;
  readonly #timeoutMs: number;
  #first: Wait | undefined;
  #last: Wait | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(transport: Transport, timeoutMs: number) {
    this.#transport = transport;
    this.#timeoutMs = timeoutMs;
  }

  /** The deadline of a call that begins now and has several commands. */
  deadline(): number {
    return performance.now() + this.#timeoutMs;
  }

  decide(part: Part, options: Options, deadline?: number): Promise<Decision> {
    const read = (reply: unknown) => readDecision(reply, part, options);
    return this.send(spell(part, options), read, rethrow, options.settles, deadline);
  }

  /** A command that `isOwed` is sent however late it is, though nobody waits for it. */
  send<T>(
    command: Command,
    read: (reply: unknown) => T,
    recover: (error: unknown, lateReply?: Promise<unknown>) => T = rethrow,
    isOwed = false,
    deadline?: number,
  ): Promise<T> {
    return new Promise<T>((resolve, reject) => {
      const now = performance.now();
      const leftMs = deadline ? Math.ceil(deadline - now) : this.#timeoutMs;
      let timer: NodeJS.Timeout | undefined;
      let reply: Promise<unknown> | undefined;
      const end = (make: (outcome: unknown) => T, outcome: unknown) => {
        if (!wait.expire) return;
        wait.expire = undefined;
        if (timer) clearTimeout(timer);
        while (this.#first && !this.#first.expire) this.#first = this.#first.next;
        try {
          resolve(make(outcome));
        } catch (error) {
          reject(error);
        }
      };
      const expire = () => end((error) => recover(error, reply), this.#timeout());
      const wait: Wait = { until: now + leftMs, expire, next: undefined };
      if (leftMs <= 0 && !isOwed) return expire();
      reply = this.#transport.send(command, isOwed ? undefined : leftMs);
      reply.then(
        (value) => end(read, value),
        (error) => end(recover, classify(error)),
      );
      if (deadline) timer = setTimeout(expire, Math.max(leftMs, 0));
      else this.#waitInTurn(wait);
    });
  }

  #timeout(): UnavailableError {
    return new UnavailableError(`Redis did not answer in ${this.#timeoutMs} ms`);
  }

  #waitInTurn(wait: Wait): void {
    if (this.#first && this.#last) this.#last.next = wait;
    else this.#first = wait;
    this.#last = wait;
    // The client's socket keeps the process alive.
    this.#timer ??= setTimeout(this.#expire, this.#timeoutMs).unref();
  }

  readonly #expire = (): void => {
    const now = performance.now();
    // Each takes itself off the queue.
    while (this.#first && this.#first.until <= now) this.#first.expire?.();
    this.#timer = this.#first && setTimeout(this.#expire, this.#first.until - now).unref();
  };
}
