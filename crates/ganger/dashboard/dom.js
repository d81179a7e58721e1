// Pages describe what they show, and `patch` changes only what differs, so that focus, selection
// and scrolling outlive an update. Text only ever becomes a text node.

const SVG = new Set(["svg", "g", "path", "rect", "text", "circle", "title"]);

/** `tag` may have classes after dots. Children that are null or false are left out. */
export function h(tag, ...rest) {
  const [name, ...classes] = tag.split(".");
  const hasProperties = rest[0]?.constructor === Object && !rest[0].tag;
  const properties = { ...(hasProperties ? rest.shift() : {}) };
  const all = [...classes, properties.class].filter(Boolean).join(" ");
  if (all) properties.class = all;
  return { tag: name, properties, children: rest };
}

/** What each element was last given. */
const given = new WeakMap();

export function patch(parent, children) {
  const wanted = [children]
    .flat(Infinity)
    .filter((child) => child != null && child !== false && child !== "");
  const keyed = new Map([...parent.childNodes].map((node) => [given.get(node)?.key, node]));
  // What is gone goes first, since moving a node past it would cost that node its focus.
  const keys = new Set(wanted.map((child) => child.properties?.key));
  for (const [key, node] of keyed) if (key !== undefined && !keys.has(key)) node.remove();
  wanted.forEach((child, at) => {
    const here = parent.childNodes[at];
    const key = child.properties?.key;
    let node = key === undefined ? here : keyed.get(key);
    if (node?.nodeName.toLowerCase() !== (child.tag ?? "#text") || given.get(node)?.key !== key) {
      node = create(parent, child);
    }
    if (node !== here) parent.insertBefore(node, here);
    if (child.tag) update(node, child);
    else if (node.data !== String(child)) node.data = child;
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function create(parent, { tag }) {
  if (!tag) return document.createTextNode("");
  return SVG.has(tag) || parent instanceof SVGElement
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
}

function update(element, { properties, children }) {
  const before = given.get(element) ?? {};
  given.set(element, properties);
  for (const name of Object.keys({ ...before, ...properties })) {
    const value = properties[name];
    if (value === before[name] || name === "key") continue;
    if (name.startsWith("on")) element[name] = value;
    else if (name === "style") element.style.cssText = value ?? "";
    else if (value == null || value === false) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : value);
  }
  patch(element, children);
}
