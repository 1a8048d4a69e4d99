// What scrolls, how far it can go, and moving it.

// The lists that have been scrolled from end to end since they last changed.
const walked = new Set();

// -1 for each axis on which an element is drawn the other way round, as a chat list that grows upwards is.
function mirrorOf(element) {
  let [x, y] = [1, 1];
  for (let above = element; above; above = parentOf(above)) {
    const { transform, scale, rotate } = getComputedStyle(above);
    const [{ a, d }, [across, down = across]] = [new DOMMatrix(transform), scale.split(' ').map(parseFloat)];
    const turn = rotate === '180deg' ? -1 : 1;
    [x, y] = [x * (a < 0 ? -turn : turn) * (across < 0 ? -1 : 1), y * (d < 0 ? -turn : turn) * (down < 0 ? -1 : 1)];
  }
  return { x, y };
}

// The room left on each side of a scroller, as it is seen.
function roomOf(element, style, [across, down], mirror) {
  const { scrollLeft, scrollTop } = element;
  const [wide, tall] = [element.scrollWidth - element.clientWidth, element.scrollHeight - element.clientHeight];
  // Content that starts at the right or the bottom scrolls through negative offsets.
  const isFlex = style.display.endsWith('flex');
  const fromRight = scrollLeft < 0 || (style.direction === 'rtl') !== (isFlex && style.flexDirection === 'row-reverse');
  const fromBottom = scrollTop < 0 || (isFlex && style.flexDirection === 'column-reverse');
  let [x, y] = [scrollLeft + (fromRight ? wide : 0), scrollTop + (fromBottom ? tall : 0)];
  [x, y] = [mirror.x < 0 ? wide - x : x, mirror.y < 0 ? tall - y : y];
  return {
    up: down && y > 1, down: down && tall - y > 1, left: across && x > 1, right: across && wide - x > 1,
    offset: { x: Math.round(x), y: Math.round(y) },
    before: { x: across ? x : 0, y: down ? y : 0 }, after: { x: across ? wide - x : 0, y: down ? tall - y : 0 },
  };
}

const scrollsBy = overflow => overflow === 'auto' || overflow === 'scroll';

function scrollOf(element, style) {
  const axes = [style.overflowX, style.overflowY].map(scrollsBy);
  if (!axes.includes(true) || (element.scrollWidth <= element.clientWidth && element.scrollHeight <= element.clientHeight)) return undefined;
  const room = roomOf(element, style, axes, mirrorOf(element));
  return room.up || room.down || room.left || room.right ? room : undefined;
}

function pageScroll() {
  const style = getComputedStyle(viewportOwner());
  const axes = [style.overflowX, style.overflowY].map(overflow => overflow !== 'hidden' && overflow !== 'clip');
  const page = document.scrollingElement ?? document.documentElement;
  const seen = visualViewport;
  // A zoomed page also pans inside its layout viewport, which can be larger than the root's client box.
  const [wide, tall] = [Math.max(innerWidth, seen.width), Math.max(innerHeight, seen.height)];
  const metrics = {
    scrollLeft: scrollX, scrollTop: scrollY, scrollWidth: page.scrollWidth, scrollHeight: page.scrollHeight,
    clientWidth: wide, clientHeight: tall,
  };
  const room = roomOf(metrics, { display: 'block', direction: style.direction }, axes, { x: 1, y: 1 });
  if (window !== top) return room;
  return {
    up: room.up || seen.offsetTop > 1,
    down: room.down || tall - seen.height - seen.offsetTop > 1.5,
    left: room.left || seen.offsetLeft > 1,
    right: room.right || wide - seen.width - seen.offsetLeft > 1.5,
    offset: { x: room.offset.x + Math.round(seen.offsetLeft), y: room.offset.y + Math.round(seen.offsetTop) },
    before: { x: room.before.x + seen.offsetLeft, y: room.before.y + seen.offsetTop },
    after: { x: room.after.x + wide - seen.width - seen.offsetLeft, y: room.after.y + tall - seen.height - seen.offsetTop },
  };
}

// Scrolls the innermost thing under the point that has room, and says whether anything moved.
async function scrollAt(view, point, by) {
  view ??= topView();
  const [left, top] = [by.x / view.scale, by.y / view.scale];
  const side = Math.abs(top) >= Math.abs(left) ? (top > 0 ? 'down' : 'up') : left > 0 ? 'right' : 'left';
  const viewport = [viewportOwner(), document.documentElement];
  const hasRoom = element => !viewport.includes(element) && scrollOf(element, getComputedStyle(element))?.[side];
  const scroller = closest(hitAt(toClient(view, point)), hasRoom) ?? (pageScroll()[side] ? window : null);
  if (!scroller) return false;
  const position = () => String(scroller === window ? [scrollX, scrollY] : [scroller.scrollLeft, scroller.scrollTop]);
  const before = position();
  const mirror = scroller === window ? { x: 1, y: 1 } : mirrorOf(scroller);
  scroller.scrollBy({ left: left * mirror.x, top: top * mirror.y, behavior: 'instant' });
  if (position() === before) return false;
  await afterScroll();
  return true;
}

// One frame delivers the scroll event; a recycling list draws its rows in that frame or the next.
async function afterScroll() {
  await nextFrame();
  await nextFrame();
  lastMotion = -Infinity;
}

async function scrollIntoView(key) {
  const { element } = listed.get(key) ?? {};
  if (!element?.isConnected) return refusal('stale_observation', 'the element is no longer on the page');
  // Script can also scroll what a person cannot, and that is put back.
  const locked = [];
  for (let above = parentOf(element); above; above = parentOf(above)) {
    const { overflowX, overflowY } = getComputedStyle(above);
    const scroller = above === viewportOwner() ? document.scrollingElement ?? above : above;
    if (overflowX === 'hidden') locked.push([scroller, { left: scroller.scrollLeft }]);
    if (overflowY === 'hidden') locked.push([scroller, { top: scroller.scrollTop }]);
  }
  const box = closest(element, own => own.getClientRects().length > 0) ?? element;
  box.scrollIntoView({ block: 'center', inline: 'nearest', behavior: 'instant' });
  for (const [scroller, place] of locked) scroller.scrollTo({ ...place, behavior: 'instant' });
  await afterScroll();
  return null;
}

// A list that fills its rows in as they near the view, or fetches more at its end, changes on the way.
async function scrollThrough(key) {
  const isPage = key.endsWith(':page');
  const list = isPage ? document.scrollingElement : listed.get(key)?.element;
  if (!list?.isConnected) return refusal('stale_observation', 'the list is no longer on the page');
  const room = isPage ? pageScroll() : scrollOf(list, getComputedStyle(list));
  if (!room) return null;
  const [axis, side] = room.up || room.down ? ['y', 'top'] : ['x', 'left'];
  const [whole, sign] = [room.before[axis] + room.after[axis], isPage ? 1 : mirrorOf(list)[axis]];
  walked.add(list);
  for (const jump of [-room.before[axis], whole / 2, whole].filter(Boolean)) {
    list.scrollBy({ [side]: jump * sign, behavior: 'instant' });
    await afterScroll();
  }
  return null;
}

// Only a change among many rows counts, and not that of a clock or a bar beside them.
function forgetWalks({ target }) {
  if (!closest(target, above => above.childElementCount >= 10 && above !== document.head)) return;
  for (const list of walked) if (isInside(target, list)) walked.delete(list);
}
