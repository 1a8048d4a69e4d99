// Turns what a person does on a live screen into steps. `move(step)` makes one, and `order` sends anything else.

const KEYS = { Enter: 'enter', Backspace: 'delete', Tab: 'tab', ArrowUp: 'up', ArrowDown: 'down', ArrowLeft: 'left', ArrowRight: 'right' };
const HELD_MS = 500;
/** In pixels. A press that moves less is a tap. */
const SLOP = 10;

function hands({ move, order, isBusy, hasWheel, unhover }) {
  let press;
  let asked = 0;
  const pointOf = ({ currentTarget, clientX, clientY }) => {
    const { left, top, width, height } = currentTarget.getBoundingClientRect();
    const share = (offset, length) => Math.max(0, Math.min(1000, Math.round((offset / length) * 1000)));
    return { x: share(clientX - left, width), y: share(clientY - top, height) };
  };
  const directionOf = (across, down) => (Math.abs(across) > Math.abs(down) ? (across > 0 ? 'right' : 'left') : down > 0 ? 'down' : 'up');
  return {
    onpointerdown(event) {
      // With no picture, nobody knows what a tap would meet.
      if (event.button !== 0 || !event.currentTarget.querySelector('img')) return;
      event.currentTarget.setPointerCapture(event.pointerId);
      press = { point: pointOf(event), x: event.clientX, y: event.clientY, at: event.timeStamp };
    },
    onpointermove(event) {
      if (press && Math.hypot(event.clientX - press.x, event.clientY - press.y) > SLOP) press.movedAt ??= event.timeStamp;
      const point = pointOf(event);
      clearTimeout(asked);
      asked = setTimeout(() => socket.send({ hover: point }), 30);
    },
    onpointerleave() {
      clearTimeout(asked);
      unhover();
    },
    onpointercancel: () => (press = undefined),
    onpointerup(event) {
      if (!press) return;
      const { point, x, y, at, movedAt } = press;
      const [target, to] = [{ point }, pointOf(event)];
      press = undefined;
      if (!movedAt) return move({ [event.timeStamp - at < HELD_MS ? 'tap' : 'long_press']: { target } });
      if (movedAt - at >= HELD_MS || event.shiftKey) return move({ drag: { target, to: { point: to } } });
      const distance = Math.max(Math.abs(to.x - point.x), Math.abs(to.y - point.y), 10) / 1000;
      return move({ swipe: { direction: directionOf(event.clientX - x, event.clientY - y), target, distance } });
    },
    onwheel(event) {
      event.preventDefault();
      if (isBusy()) return;
      const [{ deltaX, deltaY }, target] = [event, { point: pointOf(event) }];
      move(hasWheel() ? { scroll: { direction: directionOf(deltaX, deltaY), target } } : { swipe: { direction: directionOf(-deltaX, -deltaY), distance: 0.4 } });
    },
    onkeydown(event) {
      const isCommand = (event.ctrlKey || event.metaKey) && !event.getModifierState('AltGraph');
      if (event.key === 'Escape') return document.getElementById('next-step').focus();
      if (isCommand || !(KEYS[event.key] || [...event.key].length === 1) || (event.key === 'Tab' && event.shiftKey)) return undefined;
      event.preventDefault();
      if (event.repeat && event.key === 'Enter') return undefined;
      return KEYS[event.key] ? move({ press_key: KEYS[event.key] }) : order({ type: { text: event.key } });
    },
    onpaste(event) {
      const text = event.clipboardData.getData('text/plain');
      if (text) order({ type: { text } });
    },
  };
}
