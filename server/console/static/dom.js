// Builds elements. A string is always a text node: nothing in the console parses HTML.

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style")
      Object.assign(element.style, value); // The policy refuses the attribute.
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

/** `tag` may end in classes: "button.primary". */
export function h(tag, attributes, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = filled(document.createElement(name), attributes, children);
  element.classList.add(...classes);
  return element;
}

export function svg(tag, attributes, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** Replaces the children. Lists are flattened, and false and null left out. */
export function fill(element, ...children) {
  const fragment = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) if (child !== false && child != null) fragment.append(child);
  element.replaceChildren(fragment);
  return element;
}

/** Leaves equal text alone, so that a selection in it survives. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function match(old, wanted) {
  if (old.isEqualNode(wanted)) return;
  const isAlike = old.nodeType === Node.ELEMENT_NODE && old.cloneNode().isEqualNode(wanted.cloneNode());
  if (isAlike && !old.matches("button")) matchChildren(old, wanted);
  else old.replaceWith(wanted);
}

function matchChildren(old, wanted) {
  const [present, next] = [[...old.childNodes], [...wanted.childNodes]];
  next.forEach((child, at) => (at < present.length ? match(present[at], child) : old.append(child)));
  for (const child of present.slice(next.length)) child.remove();
}

/**
 * As `fill`, but what has not changed stays, with its focus, selection and half-made click.
 * A button that stays keeps its old listener, so what it acts on must show in its attributes.
 */
export function refresh(element, ...children) {
  matchChildren(element, fill(document.createElement("div"), children));
}

export function download(name, parts, type) {
  const url = URL.createObjectURL(new Blob(parts, { type }));
  h("a", { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}
