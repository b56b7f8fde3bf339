// Makes the page match new HTML by changing only what differs, so that focus, scroll and typed text survive.
// Elements are paired by id, and otherwise in order. One marked data-client belongs to a script, and is left alone.

export function morph(parent, source) {
  const wanted = [...source.childNodes];
  const wantedIds = new Set(wanted.map(idOf));
  const byId = new Map();
  for (const child of [...parent.children]) {
    if (idOf(child) && !wantedIds.has(idOf(child))) child.remove();
    else if (idOf(child)) byId.set(idOf(child), child);
  }

  let next = parent.firstChild;
  for (const node of wanted) {
    const match = idOf(node) ? byId.get(idOf(node)) : next && !idOf(next) ? next : null;
    if (match?.nodeName !== node.nodeName) {
      parent.insertBefore(node, next);
      continue;
    }
    // Moving an element would lose its focus, so what stands before it is moved aside instead.
    while (next !== match) {
      const passed = next;
      next = next.nextSibling;
      parent.append(passed);
    }
    next = match.nextSibling;
    update(match, node);
  }
  while (next) {
    const surplus = next;
    next = next.nextSibling;
    surplus.remove();
  }
}

function update(node, wanted) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.data !== wanted.data) node.data = wanted.data;
    return;
  }
  if (node.isEqualNode(wanted) || node.matches("[data-client], textarea, [name=csrfmiddlewaretoken]")) return;
  for (const name of new Set([...node.getAttributeNames(), ...wanted.getAttributeNames()])) {
    if (belongsToUser(node, name) || node.getAttribute(name) === wanted.getAttribute(name)) continue;
    if (wanted.hasAttribute(name)) node.setAttribute(name, wanted.getAttribute(name));
    else node.removeAttribute(name);
  }
  morph(node, wanted);
}

// An open dialog keeps the evidence that it was opened on, so that the server refuses it if that has changed.
function belongsToUser(node, name) {
  return name === "open" || (name === "value" && node.matches("input:not([type=hidden]), :popover-open input"));
}

function idOf(node) {
  return node.getAttribute?.("id");
}
