// Turns a walk into the screen's elements: what is worth listing, and where a touch reaches it.
//
// An item is {fields, children, element, boxes, clip}, where `fields` are those of the driver's `Element`.

// In screen units.
const FINEST = 3;

// The items of the last read, by key.
let listed = new Map();
// The body at the last read, unless something beside it could be drawn.
let lastBody = null;

function itemsOfRun(painting, run) {
  const isFragment = splitsWord(run);
  if (isFragment) run.outer.hasOwnText = true;
  if (!run.hasOwnText) return [];
  // A sentence with words of its own is listed whole. One that is all markup is there only as its parts.
  const inline = (run.outer && !run.outer.hasOwnText && run.outer.pieces[0] !== run.pieces[0]) || undefined;
  return stretchesOf(painting, run).map(({ text, source, boxes, visibility, piece, start }, index) => ({
    element: piece.element, boxes, clip: piece.clip, children: [], textNode: piece.node, isRun: true,
    key: `${piece.handle}.${start}${run.outer ? `.${handleOf(piece.element)}` : ''}`,
    fields: {
      role: 'text', visibility, text: isFragment ? undefined : text, label: isFragment || source !== text ? source : undefined,
      text_source: piece.spoken ? 'label' : undefined,
      enabled: piece.disabled ? false : undefined, continues: (index > 0 && visibility !== 'transparent') || undefined, inline,
    },
  }));
}

function itemsOf(painting, node, focused) {
  // Boxes first: a mark that splits a word keeps its sentence listed.
  const boxes = node.children.map(child => (child.pieces ? null : itemsOf(painting, child, focused)));
  const children = node.children.flatMap((child, index) => boxes[index] ?? itemsOfRun(painting, child));
  const { element, role, facts, clickable } = node;
  const scroll = withRecycling(node.scroll, node, element, node.box);
  if (!node.shown) return children;
  const field = element instanceof HTMLLabelElement ? element.control : CONTROLS.has(role) && 'labels' in element ? element : null;
  const control = field && widgetOf(field) !== element ? widgetOf(field) : null;
  const isNamed = facts.identifier || facts.label || facts.busy;
  const standsAlone = clickable || scroll || control || isNamed || element.draggable === true && role !== 'image'
    || role === 'web_view' || role === 'progress' || (role && children.length > 0);
  if (!standsAlone && (children.length < 2 || (node.inSentence && children.every(child => child.inSentence)))) return children;

  const hasBox = !node.boxless && !isSpeck(node.box);
  const item = {
    element, node, children, control, clip: node.clip, key: String(handleOf(element)), inSentence: node.inSentence,
    boxes: node.inSentence && hasBox ? [...element.getClientRects()].map(boxOf) : [node.box],
    fields: {
      ...facts, role: role ?? (scroll ? 'scroll' : 'group'), clickable: clickable || undefined, scroll,
      focused: element === focused || undefined, enabled: node.disabled ? false : undefined,
    },
  };
  const { fields } = item;
  // A box with no size of its own is where its content is.
  const content = hasBox || scroll ? [] : children.filter(child => child.fields.visibility !== 'transparent');
  if (content.length) {
    item.boxes = content.flatMap(child => child.boxes);
    item.clip = content[0].clip;
    fields.visibility = (content.find(child => child.fields.visibility === 'visible') ?? content[0]).fields.visibility;
  } else fields.visibility = boxVisibility(painting, node);
  carryText(item, role);
  if (node.spoken && fields.label && fields.text === undefined && !FIELDS.has(role)) Object.assign(fields, { text: fields.label, text_source: 'label' });
  return [item];
}

