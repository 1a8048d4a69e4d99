// The document as it is drawn, through shadow roots and slots, and the handles by which the driver names its nodes.

// Script cannot reach a closed shadow root or learn a frame's id, so the driver hands these in.
const closedRoots = new WeakMap();
const frameIds = new WeakMap();

// Nothing in the document changes during a read, which asks the same things of the same nodes many times over.
let answers = null;

function atOneMoment(work) {
  answers = new Map();
  try {
    return work();
  } finally {
    answers = null;
  }
}

// `ask`, answered only once at one moment for each argument, or for each key that `keyOf` makes of it.
const remembered = (ask, keyOf) => argument => {
  if (!answers) return ask(argument);
  const known = answers.get(ask) ?? answers.set(ask, new Map()).get(ask);
  const key = keyOf ? keyOf(argument) : argument;
  let answer = known.get(key);
  if (answer === undefined && !known.has(key)) known.set(key, (answer = ask(argument)));
  return answer;
};

const shadowOf = element => element.shadowRoot ?? closedRoots.get(element);

// A form's fields shadow its properties by name (`<input name=id>`), so these go through the prototypes.
const getter = (type, name) => {
  const { get } = Object.getOwnPropertyDescriptor(type.prototype, name);
  return node => get.call(node);
};
const [childNodesOf, parentNodeOf, firstChildOf, nextSiblingOf] = ['childNodes', 'parentNode', 'firstChild', 'nextSibling'].map(name => getter(Node, name));
const attribute = (element, name) => Element.prototype.getAttribute.call(element, name);

function childrenOf(element) {
  if (element instanceof HTMLSlotElement) {
    const assigned = element.assignedNodes();
    if (assigned.length) return assigned;
  }
  return childNodesOf(shadowOf(element) ?? element);
}

const parentOf = remembered(node => {
  const parent = parentNodeOf(node);
  if (parent instanceof ShadowRoot) return parent.host;
  if (!(parent instanceof Element)) return null;
  const slots = shadowOf(parent)?.querySelectorAll('slot') ?? [];
  return node.assignedSlot ?? [...slots].find(slot => slot.assignedNodes().includes(node)) ?? parent;
});

function closest(node, wanted) {
  while (node && !wanted(node)) node = parentOf(node);
  return node;
}

const isInside = (node, ancestor) => closest(node, above => above === ancestor) !== null;

// What a touch at the point would land on.
const hitAt = remembered(({ x, y }) => {
  let hit = document.elementFromPoint(x, y);
  for (let inner; hit && (inner = shadowOf(hit)?.elementFromPoint(x, y)) && inner !== hit; hit = inner) {
    // Slotted text answers with its host, which would lead back up.
    if (!isInside(inner, hit)) break;
  }
  return (hit && shadowOf(hit) && slotAt(hit, { x, y })) || hit;
}, ({ x, y }) => `${x} ${y}`);

// The slot through which a host's own text is drawn at the point.
function slotAt(host, point) {
  const isThere = node => node instanceof Text && textBoxes(node, 0, node.length).some(box => holds(box, point));
  const text = [...childNodesOf(host)].find(isThere);
  return text && parentOf(text);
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
