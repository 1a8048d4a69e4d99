// One screen of a device: its picture, with the target, the touch and the criteria drawn over it in the screen's
// own units. Where no picture was kept, the tree is drawn in its place.

const outline = (kind, { x, y, width, height }, margin = 0) =>
  h(`rect.${kind}`, { x: x - margin, y: y - margin, width: Math.max(width, 0) + 2 * margin, height: Math.max(height, 0) + 2 * margin, rx: margin });

const nameOf = (element) => element.text ?? element.label ?? element.value ?? element.hint;

/** Fetches a frame's picture and tree. Either may be absent, and `why` then says so. */
async function loadFrame(source, taskId, title, frame) {
  const loaded = { title, marksOf: frame.marks };
  const failed = (why) => void (loaded.why = why.message);
  [loaded.src, loaded.screen] = await Promise.all([
    frame.picture && source.url(taskId, frame.picture).catch(failed),
    frame.screen && source.screen(taskId, frame.screen).catch(failed),
  ]);
  if (!(loaded.screen?.screen.width > 0 && loaded.screen.screen.height > 0)) {
    loaded.why ??= loaded.screen?.read_note;
    loaded.screen = null;
  }
  if (loaded.src) {
    loaded.image = h('img', { src: loaded.src, alt: `The screen: ${title.toLowerCase()}` });
    await loaded.image.decode().catch(() => Object.assign(loaded, { image: null, why: 'The picture cannot be read.' }));
  }
  return loaded;
}

/** Draws a loaded frame, and gives it `highlight(kind, index)` for an element that is hovered or picked. */
function drawFrame(frame, { marks, touch, onPick }) {
  const caption = h('figcaption', null, h('b', null, frame.title), marks.length > 0 && h('span', null,
    [...new Map(marks.map((mark) => [mark.label, mark]))].map(([label, mark]) => h(`span.key.${mark.kind}`, null, label))));
  if (!frame.image && !frame.screen) return h('figure.frame', null, caption, h('div.glass.blank', null, note(frame.why ?? 'No screen was kept.')));

  const { width, height } = frame.screen?.screen ?? { width: frame.image.naturalWidth, height: frame.image.naturalHeight };
  const elements = frame.screen?.elements ?? [];
  const side = Math.min(width, height);
  const layers = { hover: h('g'), picked: h('g') };
  const overlay = h('svg', { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: 'none', 'aria-hidden': true },
    !frame.image && wireframe(elements, side),
    marks.map(({ kind, index }) => elements[index] && outline(`mark.${kind}`, elements[index].bounds, side / 80)),
    frame.screen && touch?.point && gesture(touch, side),
    layers.picked, layers.hover);
  frame.highlight = (kind, index) => fill(layers[kind], elements[index] && outline(kind, elements[index].bounds));

  const under = (event) => {
    const box = overlay.getBoundingClientRect();
    return elementAt(elements, ((event.clientX - box.left) / box.width) * width, ((event.clientY - box.top) / box.height) * height);
  };
  const glass = h('div.glass', {
    onpointermove: (event) => frame.highlight('hover', under(event)),
    onpointerleave: () => frame.highlight('hover'),
    onclick: (event) => frame.screen && onPick(frame, under(event)),
  }, frame.image, overlay);
  return h('figure.frame', { vars: { ratio: width / height } }, caption, glass,
    !frame.image && note(frame.why ?? 'Drawn from the element tree.'));
}

/** The smallest element that shows at a point, in the highest window there. */
function elementAt(elements, x, y) {
  let best;
  elements.forEach(({ bounds, visibility, window = 0 }, index) => {
    const inside = x >= bounds.x && y >= bounds.y && x < bounds.x + bounds.width && y < bounds.y + bounds.height;
    if (!inside || visibility === 'covered' || visibility === 'off_screen') return;
    const area = bounds.width * bounds.height;
    if (!best || window > best.window || (window === best.window && area <= best.area)) best = { index, area, window };
  });
  return best?.index;
}

function gesture({ point, to }, side) {
  const radius = side / 26;
  const turn = to && (Math.atan2(to.y - point.y, to.x - point.x) * 180) / Math.PI;
  return h('g.touch', null,
    to && h('line', { x1: point.x, y1: point.y, x2: to.x, y2: to.y }),
    to && h('path', { d: `M${-radius} ${-radius}L0 0L${-radius} ${radius}`, transform: `translate(${to.x} ${to.y}) rotate(${turn})` }),
    h('circle.ring', { cx: point.x, cy: point.y, r: radius }),
    h('circle.dot', { cx: point.x, cy: point.y, r: radius / 3.5 }));
}

function wireframe(elements, side) {
  const parents = new Set(elements.filter(nameOf).map((element) => element.parent));
  return h('g.wire', null, elements.map((element, index) => {
    if (element.visibility || !(nameOf(element) || element.clickable)) return null;
    const { x, y, width, height } = element.bounds;
    const size = Math.max(Math.min(side / 26, height * 0.8), 1);
    const text = parents.has(index) ? '' : (nameOf(element) ?? '').slice(0, Math.max(width / size / 0.5, 1));
    return [element.clickable && outline('box', element.bounds), h('text', { x: x + size / 3, y: y + height / 2, 'font-size': size }, text)];
  }));
}