// An element whose content is one run shows it as its own text.
function carryText(item, role) {
  const { fields, children } = item;
  const runs = children.filter(child => child.isRun);
  const seen = runs.length > 1 ? runs.filter(run => run.fields.visibility !== 'transparent') : runs;
  const isControl = CONTROLS.has(role) || fields.clickable || item.control;
  const isText = child => child.isRun || child.fields.text !== undefined || child.children.some(isText);
  const others = children.filter(child => !child.isRun && !child.inSentence);
  const [run] = seen;
  const keepsBox = isControl || (role && role !== 'heading') || item.element.draggable === true
    || (run && fields.identifier && height(item.node.box) > 2 * height(around(run.boxes)));
  const isAlone = seen.length === 1 && !fields.scroll && (isControl ? !others.some(isText) : !others.length);
  if (isAlone && (!keepsBox || run.fields.visibility === fields.visibility)) {
    Object.assign(fields, {
      text: run.fields.text, text_source: run.fields.text_source, label: fields.label ?? run.fields.label, visibility: run.fields.visibility,
      inline: run.fields.inline,
    });
    if (!role) fields.role = 'text';
    if (!keepsBox) Object.assign(item, { boxes: run.boxes, clip: run.clip });
    // In a row or cell, what listens may be the text alone.
    else if (!CONTROLS.has(role)) item.textBoxes = run.boxes;
    item.children = children.filter(child => child !== run);
    item.isRun = !role && !keepsBox && !fields.identifier && !fields.label && !fields.busy && !item.children.length;
  }
  if (!isControl) return;
  // A control is still named by text that is split up or meant for screen readers, or else by its picture.
  if (runs.length > (fields.text === undefined ? 0 : 1) && !others.some(isText) && CONTROLS.has(role)) {
    fields.label ??= squeeze(wordsOf(item.element));
  }
  if (fields.text === undefined && children.length === 1 && children[0].fields.role === 'image') fields.label ??= children[0].fields.label;
  if (fields.text === undefined && !item.control && !children.some(isText)) fields.label ??= iconNameOf(item.element);
  if (role === 'picker') fields.value ??= fields.text;
}

// Whether a touch at the point operates the item and nothing else. `loosely` also accepts a control inside it.
function reaches(item, point, loosely) {
  const hit = hitAt(point);
  if (!hit) return false;
  const [own, touched] = [controlAt(item.element), controlAt(hit)];
  if (item.node?.isDrawnByParent && isInside(hit, parentOf(item.element))) return true;
  if (isInside(hit, item.element)) return loosely || touched === own || touched?.matches(':disabled') === true;
  const isWholeControl = own === item.element || item.control;
  if (own && own === touched && (isWholeControl || CONTROLS.has(roleOf(own)))) return true;
  // A component may take the touches for the control that it wraps.
  const { host } = item.element.getRootNode();
  const wraps = host && isInside(hit, host) && touched === controlAt(host) && area(boxOf(host.getBoundingClientRect())) < 2 * area(around(item.boxes));
  if (wraps && own === item.element && getComputedStyle(own).pointerEvents === 'none') return true;
  // Text that lets touches through belongs to the box behind it.
  return !item.fields.clickable && touched === own && isInside(item.element, hit) && !closest(item.element, above => above.inert === true);
}

// Sets `touch` or `shielded` unless the centre of what shows reaches the item. Touches land on whole screen units.
function findTouch(item, { view, veils }, bounds) {
  const lands = (spot, loosely) => {
    const point = toClient(view, spot);
    return !veils.some(veil => veil.takesTouch && holds(veil.box, spot)) && holds(item.clip, point) && reaches(item, point, loosely);
  };
  const middle = { x: bounds.x + (bounds.width >> 1), y: bounds.y + (bounds.height >> 1) };
  const whole = around(item.boxes);
  const isWhole = area(meet(whole, item.clip)) >= area(whole) - 1;
  const { textBoxes = [] } = item;
  const isOnText = !textBoxes.length || textBoxes.some(box => holds(box, toClient(view, middle)));
  if (isWhole && isOnText && lands(middle, false)) return;
  const boxes = [...textBoxes.slice(0, 1), ...item.boxes].map(box => meet(box, item.clip)).filter(box => !isEmpty(box)).slice(0, 4);
  const spots = apart(boxes.flatMap(box => SPOTS.map(spot => wholePoint(toScreen(view, at(box, ...spot))))));
  const touch = spots.find(spot => lands(spot, false)) ?? (CONTROLS.has(item.fields.role) ? undefined : spots.find(spot => lands(spot, true)));
  if (touch) item.fields.touch = touch;
  else item.fields.shielded = item.fields.enabled !== false || undefined;
}

