// Replies, typed. Waits are in milliseconds, and Infinity is never.

import type { Part } from "./call.js";
import type { UnavailableError } from "./errors.js";
import type { Options } from "./words.js";

/** How one limit stands after the call. */
export interface Usage {
  name: string;
  key: string;
  dimension: string | null;
  algorithm: string;
  limit: number;
  /** A bucket's refill in each period. */
  count: number | null;
  periodMs: number;
  limited: boolean;
  used: number;
  remaining: number;
  /** Until `remaining` rises. */
  nextMs: number;
  resetMs: number;
  lock: "deny" | "allow" | "pause" | "penalty" | null;
}

export interface Decision {
  limited: boolean;
  limit: number;
  remaining: number;
  /** Refused: the wait until the call fits. Allowed: 0. */
  retryAfterMs: number;
  /** Allowed by a leaky bucket: how long to sleep first. Otherwise 0. */
  delayMs: number;
  resetAfterMs: number;
  /** With `upTo`. */
  taken?: number;
  limits: Usage[];
  /** Set if Redis did not decide, and `onError` did. The numbers are then 0. */
  error?: UnavailableError;
}

/** A client may be set to give numbers as strings, or strings as buffers. */
function wait(field: unknown): number {
  const millis = Number(field);
  return millis < 0 ? Infinity : millis;
}

/** The five integers of a reply with `MS`. */
export function readFields(reply: unknown): Decision {
  const fields = reply as unknown[];
  const limited = Number(fields[0]) === 1;
  return {
    limited,
    limit: Number(fields[1]),
    remaining: Number(fields[2]),
    retryAfterMs: limited ? wait(fields[3]) : 0,
    delayMs: limited ? 0 : Math.max(Number(fields[3]), 0),
    resetAfterMs: wait(fields[4]),
    limits: [],
  };
}

export function readDecision(reply: unknown, part: Part, options: Options): Decision {
  const [fields, decision] = [reply as unknown[], readFields(reply)];
  if (options.explain !== false) {
    decision.limits = (fields.at(-1) as object[]).map((map) => readUsage(readMap(map), part));
  }
  if (options.upTo) decision.taken = Number(fields[5]);
  return decision;
}

/** RESP2 has no maps, and sends names and values in turn. */
function readMap(map: object): Record<string, unknown> {
  if (map instanceof Map) return Object.fromEntries(map);
  if (!Array.isArray(map)) return map as Record<string, unknown>;
  const entries: Record<string, unknown> = {};
  for (let at = 0; at < map.length; at += 2) entries[map[at]] = map[at + 1];
  return entries;
}

function readUsage(map: Record<string, unknown>, part: Part): Usage {
  const clause = part.clauses[Number(map.clause)];
  const dimension = map.dimension?.toString() ?? null;
  const algorithm = String(map.algorithm);
  return {
    name: clause?.name ?? dimension ?? algorithm,
    key: clause?.key ?? "",
    dimension,
    algorithm,
    limit: Number(map.limit),
    count: map.count === undefined ? null : Number(map.count),
    periodMs: Number(map.period_ms),
    limited: Number(map.limited) === 1,
    used: Number(map.used),
    remaining: Number(map.remaining),
    nextMs: wait(map.next_ms),
    resetMs: wait(map.reset_ms),
    lock: (map.lock?.toString() ?? null) as Usage["lock"],
  };
}

/** As CL.ALL chooses: the refusal with the longest wait, or else the least remaining. */
export function combine(decisions: readonly Decision[]): Decision {
  const deciding = decisions.reduce((best, next) => {
    if (best.limited !== next.limited) return best.limited ? best : next;
    if (best.limited) return next.retryAfterMs > best.retryAfterMs ? next : best;
    return next.remaining < best.remaining ? next : best;
  });
  return {
    ...deciding,
    delayMs: deciding.limited ? 0 : Math.max(...decisions.map((each) => each.delayMs)),
    limits: decisions.flatMap((each) => each.limits),
  };
}

export function undecided(limited: boolean, error: UnavailableError): Decision {
  const waits = { retryAfterMs: 0, delayMs: 0, resetAfterMs: 0 };
  return { limited, limit: 0, remaining: 0, ...waits, limits: [], error };
}
