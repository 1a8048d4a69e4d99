// Boxes, clips and colours. A box is {l, t, r, b} in this document's client coordinates.
// The files of this folder share one scope: `state/setup.rs` joins them inside a function.

const EVERYWHERE = { l: -1e9, t: -1e9, r: 1e9, b: 1e9 };

const boxOf = rect => ({ l: rect.left, t: rect.top, r: rect.right, b: rect.bottom });
const width = box => box.r - box.l;
const height = box => box.b - box.t;
const isEmpty = box => box.r <= box.l || box.b <= box.t;
const isSpeck = box => width(box) <= 1.5 || height(box) <= 1.5;
const area = box => (isEmpty(box) ? 0 : width(box) * height(box));
const holds = (box, { x, y }) => x >= box.l && x < box.r && y >= box.t && y < box.b;
const overlaps = (a, b) => a.l < b.r && b.l < a.r && a.t < b.b && b.t < a.b;
const at = (box, across, down) => ({ x: box.l + width(box) * across, y: box.t + height(box) * down });
const centre = box => at(box, 0.5, 0.5);
const px = length => parseFloat(length) || 0;

const meet = (a, b) => ({
  l: Math.max(a.l, b.l), t: Math.max(a.t, b.t), r: Math.min(a.r, b.r), b: Math.min(a.b, b.b),
});

const around = boxes => boxes.reduce((a, b) => ({
  l: Math.min(a.l, b.l), t: Math.min(a.t, b.t), r: Math.max(a.r, b.r), b: Math.max(a.b, b.b),
}));

// Places to try in a box, from the centre outwards.
const SPOTS = [0.5, 0.25, 0.75, 0.06, 0.94].flatMap(down => [0.5, 0.25, 0.75, 0.06, 0.94].map(across => [across, down]));

// A view maps client coordinates to the screen: screen = offset + client * scale.
const toScreen = (view, { x, y }) => ({ x: view.x + x * view.scale, y: view.y + y * view.scale });
const toClient = (view, { x, y }) => ({ x: (x - view.x) / view.scale, y: (y - view.y) / view.scale });

function mapBox(convert, view, box) {
  const [start, end] = [convert(view, { x: box.l, y: box.t }), convert(view, { x: box.r, y: box.b })];
  return { l: start.x, t: start.y, r: end.x, b: end.y };
}

function topView() {
  const { offsetLeft, offsetTop, scale } = visualViewport;
  return { x: -offsetLeft * scale, y: -offsetTop * scale, scale };
}

// The view of the document inside a frame element.
function frameView(view, frame) {
  const [rect, style] = [frame.getBoundingClientRect(), getComputedStyle(frame)];
  const scale = rect.width / frame.offsetWidth || 1;
  const x = rect.left + (frame.clientLeft + px(style.paddingLeft)) * scale;
  const y = rect.top + (frame.clientTop + px(style.paddingTop)) * scale;
  return { ...toScreen(view, { x, y }), scale: view.scale * scale };
}

// A clip is a box that is also `shut` once some ancestor left no room at all, so that no scrolling helps.
// Its `reach` is all that scrolling can bring into it. `range` is what the box can scroll to, if it can.
function narrow(clip, box, range) {
  const shown = meet(clip.reach, box);
  return { ...meet(clip, box), shut: clip.shut || isSpeck(box), reach: range && !isEmpty(shown) ? range(shown) : shown };
}

// What a scroller with this much room on each side can bring into a view.
const rangeOf = ({ before, after }) => view => ({ l: view.l - before.x, t: view.t - before.y, r: view.r + after.x, b: view.b + after.y });

// The box around what `clip-path` and `clip` leave of an element, or null if they leave all of it.
function cutOut(style, box, positioned) {
  if (positioned && style.clip !== 'auto') {
    const whole = [0, width(box), height(box), 0];
    const [t, r, b, l] = style.clip.slice(5, -1).split(/,? /).map((edge, i) => (edge === 'auto' ? whole[i] : px(edge)));
    return { l: box.l + l, t: box.t + t, r: box.l + r, b: box.t + b };
  }
  const [, shape, inside] = /^(inset|circle|ellipse|polygon)\(([^()]*)\)/.exec(style.clipPath) ?? [];
  if (!shape) return null;
  const length = (text, whole) => (text.endsWith('%') ? (px(text) * whole) / 100 : px(text));
  const point = (x, y) => {
    const [l, t] = [box.l + length(x, width(box)), box.t + length(y, height(box))];
    return { l, t, r: l, b: t };
  };
  if (shape === 'inset') {
    const [t, r = t, b = t, l = r] = inside.split(' round ')[0].split(' ');
    return { ...point(l, t), r: box.r - length(r, width(box)), b: box.b - length(b, height(box)) };
  }
  if (shape === 'polygon') {
    const corners = inside.split(', ').filter(corner => /^[-\d]/.test(corner));
    return around(corners.map(corner => point(...corner.split(' '))));
  }
  const [, radii, x = '50%', y = '50%'] = /^(.*?) ?(?:at (\S+) (\S+))?$/.exec(inside);
  if (!/^\d/.test(radii)) return null;
  const [across, down = across] = radii.split(' ');
  const diagonal = shape === 'circle' && Math.hypot(width(box), height(box)) / Math.SQRT2;
  const [middle, dx, dy] = [point(x, y), length(across, diagonal || width(box)), length(down, diagonal || height(box))];
  return { l: middle.l - dx, t: middle.t - dy, r: middle.l + dx, b: middle.t + dy };
}

// The colour [red, green, blue, alpha] that `draw` leaves on one pixel.
function pixel(draw) {
  const pen = new OffscreenCanvas(1, 1).getContext('2d', { willReadFrequently: true });
  draw(pen);
  const [red, green, blue, alpha] = pen.getImageData(0, 0, 1, 1).data;
  return [red, green, blue, alpha / 255];
}

const colours = new Map();

function colour(css) {
  let known = colours.get(css);
  if (known) return known;
  if (css.startsWith('rgb')) {
    const [red, green, blue, alpha = 1] = css.match(/[\d.]+(?:e-?\d+)?/g).map(Number);
    known = [red, green, blue, alpha];
  } else {
    known = pixel(pen => {
      pen.fillStyle = css;
      pen.fillRect(0, 0, 1, 1);
    });
  }
  if (colours.size > 4096) colours.clear();
  colours.set(css, known);
  return known;
}

const blend = (under, over, alpha) => [0, 1, 2].map(i => under[i] + (over[i] - under[i]) * alpha);
