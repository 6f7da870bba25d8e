/** Redis gave no answer in time, or cannot serve now. `cause` has the client's own error. */
export class UnavailableError extends Error {
  override name = "UnavailableError";
}

/** Replies that say that the call, the key or the server's setup needs mending. */
const FAULT = /^(ERR|WRONGTYPE|CROSSSLOT|NOPERM|NOAUTH|WRONGPASS) /;

/** `onError` covers only an outage: a mistyped limit must not turn into no limit. */
export function classify(error: unknown): unknown {
  const message = error instanceof Error ? error.message || error.constructor.name : `${error}`;
  if (FAULT.test(message)) return error;
  return new UnavailableError(`Redis is unavailable: ${message}`, { cause: error });
}
