// All markup is made here, node by node. Text is only ever text: the Studio parses no HTML.

const PROPERTIES = new Set(["value", "checked"]);

const shown = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function build(node, classes, rest) {
  const props = rest[0]?.constructor === Object ? rest.shift() : {};
  node.append(...shown(rest)); // First, so that a select has the option that its value names.
  const names = shown([classes, props.class]).join(" ");
  for (const [name, value] of Object.entries({ ...props, class: names || null })) {
    if (value === null || value === undefined) continue;
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style") Object.entries(value).forEach(([key, part]) => node.style.setProperty(key, part));
    else if (PROPERTIES.has(name)) node[name] = value;
    else if (name.startsWith("aria-")) node.setAttribute(name, value);
    else if (value !== false) node.setAttribute(name, value === true ? "" : value);
  }
  return node;
}

/** `h("a.quiet", { href }, "Text")`. The properties are optional, and empty children are left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag), classes, rest);
}

export function svg(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, rest);
}

/** Replace a node's children. The focus moves on to the new child with the same `data-key`. */
export function fill(node, ...children) {
  const key = node.contains(document.activeElement) && document.activeElement.dataset.key;
  node.replaceChildren(...shown(children));
  if (key) node.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
  return node;
}

/** A function that draws its arguments into `node`, unless they are what it drew last. */
export function redrawing(node, draw) {
  let drawn;
  return (...data) => {
    if (drawn !== (drawn = JSON.stringify(data))) fill(node, draw(...data));
  };
}

/** Make `node` hold one child per item. A child that stays is not touched, nor is what was typed into it. */
export function keyed(node, draw) {
  const children = new Map();
  return (items) => {
    const wanted = new Set(items.map((item) => item.id));
    for (const [id, child] of children) if (!wanted.has(id) && children.delete(id)) child.remove();
    for (const item of items) if (!children.has(item.id)) children.set(item.id, node.appendChild(draw(item)));
  };
}
