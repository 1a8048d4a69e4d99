// Brings what is on the page in line with a fresh drawing, so that news takes away no focus, selection or typed text.
// Siblings are matched by their `data-key`, or else in order. An element with `data-own` keeps its own inside.

function patch(parent, ...children) {
  patchChildren(parent, [...fill(document.createDocumentFragment(), children).childNodes]);
  return parent;
}

const kindOf = (node) => `${node.nodeName} ${node.dataset?.key ?? ''}`;

function patchChildren(parent, wanted) {
  const spare = new Map(groups(parent.childNodes, kindOf).map((nodes) => [kindOf(nodes[0]), nodes.reverse()]));
  const nodes = wanted.map((fresh) => {
    const old = spare.get(kindOf(fresh))?.pop();
    return old ? patchNode(old, fresh) : fresh;
  });
  for (const gone of [...spare.values()].flat()) gone.remove();
  let place = parent.firstChild;
  for (const node of nodes) {
    if (node === place) place = place.nextSibling;
    else parent.insertBefore(node, place);
  }
}

function patchNode(old, fresh) {
  if (!(old instanceof Element)) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  const isKept = 'own' in fresh.dataset;
  const isTheReaders = (name) => name === 'open' || (isKept && name === 'style');
  for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name) && !isTheReaders(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) === value || isTheReaders(name)) continue;
    if (name === 'style') old.style.cssText = value;
    else old.setAttribute(name, value);
    if (name === 'value' && old !== document.activeElement) old.value = value;
  }
  listen(old, fresh.listeners);
  if (!isKept) patchChildren(old, [...fresh.childNodes]);
  return old;
}
