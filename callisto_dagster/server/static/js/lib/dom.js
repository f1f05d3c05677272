// Builds elements. Strings always become text nodes, so names and SQL can never be markup.

const SVG = "http://www.w3.org/2000/svg";

/** h("a.button", { href, onclick }, "Open"). The attributes may be left out. */
export function h(selector, ...rest) {
  return build((tag) => document.createElement(tag), selector, rest);
}

export function svg(selector, ...rest) {
  return build((tag) => document.createElementNS(SVG, tag), selector, rest);
}

/** Replaces the children. Lists are flattened; null, undefined, false and "" are left out. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

function build(create, selector, rest) {
  const [tag, ...classes] = selector.split(".");
  const element = create(tag);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (value === null || value === undefined || value === false) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (name === "class") classes.push(...[value].flat().filter(Boolean));
    else element.setAttribute(name, value === true ? "" : value);
  }
  element.classList.add(...classes);
  return fill(element, rest);
}

/** Says how to find the focused control again after a redraw. Controls that outlive one have a `data-id`. */
export function focusIn(holder) {
  const [had, id] = [holder.contains(document.activeElement), document.activeElement?.dataset.id];
  const same = () => id && [...holder.querySelectorAll("[data-id]")].find((one) => one.dataset.id === id);
  return (otherwise) => had && (same() || otherwise)?.focus({ preventScroll: true });
}

/** Like `fill`, but the keyboard's focus stays on the same control, or else goes to `otherwise`. */
export function refill(holder, children, otherwise) {
  const restore = focusIn(holder);
  fill(holder, children);
  restore(otherwise);
}

/** A submit handler that keeps the browser on the page. */
export function submitted(handle) {
  return (event) => {
    event.preventDefault();
    handle(new FormData(event.target));
  };
}
