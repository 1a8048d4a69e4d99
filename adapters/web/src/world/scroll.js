// What scrolls, how far it can go, and moving it.

// The room left on each side of a scroller.
function roomOf(element, style, [across, down]) {
  const { scrollLeft, scrollTop } = element;
  const [wide, tall] = [element.scrollWidth - element.clientWidth, element.scrollHeight - element.clientHeight];
  // Content that starts at the right or the bottom scrolls through negative offsets.
  const isFlex = style.display.endsWith('flex');
  const fromRight = scrollLeft < 0 || (style.direction === 'rtl') !== (isFlex && style.flexDirection === 'row-reverse');
  const fromBottom = scrollTop < 0 || (isFlex && style.flexDirection === 'column-reverse');
  const [x, y] = [scrollLeft + (fromRight ? wide : 0), scrollTop + (fromBottom ? tall : 0)];
  return {
    up: down && y > 1, down: down && tall - y > 1, left: across && x > 1, right: across && wide - x > 1,
    offset: { x: Math.round(x), y: Math.round(y) },
  };
}

function scrollOf(element, style) {
  const axes = [style.overflowX, style.overflowY].map(overflow => overflow === 'auto' || overflow === 'scroll');
  if (!axes.includes(true)) return undefined;
  const room = roomOf(element, style, axes);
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
  const room = roomOf(metrics, { display: 'block', direction: style.direction }, axes);
  if (window !== top) return room;
  return {
    up: room.up || seen.offsetTop > 1,
    down: room.down || tall - seen.height - seen.offsetTop > 1.5,
    left: room.left || seen.offsetLeft > 1,
    right: room.right || wide - seen.width - seen.offsetLeft > 1.5,
    offset: { x: room.offset.x + Math.round(seen.offsetLeft), y: room.offset.y + Math.round(seen.offsetTop) },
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
  scroller.scrollBy({ left, top, behavior: 'instant' });
  if (position() === before) return false;
  // One frame delivers the scroll event; a recycling list draws its rows in that frame or the next.
  await nextFrame();
  await nextFrame();
  lastMotion = -Infinity;
  return true;
}
