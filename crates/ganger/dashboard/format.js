// Numbers and times in words.

export const count = (number) => number.toLocaleString("en");
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const percent = (part) => `${Math.round(part * 100)}%`;
export const time = (text) => new Date(text).getTime();
export const clock = (at) => new Date(at).toLocaleTimeString([], { hourCycle: "h23" });

export const date = (at) =>
  new Date(at).toLocaleString([], { dateStyle: "medium", timeStyle: "short", hourCycle: "h23" });

const round = (number) => count(Number(number.toFixed(number < 10 ? 2 : 1)));

export function bytes(number) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, number)) / 10));
  return `${round(number / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export const amount = (resource, number) => (resource === "memory" ? bytes(number) : round(number));

export function duration(seconds) {
  if (seconds == null) return "";
  if (seconds < 1) return `${Math.round(Math.max(0, seconds) * 1000)}ms`;
  if (seconds < 10) return `${seconds.toFixed(1)}s`;
  const [days, hours, minutes] = [86400, 3600, 60].map((unit) => Math.floor(seconds / unit));
  if (days) return `${days}d ${hours % 24}h`;
  if (hours) return `${hours}h ${minutes % 60}m`;
  return minutes ? `${minutes}m ${Math.floor(seconds % 60)}s` : `${Math.floor(seconds)}s`;
}

export function relative(at) {
  const seconds = (time(at) - Date.now()) / 1000;
  if (Math.abs(seconds) < 10) return seconds > 0 ? "in a moment" : "just now";
  return seconds > 0 ? `in ${duration(seconds)}` : `${duration(-seconds).split(" ")[0]} ago`;
}

/** How long something has run, or ran. */
export const took = ({ started_at, ended_at }) =>
  started_at ? duration(((ended_at ? time(ended_at) : Date.now()) - time(started_at)) / 1000) : "";

/** A quantity as a spec has it, such as `0.5` or `4Gi`. */
export function quantity(text) {
  const [, number, prefix, binary] = String(text).match(/^([\d.]+)([KMGTP]?)(i?)/i) ?? [];
  const power = prefix ? "KMGTP".indexOf(prefix.toUpperCase()) + 1 : 0;
  return Number(number ?? 0) * (binary ? 1024 : 1000) ** power;
}
