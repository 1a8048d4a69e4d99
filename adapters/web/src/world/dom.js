// The document as it is drawn, through shadow roots and slots, and the handles by which the driver names its nodes.

// Script cannot reach a closed shadow root or learn a frame's id, so the driver hands these in.
const closedRoots = new WeakMap();
const frameIds = new WeakMap();

const shadowOf = element => element.shadowRoot ?? closedRoots.get(element);

// A form's fields shadow its properties by name (`<input name=id>`), so these go through the prototypes.
const getter = (type, name) => {
  const { get } = Object.getOwnPropertyDescriptor(type.prototype, name);
  return node => get.call(node);
};
const [childNodesOf, parentNodeOf] = [getter(Node, 'childNodes'), getter(Node, 'parentNode')];
const attribute = (element, name) => Element.prototype.getAttribute.call(element, name);

function childrenOf(element) {
  if (element instanceof HTMLSlotElement) {
    const assigned = element.assignedNodes();
    if (assigned.length) return assigned;
  }
  return childNodesOf(shadowOf(element) ?? element);
}

function parentOf(node) {
  const parent = parentNodeOf(node);
  if (parent instanceof ShadowRoot) return parent.host;
  if (!(parent instanceof Element)) return null;
  const slots = shadowOf(parent)?.querySelectorAll('slot') ?? [];
  return node.assignedSlot ?? [...slots].find(slot => slot.assignedNodes().includes(node)) ?? parent;
}

function closest(node, wanted) {
  while (node && !wanted(node)) node = parentOf(node);
  return node;
}

const isInside = (node, ancestor) => closest(node, above => above === ancestor) !== null;

// What a touch at the point would land on.
function hitAt({ x, y }) {
  let hit = document.elementFromPoint(x, y);
  for (let inner; hit && (inner = shadowOf(hit)?.elementFromPoint(x, y)) && inner !== hit; hit = inner) {
    // Slotted text answers with its host, which would lead back up.
    if (!isInside(inner, hit)) break;
  }
  return hit;
}

function focusedElement() {
  let focused = document.activeElement;
  while (focused && shadowOf(focused)?.activeElement) focused = shadowOf(focused).activeElement;
  return focused === document.body && !focused?.isContentEditable ? null : focused;
}

const handles = new WeakMap();
let handleCount = 0;

function handleOf(node) {
  if (!handles.has(node)) handles.set(node, ++handleCount);
  return handles.get(node);
}
