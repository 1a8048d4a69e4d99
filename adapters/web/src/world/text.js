// Text as it is drawn. A piece is one text node or generated string; a run is the pieces of one inline flow.

const range = new Range();
const segmenter = new Intl.Segmenter(undefined, { granularity: 'word' });
// White space, or a word. In scripts without spaces, each character.
const TOKENS = /\s+|[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]|(?:[^\s\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]|(?<=\d)[\u00a0\u2009\u202f](?=\d))+/gu;

function textBoxes(node, start, end) {
  range.setStart(node, start);
  range.setEnd(node, end);
  return [...range.getClientRects()].map(boxOf);
}

// Where the text of one box goes. An inline element adds to the runs around it, and to its own if it is marked.
class Flow {
  constructor(walk, node, lines = [{ node, run: null }]) {
    Object.assign(this, { walk, node, lines });
  }

  within(node, isMarked) {
    return new Flow(this.walk, node, isMarked ? [...this.lines, { node, run: null }] : this.lines);
  }

  end() {
    for (const line of this.lines) line.run = null;
  }

  lineBreak() {
    this.#space('\n');
  }

  text(node, element, style, context) {
    const { data } = node;
    if (/^[\u00a0\u2007-\u200a\u202f]$/.test(data)) return this.#space(data);
    if (!/\S/.test(data)) return this.#space(data.includes('\n') && style.whiteSpaceCollapse !== 'collapse' ? '\n' : ' ');
    const boxes = textBoxes(node, 0, data.length);
    if (boxes.length) this.#add({ node, data, boxes, handle: handleOf(node) }, element, style, context);
  }

  generated(data, element, style, context, box, which = '') {
    if (!/\S/.test(data)) return this.#space(' ');
    this.#add({ data, boxes: [box], handle: `${handleOf(element)}${which}:` }, element, style, context);
  }

  #space(data) {
    this.walk.lastPiece = null;
    for (const { run } of this.lines) run?.pieces.push({ data, isSpace: true });
  }

  #add(piece, element, style, { opacity, clip, layer, inked, spoken, owner, disabled }) {
    const order = [...layer, INLINES, 0, ++this.walk.count];
    Object.assign(piece, { isText: true, element, style, opacity, clip, order, inked, spoken, owner, disabled });
    const last = this.walk.lastPiece;
    // Boxes that touch read as one word, whatever made them separate boxes.
    const [outermost] = this.lines;
    if (!outermost.run && last?.owner === owner && !/\s/.test(last.data.at(-1) + piece.data[0]) && abuts(last, piece, false)) {
      outermost.run = last.run;
    }
    for (const line of this.lines) {
      if (!line.run) line.node.children.push((line.run = { pieces: [], outer: line === outermost ? null : outermost.run }));
      line.run.pieces.push(piece);
    }
    this.lines.at(-1).run.hasOwnText = true;
    piece.run = outermost.run;
    this.walk.lastPiece = piece;
  }
}

// Whether nothing is drawn between two pieces. `otherwise` is the answer when their boxes cannot say.
function abuts(before, after, otherwise) {
  if (!before.node || !after.node) return otherwise;
  const [a, b] = [before.boxes.at(-1), after.boxes[0]];
  const size = Math.min(height(a), height(b));
  if (Math.min(a.b, b.b) - Math.max(a.t, b.t) < size / 4) return otherwise;
  const gap = Math.max(b.l - a.r, a.l - b.r);
  return gap < size * 0.15 && (otherwise || gap > -size * 0.15);
}

function isInvisibleInk(painting, piece) {
  const { style } = piece;
  if (piece.opacity < FAINT || piece.clip.shut || px(style.fontSize) < 2) return true;
  if (piece.boxes.every(box => isSpeck(box) || (piece.node && height(box) < 3))) return true;
  if (piece.inked || piece.spoken || px(style.webkitTextStrokeWidth) > 0) return false;
  const css = piece.element instanceof SVGElement ? style.fill : style.webkitTextFillColor;
  if (css.startsWith('url')) return false;
  const shadows = style.textShadow.match(/[a-z]+\([^()]*\)/g) ?? [];
  const inks = [css, ...shadows].filter(ink => ink !== 'none').map(colour).filter(ink => ink[3] * piece.opacity >= FAINT);
  if (!inks.length) return true;
  const shown = piece.boxes.map(box => meet(box, piece.clip)).find(box => !isEmpty(box));
  const ground = shown && painting.behind(piece, centre(shown));
  const matches = ink => blend(ground, ink, ink[3] * piece.opacity).every((channel, i) => Math.abs(channel - ground[i]) < 10);
  return Boolean(ground) && inks.every(matches);
}

