// The explorer's addresses, and the names in them.

/** The spelling of a dataset or a job that the server never finds ambiguous. */
export const fullName = ({ namespace, name }) => `${namespace}/${name.replace(/^\/+/, "")}`;

export function queryString(parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value || value === 0);
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

export function link(section, name, parameters) {
  const path = name ? `/${encodeURIComponent(name).replaceAll("%2F", "/").replaceAll("%3A", ":")}` : "";
  return `#/${section}${path}${queryString(parameters)}`;
}

export const datasetLink = (dataset, parameters) => link("datasets", fullName(dataset), parameters);
export const jobLink = (job, parameters) => link("jobs", fullName(job), parameters);
export const reportLink = (repository, number) => link("reports", `${repository}/${number}`);

export function currentRoute() {
  const [, section, name, query] = location.hash.match(/^#?\/?([^/?]*)\/?([^?]*)\??(.*)$/s);
  return { section, name: decodeURIComponent(name), query: Object.fromEntries(new URLSearchParams(query)) };
}

/** Puts a page's state into its address, without drawing the page again. */
export function remember(parameters) {
  const { section, name, query } = currentRoute();
  history.replaceState(null, "", link(section, name, { ...query, ...parameters }));
}
