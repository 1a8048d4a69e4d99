// One pass over the drawn document. It gives a tree of boxes and runs of text, and the painting to judge them by.
//
// A context is what an element hands down: opacity, the layers it paints into, and one clip for each way of
// positioning, since an overflow clip binds only the descendants whose containing block is inside it.
//
// Once the walk is full it costs little more, however long the document. It then only looks for what may lie over the
// part that it has read: through the last children of each box, and only into those that are in view.

const LEAVES = new Set(['input', 'textarea', 'select', 'img', 'canvas', 'video', 'audio', 'iframe', 'frame', 'embed', 'progress', 'meter']);
const PICTURES = new Set(['img', 'canvas', 'video', 'iframe', 'frame', 'embed', 'object']);
const UNDRAWN = new Set(['head', 'script', 'noscript', 'style', 'template', 'title', 'desc', 'defs', 'symbol', 'clipPath', 'mask']);
const MAX_DEPTH = 600;
// How many elements and texts may be drawn, whether or not they are listed, for each that may be listed.
const NODES_PER_ELEMENT = 4;
const LAST_CHILDREN = 100;
const NODES_WHEN_FULL = 5000;
const OUT_OF_SIGHT = { l: -2e8, t: -2e8, r: -1e8, b: -1e8 };

class Walk {
  count = 0;
  closedRoots = 0;
  // The limits that it met, other than that of the listed elements.
  cuts = new Set();
  // No more than the elements that will be listed: it counts runs of text, and controls that hold none.
  listed = 0;
  nodes = 0;
  // How many nodes it had met when it became full.
  fullAt = Infinity;
  hasPassedLimit = false;
  visited = new Set();
  roots = [document];
  // Whatever takes touches on the screen, kept only to find what lies over a frame.
  surfaces = [];
  canvases = [];
  lastPiece = null;
  isPartial = false;
  // What Flutter has in place of its accessibility layer, until that is clicked.
  sleeper = null;

  // `words` are what a row far out of view must have to be read; null reads every row.
  constructor(place, clip, { limit, mostElements, words }) {
    Object.assign(this, { limit, mostNodes: mostElements * NODES_PER_ELEMENT, words: words?.map(lettersOf) });
    const html = document.documentElement;
    const styles = [html, document.body].filter(Boolean).map(element => getComputedStyle(element));
    // The root's background and overflow, or else the body's, belong to the viewport.
    const fill = styles.map(fillOf).find(Boolean);
    const scheme = `${styles[0].colorScheme} ${document.querySelector('meta[name=color-scheme]')?.content}`;
    const isDark = scheme.includes('dark') && (!scheme.includes('light') || matchMedia('(prefers-color-scheme: dark)').matches);
    const bare = isDark ? [18, 18, 18] : place.ground;
    const ground = !fill ? bare : fill.alpha > 0.99 ? fill.colour : bare && fill.colour && blend(bare, fill.colour, fill.alpha);
    this.painting = new Painting(ground);
    this.viewportOwner = viewportOwner();
    this.hasFrames = place.hasFrames;
    this.top = {
      opacity: place.opacity, clip, absoluteClip: clip, fixedClip: { ...clip, reach: place.fixedReach }, stack: [], layer: [], depth: 0,
      disabled: false, inert: false, pointer: false, inItems: false, inked: false, spoken: false, flipped: false, owner: null,
      // Every context has the same fields, which makes copying one quick.
      outOfFlow: false, ownClip: undefined, order: undefined, scroll: undefined,
    };
    this.root = { element: html, children: [] };
    this.visit(html, this.top, new Flow(this, this.root));
  }

