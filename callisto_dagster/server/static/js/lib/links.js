// The explorer's addresses, and the names in them.

/** The spelling of a dataset or a job that the server never finds ambiguous. */
export const fullName = ({ namespace, name }) => `${namespace}/${name.replace(/^\/+/, "")}`;

// An address may have several of these.
const REPEATED = ["card", "toggled"];

export function queryString(parameters = {}) {
  const pairs = Object.entries(parameters).flatMap(([name, values]) => [values].flat().map((value) => [name, value]));
  const given = pairs.filter(([, value]) => value || value === 0);
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

export function link(section, name, parameters) {
  const path = name ? `/${encodeURIComponent(name).replaceAll("%2F", "/").replaceAll("%3A", ":")}` : "";
  return `#/${section}${path}${queryString(parameters)}`;
}

export const datasetLink = (dataset, parameters) => link("datasets", fullName(dataset), parameters);
export const jobLink = (job, parameters) => link("jobs", fullName(job), parameters);
export const reportLink = (repository, number) => link("reports", [repository, number].filter(Boolean).join("/"));

/** A typed address may hold a percent sign that begins no escape, as in `50%`. */
function decoded(text) {
  return text.replace(/(%[\da-f]{2})+/gi, (escapes) => new URLSearchParams(`v=${escapes}`).get("v"));
}

export function currentRoute() {
  const [, section, name, search] = location.hash.match(/^#?\/?([^/?]*)\/?([^?]*)\??(.*)$/s);
  const given = new URLSearchParams(search);
  const repeated = REPEATED.map((key) => [key, given.getAll(key)]);
  return { section, name: decoded(name), query: Object.fromEntries([...given, ...repeated]) };
}

/** Puts a page's state into its address, without drawing the page again. With `step`, Back undoes it. */
export function remember(parameters, { step = false } = {}) {
  const { section, name, query } = currentRoute();
  const address = link(section, name, { ...query, ...parameters });
  if (step && address !== location.hash) history.pushState(null, "", address);
  else history.replaceState(history.state, "", address);
}
