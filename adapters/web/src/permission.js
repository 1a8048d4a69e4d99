// Runs in the page's own world. Headless Chromium has no permission prompt and refuses every request at once, so a
// request that would prompt is held here until the driver has set the permission. Then the real function runs, and
// the browser grants or refuses it. Nothing here grants anything.
(() => {
  const query = navigator.permissions?.query.bind(navigator.permissions);
  if (!query || !isSecureContext) return;

  async function decided(name) {
    const status = await query({ name }).catch(() => null);
    if (status?.state !== 'prompt') return;
    await new Promise(resolve => {
      addEventListener('tapproof:answered', ({ detail }) => detail === name && resolve());
      dispatchEvent(new CustomEvent('tapproof:ask', { detail: name }));
    });
  }

  function wrap(owner, method, apply) {
    if (owner?.[method]) owner[method] = new Proxy(owner[method], { apply });
  }

  function hold(owner, method, needs) {
    wrap(owner, method, (real, self, args) => Promise.all(needs(...args).map(decided)).then(() => real.apply(self, args)));
  }

  hold(globalThis.Notification, 'requestPermission', () => ['notifications']);
  hold(globalThis.PushManager?.prototype, 'subscribe', () => ['notifications']);
  hold(globalThis.MediaDevices?.prototype, 'getUserMedia', wanted => [wanted?.video && 'camera', wanted?.audio && 'microphone'].filter(Boolean));
  hold(globalThis.Clipboard?.prototype, 'read', () => ['clipboard-read']);
  hold(globalThis.Clipboard?.prototype, 'readText', () => ['clipboard-read']);
  hold(Geolocation.prototype, 'getCurrentPosition', () => ['geolocation']);

  // A watch needs its id before the real one exists.
  const watches = new Map();
  let count = 0;
  wrap(Geolocation.prototype, 'watchPosition', (real, self, args) => {
    const id = ++count;
    watches.set(id, 0);
    decided('geolocation').then(() => watches.has(id) && watches.set(id, real.apply(self, args)));
    return id;
  });
  wrap(Geolocation.prototype, 'clearWatch', (real, self, [id]) => {
    real.call(self, watches.get(id) ?? 0);
    watches.delete(id);
  });
})();