  visit(element, outer, flow) {
    const tag = element.localName;
    if (UNDRAWN.has(tag)) return;
    if (tag === 'flt-semantics-placeholder') return void (this.sleeper = element);
    const style = getComputedStyle(element);
    const { display } = style;
    if (display === 'none') return;
    this.nodes++;
    if (tag === 'br') return flow.lineBreak();
    if (outer.depth > MAX_DEPTH) return void this.cuts.add(`its elements are nested more than ${MAX_DEPTH} deep`);

    const box = boxOf(element.getBoundingClientRect());
    if (this.fullAt < Infinity && !isEmpty(box) && !overlaps(box, this.top.clip)) return flow.end();
    this.visited.add(element);
    const role = roleOf(element);
    const context = display === 'contents' ? { ...outer } : this.enter(element, style, box, outer);
    const shown = style.visibility === 'visible';
    // An accessibility layer hides itself from the eye, and stands for what the canvas under it draws.
    const canvas = outer.spoken ? undefined : canvasUnder(this.canvases, style, box);
    if (canvas) Object.assign(context, { spoken: true, opacity: outer.opacity * Number(style.opacity) });
    context.depth++;
    context.pointer = style.cursor === 'pointer';
    context.inert ||= element.inert === true;
    context.disabled ||= element.ariaDisabled === 'true' || (CONTROLS.has(role) && element.matches(':disabled'));
    const clickable = CONTROLS.has(role) || hasHandler(element) || (context.pointer && !outer.pointer);
    const node = {
      element, role, box, shown, clickable, children: [], disabled: context.disabled, opacity: context.opacity,
      clip: context.ownClip ?? context.clip, order: context.order ?? outer.layer, scroll: context.scroll,
      boxless: display === 'contents', facts: describe(element, role), spoken: context.spoken,
    };
    if (canvas) canvas.layer = node;
    // A slider's own input is often hidden in the thumb that is drawn for it.
    if (tag === 'input' && role === 'slider' && (node.clip.shut || node.opacity < FAINT || isSpeck(box))) {
      Object.assign(node, { box: boxOf(parentOf(element).getBoundingClientRect()), clip: outer.clip, opacity: outer.opacity, isDrawnByParent: true });
    }
    if (shown && SURFACES.has(tag) && role !== 'web_view') this.canvases.push(node);
    if (shown && !node.boxless) this.paint(node, style, context);
    context.ownClip = context.order = context.scroll = undefined;
    if (role || clickable || tag === 'label') context.owner = element;

    const isLeaf = LEAVES.has(tag) || FIELDS.has(role);
    const outOfFlow = context.outOfFlow && !node.boxless;
    const isSmallBlock = display === 'inline-block' && !role && !clickable && height(box) < 2.2 * px(style.fontSize);
    const isInline = display === 'inline' || display === 'contents' || display === 'ruby' || isSmallBlock;
    const inSentence = isInline && !isLeaf && tag !== 'label' && (!role || role === 'link') && !node.scroll && !holdsControl(element);
    if (!inSentence && !outOfFlow) flow.end();
    flow.node.children.push(node);
    if (isLeaf) {
      if (shown && clickable) this.listed++;
      const caption = role === 'button' && shown && captionOf(element);
      if (caption) new Flow(this, node).generated(caption, element, style, context, box);
      return;
    }
    node.inSentence = inSentence;
    const isMarked = role || clickable || node.facts.identifier || node.facts.label || node.facts.busy;
    const inner = inSentence ? flow.within(node, isMarked) : new Flow(this, node);
    if (style.contentVisibility !== 'hidden' || display === 'inline') this.content(element, style, context, inner, node);
    if (!inSentence && !outOfFlow) flow.end();
  }

  content(element, style, context, flow, node) {
    const shadow = shadowOf(element);
    if (shadow) this.roots.push(shadow);
    if (shadow?.mode === 'closed') this.closedRoots++;
    const isFolded = element instanceof HTMLDetailsElement && !element.open;
    const children = isFolded ? element.querySelectorAll(':scope > summary:first-of-type') : childrenOf(element);
    const isLong = this.words && children.length > LONG_LIST && (shadow ?? element).childElementCount > LONG_LIST;
    this.pseudo(node, '::before', context, flow);
    for (let index = 0; index < children.length; index++) {
      if (this.isFull() && index < children.length - LAST_CHILDREN) {
        index = children.length - LAST_CHILDREN;
        flow.end();
      }
      if (this.nodes > this.fullAt + NODES_WHEN_FULL) return;
      const child = children[index];
      if (isLong && child instanceof Element && canPassOver(child, this.top.clip, this.words)) {
        this.isPartial = true;
        flow.end();
      } else if (child instanceof Element) this.visit(child, context, flow);
      else if (child instanceof Text && node.shown) this.text(child, element, style, context, flow);
    }
    this.pseudo(node, '::after', context, flow);
  }

  text(node, element, style, context, flow) {
    flow.text(node, element, style, context);
    if (this.lastPiece?.node !== node) return;
    this.nodes++;
    if (this.lastPiece.run.pieces.length === 1) this.listed++;
  }

  isFull() {
    if (this.fullAt < Infinity) return true;
    if (this.listed > this.limit) this.hasPassedLimit = true;
    else if (this.nodes > this.mostNodes) this.cuts.add(`a document draws over ${this.mostNodes} nodes`);
    else return false;
    this.fullAt = this.nodes;
    return true;
  }

  // Whether something that the walk passed over takes the touches meant for this item, and so may hide it.
  missedCoverOf({ boxes, clip }) {
    const shown = this.fullAt < Infinity && boxes.map(box => meet(box, clip)).find(box => !isEmpty(box));
    const hit = shown && hitAt(centre(shown));
    return Boolean(hit) && !this.visited.has(hit);
  }

