// Calling the daemon's public routes.

const TIMEOUT = 60000; // ms

/** The daemon refused, or with a status of 0 did not answer. */
export class Failure extends Error {
  constructor(status, reason) {
    super(reason);
    this.status = status;
  }
}

export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (value) => sessionStorage.setItem("token", value),
  forget: () => sessionStorage.removeItem("token"),
};

/** A query string, without the parameters that are unset or blank. */
export function query(parameters) {
  const given = Object.entries(parameters).filter(([, value]) => String(value ?? "").trim());
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

async function call(method, route, parameters, body) {
  let response, answer;
  try {
    response = await fetch(`v1/${route}${query(parameters)}`, {
      method,
      body: body && JSON.stringify(body),
      headers: token.get() ? { Authorization: `Bearer ${token.get()}` } : {},
      signal: AbortSignal.timeout(TIMEOUT),
    });
    answer = await response.json();
  } catch {
    throw new Failure(0, "The daemon does not answer.");
  }
  const reason = answer.error ?? answer.rejected?.[0]?.reason;
  if (reason) throw new Failure(response.status, reason);
  return answer;
}

export const get = (route, parameters = {}) => call("GET", route, parameters);

export const send = (message) => call("POST", "labels", {}, message);

export const put = (route, parameters, body) => call("PUT", route, parameters, body);

/** Reserve an item for this tab, in place of its last, and tell whether it was free. With none, only let go. */
export async function reserve({ context, item }) {
  if (!sessionStorage.getItem("holder")) sessionStorage.setItem("holder", crypto.getRandomValues(new Uint32Array(2)).join("-"));
  return (await call("POST", "reservations", {}, { holder: sessionStorage.getItem("holder"), context, item })).reserved;
}
