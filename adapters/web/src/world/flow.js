// The document as Maestro sees it, for flows: a node for each element that is a tenth on the screen, whatever its styles.

const UNSEEN = new Set(['noscript', 'script', 'br', 'img', 'svg', 'g', 'path', 'style']);
const MOST_NODES = 20000;

function flowText(element) {
  if (element instanceof HTMLInputElement || element instanceof HTMLTextAreaElement) {
    const value = element.type === 'password' ? '•'.repeat(element.value.length) : element.value;
    return value || element.placeholder || element.ariaLabel || '';
  }
  if (element instanceof HTMLSelectElement) return [...element.selectedOptions].map(option => option.text).join(', ');
  let text = '';
  for (let node = firstChildOf(element); node; node = nextSiblingOf(node)) {
    if (node instanceof Text) text += node.data.replace('\n', '').replace('\t', '');
  }
  return text;
}

function flowId(element) {
  const named = name => (name === 'name' && !('name' in element) ? null : attribute(element, name));
  return ['flt-semantics-identifier', 'id', 'aria-label', 'name', 'title', 'for', 'data-testid'].map(named).find(Boolean);
}

// `drawnBy` has the places of the elements that were listed for each of the document's own.
function flowNodes(view, size, selectors, drawnBy, isTop) {
  const matching = selectors.map(selector => {
    try {
      return new Set(isTop ? document.querySelectorAll(selector) : []);
    } catch {
      return new Set();
    }
  });
  const isInView = ({ x, y, width, height }) => {
    if (!width || !height) return width + height > 0;
    const [across, down] = [Math.min(x + width, size.width) - Math.max(x, 0), Math.min(y + height, size.height) - Math.max(y, 0)];
    return across > 0 && down > 0 && (across * down >= width * height / 10 || (across === size.width && down === size.height));
  };
  const nodes = [];
  // `around` are the places of what draws the nearest ancestor that was listed.
  const visit = (element, parent, around) => {
    const isOption = element instanceof HTMLOptionElement;
    if (UNSEEN.has(element.localName) || nodes.length >= MOST_NODES) return;
    if (isOption && !element.parentElement.matches(':focus-within')) return;
    const [place, own] = [nodes.length, drawnBy.get(element)];
    const box = Element.prototype.getBoundingClientRect.call(element);
    const bounds = isOption ? { x: 1e5, y: 1e5 + 20 * element.index, width: 100, height: 20 } : screenRect(view, boxOf(box));
    const node = { parent, bounds };
    nodes.push(node);
    for (let child = firstChildOf(element); child; child = nextSiblingOf(child)) {
      if (child instanceof Element) visit(child, place, own ?? around);
    }
    if (nodes.length === place + 1 && !isOption && !isInView(bounds) && parent !== undefined) return void nodes.pop();
    const text = flowText(element);
    const isShown = () => isOption || Element.prototype.checkVisibility.call(element, { opacityProperty: true, visibilityProperty: true });
    const inside = () => nodes.slice(place + 1, place + 200).find(inner => inner.elements.length)?.elements;
    const elements = own ?? (isShown() ? (text.trim() ? around : inside()) : null) ?? [];
    const css = matching.flatMap((found, index) => (found.has(element) ? [index] : []));
    Object.assign(node, { text, id: flowId(element), elements, css, is_option: isOption });
  };
  if (document.body) visit(document.body, undefined, null);
  return nodes;
}

// False on a Flutter page, which only a wheel moves.
async function scrollWindow(by) {
  if (document.querySelector('flutter-view, flt-glass-pane')) return false;
  scrollBy({ left: by.x, top: by.y, behavior: 'instant' });
  await nextFrame();
  return true;
}
