// Which rows of a long list a read may pass over: those that lie far out of view, with nothing in them that it needs.

const LONG_LIST = 100;
const BUSY_SIGNS = 'progress, [role=progressbar], [aria-busy=true]';
const NAMES = ['id', 'data-testid', 'aria-label', 'title', 'alt', 'placeholder'];

// What is known of each row, until the document next changes.
let surveys = new WeakMap();

const lettersOf = text => text.normalize('NFKD').toLowerCase().replace(/[^\p{L}\p{N}]+/gu, '');

// All that a row says, and whether it must be read wherever it is: something in it is busy, or is drawn somewhere else.
function survey(row, box) {
  const around = { l: box.l - SPILL, t: box.t - SPILL, r: box.r + SPILL, b: box.b + SPILL };
  let [text, names, matters] = ['', '', false];
  const look = element => {
    if (element.hasAttributes()) {
      for (const name of NAMES) names += attribute(element, name) ?? '';
      matters ||= element.hasAttribute('aria-labelledby') || element.matches(BUSY_SIGNS);
    }
    if (typeof element.value === 'string') names += element.value;
    const { left, top, right, bottom } = element.getBoundingClientRect();
    matters ||= frameIds.has(element) || (right > left && (left < around.l || top < around.t || right > around.r || bottom > around.b));
    if (shadowOf(element)) walk(shadowOf(element));
    walk(element);
  };
  const walk = parent => {
    for (let child = firstChildOf(parent); child && !matters; child = nextSiblingOf(child)) {
      if (child instanceof Element) look(child);
      else if (child instanceof Text) text += child.data;
    }
  };
  look(row);
  return { letters: lettersOf(`${text}${names}`), matters };
}

// How far beyond its row something may be drawn. No row that is this near to the view is passed over.
const SPILL = 400;

function canPassOver(row, view, words) {
  const box = boxOf(row.getBoundingClientRect());
  if (isEmpty(box) || overlaps({ l: box.l - SPILL, t: box.t - SPILL, r: box.r + SPILL, b: box.b + SPILL }, view)) return false;
  const known = surveys.get(row) ?? surveys.set(row, survey(row, box)).get(row);
  return !known.matters && !words.some(word => known.letters.includes(word));
}
