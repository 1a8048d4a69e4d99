// Building blocks. Every string reaches the page through `h`, as text and never as markup.

const SVG_TAGS = new Set(['svg', 'g', 'rect', 'circle', 'line', 'path', 'text']);
// biome-ignore lint/suspicious/noControlCharactersInRegex: they are what it looks for
const UNSEEN = /[\0-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/g;

/** Spells out control characters and direction overrides, which could make text read as something else. */
const plain = (text) => String(text).replace(UNSEEN, (c) => `\\u{${c.codePointAt(0).toString(16)}}`);

/** `h('a.card', {href}, ...children)`. `on…` is a listener, `vars` are CSS variables, and `null` or `false` is nothing. */
function h(name, attributes, ...children) {
  const [tag, ...classes] = name.split('.');
  const node = SVG_TAGS.has(tag) ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag);
  if (classes.length) node.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes ?? {})) {
    if (value == null) continue;
    if (key.startsWith('on')) listen(node, { ...node.listeners, [key.slice(2)]: value });
    else if (key === 'vars') for (const [own, set] of Object.entries(value)) node.style.setProperty(`--${own}`, set);
    else node.setAttribute(key, key === 'title' ? plain(value) : value);
  }
  return fill(node, children);
}

/** Makes these a node's only listeners, by type of event. */
function listen(node, listeners) {
  node.listeners = listeners;
  for (const type of Object.keys(listeners ?? {})) node.addEventListener(type, dispatch);
}

const dispatch = (event) => event.currentTarget.listeners?.[event.type]?.(event);

function fill(node, ...children) {
  node.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child != null && child !== false) node.append(child instanceof Node ? child : plain(child));
  }
  return node;
}

/** Someone else's text, kept from reordering the words around it. */
const quoted = (text) => h('bdi', null, text);
const note = (text) => h('p.note', null, text);
/** One of our messages, whose `commands` are set apart. */
const prose = (text) => text.split(/`([^`\n]*)`/).map((part, at) => (at % 2 ? h('code', null, part) : part));
const count = (number, noun) => `${number} ${noun}${number === 1 ? '' : 's'}`;
/** A summary without its opening verdict, which is shown beside it. */
const reasonOf = ({ summary }) => summary.replace(/^(completed, but not verified|\w+)(: | (?=at step))/, '').replace(/^at step/, 'At step');
const words = (name) => name.replaceAll('_', ' ');

function time(ms) {
  if (ms < 1000) return `${ms} ms`;
  return ms < 60000 ? `${(ms / 1000).toFixed(1)} s` : `${Math.floor(ms / 60000)} min ${Math.floor((ms % 60000) / 1000)} s`;
}

const date = (stamp) => new Date(stamp).toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'medium' });

const TONES = {
  good: ['verified', 'executed', 'met', 'allowed', 'approved', 'ready', 'connected'],
  bad: ['failed', 'timed_out', 'not_met', 'denied'],
  idle: ['skipped', 'not_checked', 'cancelled', 'not_run', 'unfinished', 'pending', 'queued', 'stopped', 'finished'],
  live: ['running', 'verifying', 'busy'],
};
const toneOf = (state) => Object.keys(TONES).find((tone) => TONES[tone].includes(state)) ?? 'warn';

const GLYPHS = { good: 'M4.6 8.3l2.3 2.3 4.5-4.9', bad: 'M5.3 5.3l5.4 5.4m0-5.4l-5.4 5.4', warn: 'M8 4.3v4.4m0 2.8v.2', idle: 'M5 8h6', live: 'M8 4.5V8l2.4 1.6' };

/** A state as a shape as well as a colour. */
function badge(state) {
  const tone = toneOf(state);
  return h(`svg.badge.${tone}`, { viewBox: '0 0 16 16', role: 'img', 'aria-label': words(state) },
    h('circle', { cx: 8, cy: 8, r: 8 }), h('path', { d: GLYPHS[tone] }));
}

/** A step or criterion, with its first word set apart. */
function phrase(text) {
  const [, verb, rest] = text.match(/^(\S*)(.*)$/s);
  return h('code.phrase', null, h('b', null, verb), rest);
}

const facts = (pairs) => h('dl.facts', null,
  pairs.filter(([, value]) => value != null && value !== '').map(([name, value]) => [h('dt', null, name), h('dd', null, value)]));

function copyButton(text, label) {
  const button = h('button.small', { type: 'button', 'aria-label': label, 'aria-live': 'polite' }, 'Copy');
  button.addEventListener('click', async () => {
    const copied = await navigator.clipboard?.writeText(text).then(() => true, () => false);
    if (!copied) getSelection().selectAllChildren(button.previousElementSibling);
    fill(button, copied ? 'Copied' : 'Selected');
  });
  return button;
}

/** A picture that is fetched only once it is about to be seen, since a suite has hundreds. */
function thumbnail(source, taskId, id) {
  const frame = h('span.thumb');
  if (!id) return frame;
  const watcher = new IntersectionObserver((seen) => {
    if (!seen.some((entry) => entry.isIntersecting)) return;
    watcher.disconnect();
    source.url(taskId, id).then((src) => fill(frame, h('img', { src, alt: '' })), (why) => (frame.title = why.message));
  }, { rootMargin: '800px' });
  watcher.observe(frame);
  return frame;
}

/** Scrolls a list to one of its items without moving the page, which on a phone would hide the picture. */
function reveal(list, item) {
  const [outer, inner] = [list.getBoundingClientRect(), item.getBoundingClientRect()];
  if (inner.top < outer.top || inner.bottom > outer.bottom) list.scrollTop += inner.top - outer.top - outer.height / 2;
  if (inner.left < outer.left || inner.left + 60 > outer.right) list.scrollLeft += inner.left - outer.left - outer.width / 2;
}

/** Where an arrow, Home or End key leads among `length` items; nothing for any other key. */
function moved(event, at, length, [back, forward]) {
  const to = { [back]: at - 1, [forward]: at + 1, Home: 0, End: length - 1 }[event.key];
  if (to === undefined || !length || event.altKey || event.metaKey || event.ctrlKey) return undefined;
  event.preventDefault();
  return Math.max(0, Math.min(length - 1, to));
}