  // The context inside a box. `ownClip`, `order` and `scroll` are about the box itself.
  enter(element, style, box, outer) {
    const { position, display, filter } = style;
    const isTop = element !== null && position !== 'static' && element.matches(':modal, :popover-open');
    const from = isTop ? { ...this.top, disabled: outer.disabled, depth: outer.depth } : outer;
    const context = { ...from, inItems: display.endsWith('flex') || display.endsWith('grid') };
    const isPlaced = position === 'absolute' || position === 'fixed';
    const floats = style.float !== 'none';
    // What is about to fade in is not gone, only out of sight for now.
    const isDue = Number(style.opacity) < FAINT && element !== null && fadesIn(element);
    const opacity = (isDue ? 1 : Number(style.opacity)) * (filter === 'none' ? 1 : filterOpacity(filter));
    context.opacity *= opacity;
    context.outOfFlow = isPlaced || floats;
    context.inked ||= style.backgroundClip === 'text';

    const holdsFixed = style.transform !== 'none' || style.translate !== 'none' || style.scale !== 'none'
      || style.rotate !== 'none' || filter !== 'none' || /paint|layout|strict|content/.test(style.contain)
      || style.willChange.includes('transform');
    if (holdsFixed && new DOMMatrix(style.transform).m33 < 0) context.flipped = !from.flipped;
    if (context.flipped && style.backfaceVisibility === 'hidden') context.opacity = 0;
    const cut = isDue ? OUT_OF_SIGHT : cutOut(style, box, isPlaced);
    const z = (position !== 'static' || from.inItems) && style.zIndex !== 'auto' ? Number(style.zIndex) : null;
    const stacks = z !== null || holdsFixed || opacity < 1 || cut || position === 'fixed' || position === 'sticky'
      || style.isolation === 'isolate';
    const index = ++this.count;
    if (isTop) context.order = context.stack = context.layer = [TOP_LAYER, topLayerRank(element), index];
    else if (stacks || position !== 'static') {
      context.order = context.layer = [...from.stack, z < 0 ? BELOW : POSITIONED, z ?? 0, index];
      if (stacks) context.stack = context.order;
    } else if (floats || from.inItems || display.startsWith('inline-')) {
      context.order = context.layer = [...from.layer, floats ? FLOATS : INLINES, from.inItems ? px(style.order) : 0, index];
    } else context.order = [...from.layer, display === 'inline' ? INLINES : BLOCKS, 0, index];
    if (isTop) this.backdrop(element, context.order);

    let clip = position === 'fixed' ? from.fixedClip : position === 'absolute' ? from.absoluteClip : from.clip;
    if (cut) {
      clip = narrow(clip, cut);
      context.absoluteClip = narrow(from.absoluteClip, cut);
      context.fixedClip = narrow(from.fixedClip, cut);
    }
    context.ownClip = clip;
    const canClip = element !== null && display !== 'inline' && element !== this.viewportOwner && element !== document.documentElement;
    if (canClip && (style.overflow !== 'visible' || /paint|strict|content/.test(style.contain))) {
      const isOpen = overflow => overflow === 'visible' && style.overflow !== 'visible';
      const across = isOpen(style.overflowX) ? EVERYWHERE : { l: box.l + px(style.borderLeftWidth), r: box.r - px(style.borderRightWidth) };
      const down = isOpen(style.overflowY) ? EVERYWHERE : { t: box.t + px(style.borderTopWidth), b: box.b - px(style.borderBottomWidth) };
      context.scroll = scrollOf(element, style);
      clip = narrow(clip, { l: across.l, r: across.r, t: down.t, b: down.b }, context.scroll && rangeOf(context.scroll));
    }
    context.clip = clip;
    if (position !== 'static' || holdsFixed) context.absoluteClip = clip;
    if (holdsFixed) context.fixedClip = clip;
    return context;
  }

  paint(node, style, context) {
    const { element, order } = node;
    if (!overlaps(node.box, node.clip)) return;
    const touchable = style.pointerEvents !== 'none' && !context.inert && style.interactivity !== 'inert';
    const coat = (box, fill, more) => this.painting.add({
      element, order, touchable, box: meet(box, node.clip), colour: fill.colour, alpha: fill.alpha * node.opacity, ...more,
    });
    if (touchable && this.hasFrames) this.surfaces.push({ element, order, touchable, box: meet(node.box, node.clip) });
    const fill = fillOf(style);
    if (fill) for (const rect of element.getClientRects()) coat(boxOf(rect), fill);
    if (PICTURES.has(element.localName)) {
      // A WebGL canvas reads as blank, so only one that also lets touches through is believed.
      const picture = element.localName === 'img' || (element.localName === 'canvas' && style.pointerEvents === 'none');
      if (order.at(-3) === BLOCKS) node.order = [...context.layer, INLINES, 0, order.at(-1)];
      coat(node.box, { alpha: 1, colour: null }, { picture, order: node.order });
    } else if (element instanceof SVGGeometryElement && style.fill !== 'none') {
      const ink = style.fill.startsWith('url') ? null : colour(style.fill);
      coat(node.box, { alpha: (ink?.[3] ?? 1) * style.fillOpacity, colour: element instanceof SVGRectElement ? ink : null });
    }
  }

