// Runs in the page's own world. A page that debounces answers an input with nothing but a short timer, and sends its
// request when that fires. The driver is told how long to wait; the timer itself is left as it is.
(() => {
  const [SHORTEST, LONGEST, JUST_AFTER] = [50, 500, 50];
  const real = setTimeout;
  let inputs = 0;
  for (const type of ['click', 'touchend', 'keyup', 'input', 'change']) {
    addEventListener(type, () => real(() => inputs--, JUST_AFTER) && inputs++, { capture: true, passive: true });
  }
  globalThis.setTimeout = new Proxy(real, {
    apply(_, self, args) {
      const [, delay] = args;
      if (inputs && delay >= SHORTEST && delay <= LONGEST) dispatchEvent(new CustomEvent('tapproof:timer', { detail: Math.ceil(delay) }));
      return Reflect.apply(real, self, args);
    },
  });
})();
