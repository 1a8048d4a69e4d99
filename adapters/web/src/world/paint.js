// What is painted where, and in which order. A hit test cannot say: it passes through `pointer-events: none` and
// `inert`, and stops at overlays that paint nothing.
//
// A place in the painting order is a list of numbers, three for each enclosing layer: phase, z-index, tree order.

const [BELOW, BLOCKS, FLOATS, INLINES, POSITIONED, TOP_LAYER] = [0, 1, 2, 3, 4, 5];
const FAINT = 0.05;
const BAND = 48;

function compareOrder(a, b) {
  for (let i = 0; i < a.length && i < b.length; i++) if (a[i] !== b[i]) return a[i] - b[i];
  return a.length - b.length;
}

// How a box fills itself: {alpha, colour}, where the colour is null for a picture. Null if it does not.
function fillOf(style) {
  const [plain, image] = [colour(style.backgroundColor), style.backgroundImage];
  if (image === 'none' && plain[3] === 0) return style.backdropFilter === 'none' ? null : { alpha: 1, colour: null };
  if (style.backgroundClip === 'text') return null;
  if (image === 'none') return { alpha: plain[3], colour: plain };
  const stops = image.includes('url(') ? [] : image.match(/(?:rgba?|color|oklch|oklab|lab|lch)\([^()]*\)/g) ?? [];
  const alpha = stops.length ? stops.reduce((sum, stop) => sum + colour(stop)[3], 0) / stops.length : 1;
  return { alpha: Math.max(alpha, plain[3]), colour: null };
}

// Whether a picture has ink at the point. One from another origin cannot be read, and is taken to have some.
function hasInk(picture, point) {
  const rect = picture.getBoundingClientRect();
  const [across, down] = [picture.naturalWidth ?? picture.width, picture.naturalHeight ?? picture.height];
  const [x, y] = [((point.x - rect.left) / rect.width) * across, ((point.y - rect.top) / rect.height) * down];
  try {
    return pixel(pen => pen.drawImage(picture, Math.floor(x), Math.floor(y), 1, 1, 0, 0, 1, 1))[3] > FAINT;
  } catch {
    return true;
  }
}

// The coats of paint on the screen. A coat is {element, box, order, alpha, colour, touchable, picture}.
class Painting {
  #bands = new Map();

  // `ground` is the colour beneath everything, or null where that is a picture.
  constructor(ground) {
    this.ground = ground;
  }

  add(coat) {
    if (isSpeck(coat.box) || coat.alpha < FAINT) return;
    for (let band = Math.floor(coat.box.t / BAND); band * BAND < coat.box.b; band++) {
      if (!this.#bands.has(band)) this.#bands.set(band, []);
      this.#bands.get(band).push(coat);
    }
  }

  // The coats that may lie over a thing within `box`.
  over(thing, box) {
    const found = new Set();
    for (let band = Math.floor(box.t / BAND); band * BAND < box.b; band++) {
      for (const coat of this.#bands.get(band) ?? []) {
        if (overlaps(coat.box, box) && compareOrder(coat.order, thing.order) > 0 && !decorates(coat, thing)) found.add(coat);
      }
    }
    return [...found];
  }

  // The colour behind a thing at the point, or null where that is a picture.
  behind(thing, point) {
    const coats = (this.#bands.get(Math.floor(point.y / BAND)) ?? [])
      .filter(coat => holds(coat.box, point) && compareOrder(coat.order, thing.order) < 0)
      .sort((a, b) => compareOrder(a.order, b.order));
    const paint = (under, coat) => (coat.alpha > 0.99 ? coat.colour : under && coat.colour && blend(under, coat.colour, coat.alpha));
    return coats.reduce(paint, this.ground);
  }
}

// A box's own content does not cover it, nor does a control's label, icon, ripple or tint cover the control.
function decorates(coat, thing) {
  if (!coat.element || coat.backdrop) return false;
  if (!thing.isText && isInside(coat.element, thing.element)) return true;
  if (thing.isText && coat.alpha > 0.6) return false;
  const control = controlAt(thing.element);
  return control !== null && controlAt(coat.element) === control;
}

function covers(coat, thing, point) {
  if (!holds(coat.box, point) || (coat.picture && !hasInk(coat.element, point))) return false;
  if (!coat.touchable) return true;
  // The browser knows the true shape and order of whatever takes touches.
  const stack = coat.element.getRootNode().elementsFromPoint(point.x, point.y);
  const [above, below] = [stack.indexOf(coat.element), stack.indexOf(thing.element)];
  return above >= 0 && (below < 0 || above <= below || isInside(thing.element, coat.element));
}

const isCovered = (coats, thing, point) => coats.some(coat => covers(coat, thing, point));

// How a person sees an element's box.
function boxVisibility(painting, thing) {
  if (thing.opacity < FAINT || thing.clip.shut || isSpeck(thing.box)) return 'transparent';
  const shown = meet(thing.box, thing.clip);
  if (isSpeck(shown)) return 'off_screen';
  const coats = painting.over(thing, shown);
  return coats.length && SPOTS.every(spot => isCovered(coats, thing, at(shown, ...spot))) ? 'covered' : 'visible';
}