  // A modal's backdrop covers the page however faint it is, since the page beneath is out of use.
  backdrop(element, order) {
    const fill = element.matches(':modal') ? { alpha: 1 } : fillOf(getComputedStyle(element, '::backdrop'));
    if (!fill) return;
    const beneath = [order[0], order[1], order[2] - 0.5];
    this.painting.add({ element, order: beneath, box: this.top.clip, alpha: fill.alpha, colour: null, backdrop: true });
  }

  pseudo(node, which, outer, flow) {
    const style = getComputedStyle(node.element, which);
    const { content } = style;
    if (content === 'none' || content === 'normal' || style.display === 'none' || style.visibility !== 'visible') return;
    const placed = placedBox(node.element, style);
    const box = placed ?? node.box;
    const context = this.enter(null, style, box, outer);
    const fill = placed && fillOf(style);
    if (fill) {
      const alpha = fill.alpha * context.opacity;
      this.painting.add({ element: node.element, order: context.order, box: meet(box, context.clip), alpha, colour: fill.colour });
    }
    const text = generatedText(content);
    if (!text) return;
    const isApart = context.outOfFlow || !style.display.startsWith('inline');
    if (isApart && !context.outOfFlow) flow.end();
    const padded = `${px(style.marginLeft) > 2 ? ' ' : ''}${text}${px(style.marginRight) > 2 ? ' ' : ''}`;
    (isApart ? new Flow(this, flow.node) : flow).generated(padded, node.element, style, context, box, which);
  }
}

function viewportOwner() {
  const html = document.documentElement;
  return getComputedStyle(html).overflow === 'visible' ? document.body ?? html : html;
}

// A sentence is listed apart from the boxes inside it, which would put a field before its own caption.
const holdsControl = element => element.querySelector('input:not([type=hidden]), select, textarea, button') !== null;

function fadesIn(element) {
  const endsDrawn = ({ effect }) => Number(effect.getKeyframes().at(-1)?.opacity) >= FAINT;
  return element.getAnimations().some(animation => animation.playState === 'running' && endsDrawn(animation));
}

// Blur that leaves nothing to read counts as no opacity.
function filterOpacity(filter) {
  if (px(/blur\(([^)]+)/.exec(filter)?.[1]) >= 5) return 0;
  return Number(/opacity\(([^)]+)/.exec(filter)?.[1] ?? 1);
}

// Script cannot measure a pseudo-element, but a positioned one's box follows from its used values.
function placedBox(element, style) {
  if (style.position !== 'absolute' && style.position !== 'fixed') return null;
  const contains = above => {
    const { position, transform } = getComputedStyle(above);
    return transform !== 'none' || (style.position === 'absolute' && position !== 'static');
  };
  const block = closest(element, contains);
  const rect = block?.getBoundingClientRect();
  const page = style.position === 'fixed' ? { x: 0, y: 0 } : { x: -scrollX, y: -scrollY };
  const origin = block ? { x: rect.left + block.clientLeft - block.scrollLeft, y: rect.top + block.clientTop - block.scrollTop } : page;
  const padding = (a, b) => (style.boxSizing === 'border-box' ? 0 : px(a) + px(b));
  const across = px(style.width) + padding(style.paddingLeft, style.paddingRight);
  const down = px(style.height) + padding(style.paddingTop, style.paddingBottom);
  const [pivotX, pivotY] = style.transformOrigin.split(' ').map(px);
  const matrix = new DOMMatrix(style.transform);
  return around([[0, 0], [across, 0], [0, down], [across, down]].map(([x, y]) => {
    const moved = matrix.transformPoint({ x: x - pivotX, y: y - pivotY });
    const l = origin.x + px(style.left) + px(style.marginLeft) + pivotX + moved.x;
    const t = origin.y + px(style.top) + px(style.marginTop) + pivotY + moved.y;
    return { l, t, r: l, b: t };
  }));
}

// The strings of a `content` value, without its pictures and its alternative text.
function generatedText(content) {
  let text = '';
  for (const [token, string] of content.matchAll(/[\w-]+\((?:"(?:[^"\\]|\\.)*"|[^)])*\)|"((?:[^"\\]|\\.)*)"|\//g)) {
    if (token === '/') break;
    text += string ?? '';
  }
  return text.replace(/\\(?:([\da-f]{1,6}) ?|(.))/gi, (_, hex, plain) => plain ?? String.fromCodePoint(parseInt(hex, 16)));
}