const wholePoint = ({ x, y }) => ({ x: Math.floor(x), y: Math.floor(y) });

// Leaves out each point that no finger could tell from an earlier one. Hit tests are the dearest part of a read.
function apart(points) {
  const kept = [];
  for (const point of points) {
    if (!kept.some(({ x, y }) => Math.abs(x - point.x) < FINEST && Math.abs(y - point.y) < FINEST)) kept.push(point);
  }
  return kept;
}

function screenRect(view, box) {
  const { l, t, r, b } = mapBox(toScreen, view, box);
  const whole = number => Math.max(-1e9, Math.min(1e9, Math.round(number) || 0));
  return { x: whole(l), y: whole(t), width: Math.max(0, whole(r) - whole(l)), height: Math.max(0, whole(b) - whole(t)) };
}

// What the document inside a frame needs to know about the one around it.
function placeOfFrame(walk, { node }, place) {
  const view = frameView(place.view, node.element);
  const shown = meet(node.box, node.clip);
  const veil = (coat, more) => ({ box: mapBox(toScreen, place.view, coat.box), ...more });
  const isOver = coat => covers(coat, node, centre(meet(coat.box, shown)));
  const paints = isEmpty(shown) ? [] : walk.painting.over(node, shown).filter(isOver);
  const blocks = walk.surfaces.filter(coat => overlaps(coat.box, shown) && compareOrder(coat.order, node.order) > 0 && isOver(coat));
  const isDead = getComputedStyle(node.element).pointerEvents === 'none' || closest(node.element, above => above.inert === true);
  return {
    view,
    clip: { ...mapBox(toScreen, place.view, shown), shut: node.clip.shut || isSpeck(node.box) },
    opacity: node.opacity,
    ground: isEmpty(shown) ? null : walk.painting.behind(node, centre(shown)),
    hasFocus: place.hasFocus && focusedElement() === node.element,
    veils: [
      ...place.veils,
      ...paints.map(coat => veil(coat, { paints: true })),
      ...[...blocks, ...(isDead ? [node] : [])].map(coat => veil(coat, { takesTouch: true })),
    ],
  };
}