// A piece as parts {data, boxes, visibility}: one, unless it is partly out of sight or something lies over it.
function partsOf(painting, piece) {
  const { data, boxes, clip } = piece;
  const whole = visibility => [{ piece, data, boxes, visibility, start: 0 }];
  if (isInvisibleInk(painting, piece)) return whole('transparent');
  if (!boxes.some(box => overlaps(box, clip))) return whole('off_screen');
  const coats = painting.over(piece, meet(around(boxes), clip));
  const isMostlyIn = box => {
    const shown = meet(box, clip);
    return width(shown) >= Math.min(width(box) * 0.75, width(clip) * 0.9) && height(shown) >= Math.min(height(box), height(clip) * 1.5) * 0.5;
  };
  if (!coats.length && boxes.every(box => box.l >= clip.l - 1 && box.r <= clip.r + 1 && isMostlyIn(box))) return whole('visible');
  const judge = parts => {
    if (!parts.every(isMostlyIn)) return 'off_screen';
    const isHidden = box => [0.2, 0.5, 0.8].some(across => isCovered(coats, piece, at(meet(box, clip), across, 0.5)));
    return parts.some(isHidden) ? 'covered' : 'visible';
  };
  if (!piece.node) return whole(judge(boxes));
  // Measuring a word costs as much as the lines of its node, so stop once the rest lies below the clip.
  const parts = [];
  for (const { 0: token, index: start } of data.matchAll(TOKENS)) {
    const own = /\S/.test(token) ? textBoxes(piece.node, start, start + token.length) : [];
    const isPast = own.length && own[0].t > clip.b && piece.style.writingMode === 'horizontal-tb' && boxes.length > 50;
    if (isPast) return [...parts, { piece, start, data: data.slice(start), boxes: boxes.filter(box => box.t > clip.b), visibility: 'off_screen' }];
    parts.push({ piece, start, data: token, boxes: own, visibility: own.length ? judge(own) : null });
  }
  return parts;
}

function drawn({ data, piece: { style } }, transformed) {
  const text = style.whiteSpaceCollapse === 'collapse' ? data.replace(/[ \t\n\r\f]+/g, ' ') : data;
  if (style.webkitTextSecurity !== 'none') return text.replace(/./gu, '•');
  if (!transformed) return text;
  if (style.textTransform === 'uppercase') return text.toUpperCase();
  if (style.textTransform === 'lowercase') return text.toLowerCase();
  return style.textTransform === 'capitalize' ? text.replace(/(?<=^|\s)\p{Ll}/gu, letter => letter.toUpperCase()) : text;
}

// A space that is narrow or does not break is kept where it may hold a number together.
const tidy = text => text.replace(/(?<=[-\u2212\p{Nd}])([\u00a0\u2007-\u200a\u202f])(?=\p{Nd})|[^\S\n]+/gu, (_, tight) => tight ?? ' ')
  .replace(/ ?\n ?/g, '\n').trim();

// A run as stretches {text, source, boxes, visibility, piece, start} that never part inside a word.
// Transparent text is lifted out into stretches of its own, and the rest closes up as it does for the eye.
function stretchesOf(painting, run) {
  const [words, unseen] = [[], []];
  let [gap, previous] = ['', null];
  for (const piece of run.pieces) {
    if (piece.isSpace) {
      gap += piece.data;
      continue;
    }
    for (const part of (piece.parts ??= partsOf(painting, piece))) {
      const [text, source] = [drawn(part, true), drawn(part, false)];
      const word = { text, source, gap, boxes: [...part.boxes], visibility: part.visibility, piece, start: part.start };
      if (part.visibility === 'transparent') unseen.push({ ...word, gap: ' ' });
      if (part.visibility === 'transparent' || part.visibility === null) {
        gap += part.visibility === null ? text : /\s/.test(text) && !part.boxes.every(isSpeck) ? ' ' : '';
        continue;
      }
      if (!gap && previous && previous !== piece && !abuts(previous, piece, true)) word.gap = ' ';
      const last = words.at(-1);
      if (last && previous !== piece && !/\s/.test(word.gap + last.text.at(-1) + text[0])) {
        if (last.visibility === 'visible') last.visibility = word.visibility;
        extend(last, word);
      } else words.push(word);
      [gap, previous] = ['', piece];
    }
  }
  const stretches = [];
  for (const word of [...words, ...unseen]) {
    if (stretches.at(-1)?.visibility === word.visibility) extend(stretches.at(-1), word);
    else stretches.push(word);
  }
  return stretches.map(stretch => ({ ...stretch, text: tidy(stretch.text), source: tidy(stretch.source) }));
}

function extend(stretch, word) {
  stretch.text += word.gap + word.text;
  stretch.source += word.gap + word.source;
  for (const box of word.boxes) stretch.boxes.push(box);
}

// Whether a marked element's run begins or ends inside a word of its sentence, as "paid" does in "Unpaid".
function splitsWord({ pieces, outer }) {
  if (!outer) return false;
  outer.places ??= new Map(outer.pieces.map((piece, index) => [piece, index]));
  const joined = index => {
    const [before, after] = [outer.pieces[index - 1], outer.pieces[index]];
    if (!before || !after || before.isSpace || after.isSpace || !abuts(before, after, true)) return false;
    const start = before.data.slice(-8);
    // A sign is part of its number.
    if (/(^|\s)[-\u2013\u2212]\p{Sc}?$/u.test(start) && /^\p{Sc}?\d/u.test(after.data)) return true;
    return segmenter.segment(start + after.data.slice(0, 8)).containing(start.length).index !== start.length;
  };
  return joined(outer.places.get(pieces[0])) || joined(outer.places.get(pieces.findLast(piece => !piece.isSpace)) + 1);
}
