// What a page draws or holds that is not in its document: the picture on a canvas, and the rows of a recycled list.

const SURFACES = new Set(['canvas', 'embed', 'object']);

// The canvas that a box is the accessibility layer of: it lies over all of it, and its text has no colour.
function canvasUnder(canvases, style, box) {
  if (!canvases.length || colour(style.color)[3] > 0) return undefined;
  return canvases.find(canvas => area(meet(canvas.box, box)) >= 0.9 * Math.max(area(canvas.box), area(box)) && area(box) > 0);
}

const hasWords = node => Boolean(node.pieces || node.facts.label) || node.children.some(hasWords);

// The parts in view of the canvases that no layer reads out.
function unreadAreas(walk, view) {
  const layers = walk.canvases.filter(({ layer }) => layer && hasWords(layer)).map(({ box }) => box);
  const isRead = ({ box }) => layers.some(layer => area(meet(layer, box)) >= 0.9 * area(box));
  const unread = walk.canvases.filter(canvas => !isRead(canvas) && boxVisibility(walk.painting, canvas) === 'visible');
  return unread.map(({ box, clip }) => meet(box, clip)).sort((a, b) => area(b) - area(a)).slice(0, 64).map(box => screenRect(view, box));
}

// Whether rows fill a scroller's view, and its range goes on past them with nothing in it.
// `frame` is the box of its view, and `range` that of all that it can scroll to.
function isRecycled(scroller, frame, range, leastGap) {
  const [drawn, groups] = [[], []];
  const extentOf = node => {
    const boxes = node.pieces?.flatMap(piece => piece.boxes ?? []);
    const isWhole = !boxes && node !== scroller && (node.scroll || LEAVES.has(node.element.localName));
    if (boxes || isWhole) {
      const box = isWhole ? node.box : boxes.length && around(boxes);
      return box && drawn.push(box) && box;
    }
    const filled = node.children.map(child => [child, extentOf(child)]).filter(([, extent]) => extent);
    if (!filled.length) return null;
    const rows = filled.filter(([child]) => child.box && !isSpeck(child.box)).map(([child]) => child.box);
    if (rows.length >= 2) groups.push(rows);
    return around(filled.map(([, extent]) => extent));
  };
  extentOf(scroller);
  const hasGap = (rows, [start, end], size) => {
    const [run, pitch] = [around(rows), rows.map(size).sort((a, b) => a - b)[rows.length >> 1]];
    if (size(run) < 1.5 * pitch || size(range) <= size(frame) + 1 || !overlaps(run, frame)) return false;
    const least = Math.max(leastGap, Math.min(pitch * 0.9, 100));
    const next = drawn.reduce((nearest, box) => (box[start] >= run[end] - 1 ? Math.min(nearest, box[start]) : nearest), range[end]);
    const last = drawn.reduce((nearest, box) => (box[end] <= run[start] + 1 ? Math.max(nearest, box[end]) : nearest), range[start]);
    return (run[end] >= frame[end] - pitch && next > frame[end] + 1 && next - run[end] >= least)
      || (run[start] <= frame[start] + pitch && last < frame[start] - 1 && run[start] - last >= least);
  };
  return groups.some(rows => hasGap(rows, ['t', 'b'], height) || hasGap(rows, ['l', 'r'], width));
}

// `scroll` with `recycled` set. A page has wider margins than a list does.
function withRecycling(scroll, node, element, frame) {
  if (!scroll || !(scroll.up || scroll.down || scroll.left || scroll.right)) return scroll;
  const [l, t] = [frame.l - scroll.offset.x, frame.t - scroll.offset.y];
  const range = { l, t, r: l + element.scrollWidth, b: t + element.scrollHeight };
  const recycled = isRecycled(node, frame, range, element === node.element && node.box ? 20 : 150);
  return { ...scroll, recycled, complete: !recycled && walked.has(element) };
}
