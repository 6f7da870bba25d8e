// The hits that a store may yet be asked to refund.
//
// The middleware refunds a key, not a request, and only before that request's `resetTime`. So the
// key's newest hit is from the same window, and will do.

/** For one key. More requests than this in flight lose their refunds. */
const MOST = 50_000;

/** When a hit's window ends, by `performance.now`; 0 if it was not charged. A late reply's is to come. */
export type WindowEnd = number | Promise<number>;

/** With a count of its own, because an array that is emptied gives up its memory each time. */
interface Stack {
  ends: WindowEnd[];
  count: number;
}

export class Refundable {
  readonly #windowMs: number;
  #current = new Map<string, Stack>();
  #previous = new Map<string, Stack>();
  #turnsAt = 0;

  constructor(windowMs: number) {
    this.#windowMs = windowMs;
  }

  add(key: string, end: WindowEnd, now: number): void {
    if (now >= this.#turnsAt) {
      [this.#previous, this.#current] = [this.#current, new Map()];
      this.#turnsAt = now + this.#windowMs;
    }
    const stack = this.#current.get(key);
    if (!stack) {
      this.#current.set(key, { ends: [end], count: 1 });
      return;
    }
    stack.ends[stack.count++] = end;
    if (stack.count > 2 * MOST) stack.count -= stack.ends.splice(0, MOST).length;
  }

  take(key: string): WindowEnd {
    const current = this.#current.get(key);
    const stack = current?.count ? current : this.#previous.get(key);
    return (stack?.count && stack.ends[--stack.count]) || 0;
  }
}
