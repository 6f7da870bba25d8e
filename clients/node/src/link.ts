// Commands with a deadline.

import { performance } from "node:perf_hooks";
import type { Part } from "./call.js";
import { type Decision, readDecision } from "./decision.js";
import { classify, UnavailableError } from "./errors.js";
import { type Reader, Wait, type Waiting } from "./wait.js";
import { type Command, type Options, spell } from "./words.js";

/** What cellgate needs of a Redis client. */
export interface Transport {
  isCluster: boolean;
  /** Routes by the command's key. A command still unsent after `staleMs` is of no more use. */
  send(command: Command, staleMs?: number): Promise<unknown>;
}

/**
 * A gate's way to Redis. Calls of one command all wait equally long, so they expire in the order in
 * which they began, and one timer serves them all.
 * That is cheaper than a timer for each.
 */
export class Link {
  readonly #transport: Transport;
  readonly #timeoutMs: number;
  #first: Waiting | undefined;
  #last: Waiting | undefined;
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
    return this.send(spell(part, options), { read }, options.settles, deadline);
  }

  /** A command that `isOwed` is sent however late it is, though nobody waits for it. */
  send<T>(command: Command, reader: Reader<T>, isOwed = false, deadline?: number): Promise<T> {
    return new Promise<T>((resolve, reject) => {
      const now = performance.now();
      const leftMs = deadline ? Math.ceil(deadline - now) : this.#timeoutMs;
      const wait = new Wait<T>(now + leftMs, reader, resolve, reject);
      if (leftMs <= 0 && !isOwed) return wait.fail(this.#timeout());
      wait.reply = this.#transport.send(command, isOwed ? undefined : leftMs);
      wait.reply.then(
        (reply) => wait.answer(reply),
        (error) => wait.fail(classify(error)),
      );
      if (deadline) this.#waitAlone(wait, wait.reply, leftMs);
      else this.#waitInTurn(wait);
    });
  }

  #timeout(): UnavailableError {
    return new UnavailableError(`Redis did not answer in ${this.#timeoutMs} ms`);
  }

  #waitAlone(wait: Waiting, reply: Promise<unknown>, leftMs: number): void {
    const timer = setTimeout(() => wait.fail(this.#timeout()), Math.max(leftMs, 0));
    const clear = () => clearTimeout(timer);
    reply.then(clear, clear);
  }

  #waitInTurn(wait: Waiting): void {
    while (this.#first?.isOver) this.#first = this.#first.next;
    if (this.#first && this.#last) this.#last.next = wait;
    else this.#first = wait;
    this.#last = wait;
    // The client's socket keeps the process alive.
    this.#timer ??= setTimeout(this.#expire, this.#timeoutMs).unref();
  }

  readonly #expire = (): void => {
    const now = performance.now();
    while (this.#first && (this.#first.isOver || this.#first.until <= now)) {
      const wait = this.#first;
      this.#first = wait.next;
      if (!wait.isOver) wait.fail(this.#timeout());
    }
    this.#timer = this.#first && setTimeout(this.#expire, this.#first.until - now).unref();
  };
}