// Reads this document. `outer` is what `placeOfFrame` gave, or null for the top one.
function read(outer, options) {
  const { size, prefix, limit, hasFrames } = options;
  const place = outer ?? {
    view: topView(), clip: { l: 0, t: 0, r: size.width, b: size.height, shut: false }, opacity: 1,
    ground: [255, 255, 255], hasFocus: true, veils: [],
  };
  const { view } = place;
  const status = performance.getEntriesByType('navigation')[0]?.responseStatus ?? 0;
  const result = { elements: [], frames: [], origin, href: location.href, status, closedRoots: 0, truncated: false, cuts: [] };
  listed = new Map();
  mutated(observer.takeRecords());
  if (!document.documentElement) return { ...result, ...watch([document]) };
  let clip = { ...mapBox(toClient, view, place.clip), shut: place.clip.shut };
  const [frame, room] = [{ l: 0, t: 0, r: innerWidth, b: innerHeight }, pageScroll()];
  if (outer) clip = { ...meet(clip, frame), shut: clip.shut || isSpeck(frame) };
  clip.reach = rangeOf(room)(outer ? frame : clip);
  const walk = new Walk({ ...place, hasFrames, fixedReach: frame }, clip, options);
  for (const veil of place.veils.filter(veil => veil.paints)) {
    walk.painting.add({ box: meet(mapBox(toClient, view, veil.box), clip), order: [Infinity], alpha: 1, colour: null });
  }
  const items = itemsOf(walk.painting, walk.root, place.hasFocus ? focusedElement() : null);
  const [places, drawnBy] = [new Map(), new Map()];
  const list = (item, parent) => {
    if (result.elements.length >= limit) return void (result.truncated = true);
    const { fields, element } = item;
    const index = result.elements.push(fields) - 1;
    const box = around(item.boxes);
    fields.parent = parent;
    fields.key = `${prefix}:${item.key}`;
    fields.bounds = screenRect(view, fields.scroll && overlaps(box, item.clip) ? meet(box, item.clip) : box);
    if (fields.label === fields.text) fields.label = undefined;
    if (fields.visibility === 'visible' && walk.missedCoverOf(item)) fields.visibility = 'covered';
    if (fields.visibility === 'off_screen' && !overlaps(box, item.clip.reach)) fields.unreachable = true;
    const isTarget = fields.clickable || item.control || fields.text || fields.label || fields.identifier;
    const mayBeTouched = fields.visibility === 'visible' || (fields.visibility === 'transparent' && fields.clickable);
    if (isTarget && mayBeTouched) findTouch(item, place, fields.bounds);
    if (fields.visibility === 'visible') fields.visibility = undefined;
    if (fields.role === 'web_view') result.frames.push({ index, id: frameIds.get(element), place: placeOfFrame(walk, item, place) });
    if (item.node) places.set(element, index);
    if (options.css) (drawnBy.get(element) ?? drawnBy.set(element, []).get(element)).push(index);
    item.name = nameNow(item);
    listed.set(fields.key, item);
    for (const child of item.children) list(child, index);
  };
  const page = document.scrollingElement ?? document.documentElement;
  result.scroll = withRecycling(room, walk.root, page, frame);
  result.unread = unreadAreas(walk, view);
  for (const item of items) list(item, undefined);
  for (const { control, fields } of listed.values()) if (control) fields.label_for = places.get(control);
  if (options.css) result.dom = flowNodes(view, size, options.css, drawnBy, !outer);
  result.truncated ||= walk.hasPassedLimit;
  result.cuts = [...walk.cuts];
  // Rows that the walk passed over look like rows that a list has yet to draw.
  if (walk.fullAt < Infinity || walk.isPartial || result.truncated) {
    for (const { scroll } of [result, ...result.elements]) if (scroll) scroll.recycled = scroll.complete = false;
  }
  result.partial = walk.isPartial;
  if (walk.sleeper) wake(walk.sleeper);
  const tops = [...childNodesOf(document.documentElement)].filter(node => node instanceof Element && !UNDRAWN.has(node.localName));
  lastBody = tops.length === 1 && tops[0] instanceof HTMLBodyElement ? tops[0] : null;
  result.body = lastBody && handleOf(lastBody);
  return { ...result, closedRoots: walk.closedRoots, ...watch(walk.roots) };
}

// Enough of an item's name to notice that it has become something else.
function nameNow({ element, textNode, node, fields }) {
  if (!node) return textNode?.data;
  const isNamedByContent = !FIELDS.has(fields.role) && (fields.text !== undefined || CONTROLS.has(fields.role));
  const content = isNamedByContent ? captionOf(element) ?? (shadowOf(element)?.textContent ?? '') + element.textContent : '';
  return `${attribute(element, 'aria-label')} ${content}`;
}

// Flutter builds its accessibility layer once a screen reader's click has come, at the very centre.
function wake(sleeper) {
  const { x, y } = centre(boxOf(sleeper.getBoundingClientRect()));
  sleeper.dispatchEvent(new MouseEvent('click', { bubbles: true, cancelable: true, clientX: x, clientY: y }));
  moved();
}
