// Talks to the server, with the read token if there is one.

import { queryString } from "./links.js";

const TOKEN = "callisto-token";

export class ApiError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export const token = () => sessionStorage.getItem(TOKEN) ?? localStorage.getItem(TOKEN);

export function keepToken(value, remember) {
  forgetToken();
  (remember ? localStorage : sessionStorage).setItem(TOKEN, value);
}

export function forgetToken() {
  sessionStorage.removeItem(TOKEN);
  localStorage.removeItem(TOKEN);
}

export const api = (name, parameters) => request(`api/v1/${name}${queryString(parameters)}`);
export const view = (name, parameters) => request(`views/${name}${queryString(parameters)}`);
export const postView = (name, body) => request(`views/${name}`, JSON.stringify(body));
export const post = (name, body) => request(`api/v1/${name}`, JSON.stringify(body));

export async function request(path, body) {
  const headers = {};
  if (token()) headers.Authorization = `Bearer ${token()}`;
  if (body) headers["Content-Type"] = "application/json";
  const reply = await fetch(path, { method: body ? "POST" : "GET", headers, body }).catch(() => {
    throw new ApiError("The server does not answer. Check that `callisto serve` is running.", 0);
  });
  if (reply.ok) return reply.json();
  const problem = await reply.json().catch(() => ({}));
  throw new ApiError(problem.message ?? `The server answered ${reply.status}. Its log has the cause.`, reply.status);
}
