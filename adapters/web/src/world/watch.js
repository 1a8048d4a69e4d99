// Tells the driver when something happens here, and knows whether anything is moving.

const QUIET_MS = 120;
// Animating these moves nothing.
const STILL = /^(offset|computedOffset|easing|composite|opacity|visibility|filter|fill|stroke.*|outline.*|background.*|.*[cC]olor|.*Shadow)$/;

let lastMotion = -Infinity;
let reported = false;
let changes = 0;
// Rises whenever the document may have gained a closed shadow root: with an element, a root, or a root that nobody watched.
let growth = 0;
const watched = new WeakSet();

// What `timers.js` last said of the page: how often its callbacks have run, or that one is due.
let activity;
// And whether no timer of any length is left.
let hasNoTimer = false;
// Both of those, as they were when they had last stayed the same for two frames.
let restedAt = null;
let touch = null;
// Where the driver last aimed, and what lay there.
let aimed = null;
// Script cannot list the top layer, so its order is that in which its elements were seen to open.
const topLayer = new WeakMap();
let opened = 0;

const signal = (kind, detail) => globalThis.tapproofSignal?.(JSON.stringify({ kind, detail }));

function topLayerRank(element) {
  if (!topLayer.has(element)) topLayer.set(element, ++opened);
  return topLayer.get(element);
}

// A hidden or throttled frame draws nothing, hence the timer.
const nextFrame = () => new Promise(resolve => {
  requestAnimationFrame(() => setTimeout(resolve));
  setTimeout(resolve, 100);
});

function report() {
  if (!reported) signal('changed');
  reported = true;
}

function changed() {
  surveys = new WeakMap();
  changes++;
  report();
}

function moved() {
  lastMotion = performance.now();
  changes++;
  report();
}

function mutated(records) {
  if (walked.size) records.forEach(forgetWalks);
  if (records.length) changed();
  if (records.some(({ addedNodes }) => [...addedNodes].some(node => node.nodeType === Node.ELEMENT_NODE))) growth++;
  const moves = ({ attributeName, target }) => attributeName === 'style' || (attributeName && target instanceof SVGElement);
  if (records.some(moves)) moved();
}

function tapped() {
  if (touch) signal('tapped');
  touch = null;
}

// The click comes after `touchend`, unless the page cancels it or the target is disabled.
function lifted(end) {
  const start = touch;
  const giveUp = () => touch === start && tapped();
  setTimeout(() => (start?.defaultPrevented || end.defaultPrevented ? giveUp() : setTimeout(giveUp, 400)));
}

// Chromium moves a touch that lands on nothing it knows to be clickable onto whatever is, nearby, and has no switch
// for that. The neighbour is kept from hearing of it, and the click goes to what was aimed at.
function keepAim(event) {
  const isTouch = event.isTrusted && (event.pointerType === 'touch' || event.sourceCapabilities?.firesTouchEvents);
  const [target] = event.composedPath();
  if (!isTouch || !aimed?.hit?.isConnected || !(target instanceof Element) || isInside(aimed.hit, target)) return;
  const { hit, spot, slack } = aimed;
  const boxes = [...target.getClientRects()].map(boxOf);
  const near = { l: spot.x - slack, t: spot.y - slack, r: spot.x + slack, b: spot.y + slack };
  const isNeighbour = boxes.some(box => overlaps(box, near)) && !boxes.some(box => holds(box, spot));
  if (!isNeighbour || (controlAt(hit) && controlAt(hit) === controlAt(target))) return;
  event.stopImmediatePropagation();
  if (event.type === 'mousedown' || event.type === 'click') event.preventDefault();
  const click = { bubbles: true, cancelable: true, composed: true, detail: event.detail, clientX: spot.x, clientY: spot.y };
  if (event.type === 'click') hit.dispatchEvent(new MouseEvent('click', click));
}

const ADJUSTED = ['pointerdown', 'pointerup', 'touchstart', 'touchend', 'mousedown', 'mouseup', 'click'];
const observer = new MutationObserver(mutated);
const IN_EVERY_ROOT = {
  scroll: moved, input: changed, change: changed, focusin: changed, load: changed, animationstart: changed,
  transitionrun: changed, toggle: changed, beforetoggle: ({ target }) => topLayer.set(target, ++opened),
};
const IN_THE_WINDOW = {
  touchstart: event => event.isTrusted && (touch = event),
  touchend: event => event.isTrusted && lifted(event),
  touchcancel: tapped,
  click: event => event.isTrusted && [changed(), tapped()],
  mouseup: event => event.isTrusted && (placed = { byTap: focusedElement(), at: caretOf(focusedElement()) }),
  keydown: event => event.isTrusted && (placed = { byKey: focusedElement() }),
  resize: () => [changed(), moved()],
  'tapproof:shadow': () => growth++,
  'tapproof:activity': ({ detail }) => (activity = detail),
  'tapproof:timers': ({ detail }) => (hasNoTimer = detail === 0),
  'tapproof:ask': ({ detail }) => signal('permission', detail),
  'tapproof:keepalive': ({ detail }) => signal('keepalive', detail),
  'tapproof:timer': ({ detail }) => signal('timer', detail),
};

// `document.open` drops listeners, and shadow roots come and go, so every read listens again.
function listen(roots) {
  const options = { capture: true, passive: true };
  for (const [type, listener] of Object.entries(IN_THE_WINDOW)) addEventListener(type, listener, options);
  for (const type of ADJUSTED) addEventListener(type, keepAim, { capture: true, passive: type.startsWith('touch') });
  for (const type of ['scroll', 'resize']) visualViewport?.addEventListener(type, moved);
  for (const root of roots) {
    // The parser gives an element its root some time after it has added that element.
    if (!watched.has(root) || document.readyState === 'loading') growth++;
    if (document.readyState !== 'loading') watched.add(root);

    observer.observe(root, { subtree: true, childList: true, attributes: true, characterData: true });
    for (const [type, listener] of Object.entries(IN_EVERY_ROOT)) root.addEventListener(type, listener, options);
  }
}

// A mark that stays the same for as long as nothing happens, or null while something is due to.
function restMark() {
  activity = 'due';
  dispatchEvent(new CustomEvent('tapproof:active?'));
  return activity === 'due' ? null : `${changes} ${activity}`;
}

// Observers and promises answer a change a frame later, so it takes two without any to show that nothing follows.
function isIdle() {
  const mark = restMark();
  if (mark === null || mark === restedAt) return mark !== null;
  const frame = () => new Promise(resolve => requestAnimationFrame(() => setTimeout(resolve)));
  frame().then(frame).then(() => {
    if (restMark() !== mark) return;
    restedAt = mark;
    report();
  });
  return false;
}

function watch(roots) {
  listen(roots);
  reported = false;
  const running = roots.flatMap(root => root.getAnimations()).filter(animation => animation.playState === 'running');
  const moves = ({ effect }) => effect?.getKeyframes().some(frame => Object.keys(frame).some(name => !STILL.test(name)));
  const isLoading = document.readyState === 'loading' || document.fonts.status === 'loading';
  const settled = !isLoading && performance.now() - lastMotion > QUIET_MS && !running.some(moves)
    && !roots.some(root => root.querySelector('marquee, animateMotion, animateTransform'));
  const isPlaying = roots.some(root => [...root.querySelectorAll('video, audio')].some(media => !media.paused));
  const isStill = settled && document.readyState === 'complete' && !running.length && !isPlaying;
  const idle = isStill && isIdle();
  const asleep = idle && hasNoTimer && !document.querySelector('meta[http-equiv=refresh i]');
  return { settled, animating: running.length > 0, idle, asleep, growth };
}
