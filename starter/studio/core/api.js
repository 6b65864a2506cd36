const TOKEN = "longshift.token";

export const token = {
  get: () => localStorage.getItem(TOKEN),
  set: (value) => localStorage.setItem(TOKEN, value),
  forget: () => localStorage.removeItem(TOKEN),
};

/** Tells of "reachable" and "unreachable" as requests come back, and of "refused" when the token stops working. */
export const connection = new EventTarget();

export class ApiError extends Error {
  /** The status is 0 if no answer came. */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** A template tag that keeps each value within its own segment of an address. */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

export function withQuery(address, query = {}) {
  const pairs = Object.entries(query).flatMap(([name, value]) => [value].flat().map((one) => [name, one]));
  const search = String(new URLSearchParams(pairs.filter(([, value]) => value || value === 0)));
  return search ? `${address}?${search}` : address;
}

export async function request(method, address, { query, body, headers, signal, bearer = token.get() } = {}) {
  let response;
  try {
    response = await fetch(withQuery(`/api${address}`, query), {
      method,
      signal,
      headers: { Authorization: `Bearer ${bearer}`, ...(body && { "Content-Type": "application/json" }), ...headers },
      body: body && JSON.stringify(body),
    });
  } catch {
    if (!signal?.aborted) connection.dispatchEvent(new Event("unreachable"));
    throw new ApiError(0, "Longshift does not answer. Is it running? `longshift up` starts it.");
  }
  connection.dispatchEvent(new Event(response.status === 401 ? "refused" : "reachable"));
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  throw new ApiError(response.status, detail ?? `The server answered with status ${response.status}.`);
}

export async function send(method, address, options) {
  const response = await request(method, address, options);
  return response.status === 204 ? null : response.json();
}

export const get = (address, query) => send("GET", address, { query });
export const post = (address, body) => send("POST", address, { body });

/** Every page of a list. */
export async function all(address, query) {
  const rows = [];
  let page = null;
  do {
    const found = await get(address, { limit: 200, ...query, page });
    rows.push(...found.data);
    page = found.nextPage;
  } while (page);
  return rows;
}
