// Requests to `ganger ui`, which passes them on to the server.

/** Takes the key out of the address, where it would be copied along with a link. */
export function takeKey() {
  const key = location.hash.match(/^#key=(\w+)$/)?.[1];
  if (!key) return;
  localStorage.setItem("key", key);
  history.replaceState(null, "", "#/");
}

export class Refusal extends Error {
  constructor({ error, message }) {
    super(message);
    this.kind = error;
  }
}

const GONE = {
  error: "unavailable",
  message: "`ganger ui` does not answer. Run it again, and open the address that it prints.",
};

export function query(fields) {
  const set = Object.entries(fields).filter(([, value]) => value != null && value !== "");
  return set.length ? `?${new URLSearchParams(set)}` : "";
}

async function open(path, options) {
  const headers = { authorization: `Bearer ${localStorage.getItem("key")}` };
  const reply = await fetch(path, { ...options, headers }).catch(() => {
    throw new Refusal(GONE);
  });
  if (reply.ok) return reply;
  const unknown = { error: "invalid", message: `The request was refused: ${reply.statusText}` };
  throw new Refusal(await reply.json().catch(() => unknown));
}

export const get = async (path, fields = {}) => (await open(path + query(fields))).json();
export const send = async (method, path, body) => (await open(path, { method, body })).json();
export const post = (path, body = {}) => send("POST", path, JSON.stringify(body));

/** The values of a reply that has one on each line, in batches as they come. */
export async function* stream(path, fields, signal) {
  const reply = await open(path + query(fields), { signal });
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const lines = (unread + piece.value).split("\n");
    unread = lines.pop();
    yield lines.map((line) => JSON.parse(line));
  }
}
