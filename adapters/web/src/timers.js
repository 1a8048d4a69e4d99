// Runs in the page's own world. A page may answer an input with nothing but a timer, and send its request or take its
// word back when that fires. The driver is told of such timers; their delays are left as they are.
//
// Each callback runs inside a function whose name says which timer it is, or that it is part of a loop. The driver
// reads that name in the stacks of requests and errors, to tell what an input caused from what runs anyway.
//
// It also says, when asked, whether any callback at all is due soon. If none is, the driver need not wait.
(() => {
  const [SHORTEST, LONGEST_CHAIN, MOST_LINKS] = [50, 3000, 200];
  const LOOP = { name: 'tapproofLoop', isLoop: true };
  const [send, later, Signal, Address] = [dispatchEvent.bind(globalThis), queueMicrotask.bind(globalThis), CustomEvent, URL];
  const tell = (kind, detail) => send(new Signal(`tapproof:${kind}`, { detail }));
  // Ids must differ from those of other documents.
  let count = Math.floor(Math.random() * 2 ** 32) * 2 ** 16;
  // The timer whose callback is running.
  let running = null;
  // Our ids, by the browser's, for the timers that the driver knows of.
  const told = new Map();
  // When each timer, frame or other callback that has yet to run is due.
  const due = new Map();
  const [now, HORIZON] = [performance.now.bind(performance), 300];
  let callbacks = 0;
  // Until then, something that cannot be followed may call back.
  let unsureUntil = 0;

  // What follows an `await` of the timer is still its doing.
  function run(timer, callback, self, args) {
    const leave = hops => (hops ? later(() => leave(hops - 1)) : running === timer && (running = null));
    running = timer;
    try {
      const call = { [timer.name]: () => Reflect.apply(callback, self, args) };
      return call[timer.name]();
    } finally {
      leave(timer.isLoop ? 4 : 12);
    }
  }

  // The next link of a chain of timers. One that goes on and on is a clock or a poll.
  function linkAfter(parent, callback, delay) {
    const [links, total] = [(parent?.links ?? 0) + 1, (parent?.total ?? 0) + delay];
    if (parent && (parent.isLoop || links > MOST_LINKS || total > LONGEST_CHAIN)) return LOOP;
    if (delay < SHORTEST && links < 3) return { name: parent?.name ?? 'callback', known: parent?.known, links, total };
    const [id, code] = [++count, Function.prototype.toString.call(callback)];
    const source = (code.endsWith('[native code] }') ? new Error().stack : code)?.replace(/tapproof\w+/g, '').slice(0, 1000);
    tell('timer', JSON.stringify({ set: id, parent: parent?.known, delay, source }));
    return { id, name: `tapproofTimer${id}`, known: id, links, total };
  }

  function wrap(owner, name, apply) {
    if (owner?.[name]) owner[name] = new Proxy(owner[name], { apply });
  }

  // Stands in for a callback, and gives the browser's handle on its timer.
  function follow(callback, wait, repeats, start) {
    const delay = Math.ceil(Math.max(Number(wait) || 0, 0));
    let timer = linkAfter(running, callback, delay);
    const handle = start(function (...values) {
      const own = timer;
      callbacks++;
      if (repeats) due.set(handle, now() + delay);
      else due.delete(handle);
      if (told.delete(handle)) tell('timer', JSON.stringify({ fired: own.id }));
      timer = repeats ? linkAfter(own, callback, delay) : LOOP;
      if (timer.id) told.set(handle, timer.id);
      return run(own, callback, this, values);
    });
    if (timer.id) told.set(handle, timer.id);
    due.set(handle, now() + delay);
    return handle;
  }

  for (const name of ['setTimeout', 'setInterval']) {
    wrap(globalThis, name, (real, self, args) => {
      const [callback, ...rest] = args;
      const start = given => Reflect.apply(real, self, [given, ...rest]);
      if (typeof callback !== 'function') unsureUntil = Infinity;
      return typeof callback === 'function' ? follow(callback, rest[0], name === 'setInterval', start) : Reflect.apply(real, self, args);
    });
  }

  wrap(globalThis.Scheduler?.prototype, 'postTask', (real, self, [callback, options]) => {
    const start = given => Reflect.apply(real, self, [given, options]);
    callbacks++;
    return typeof callback === 'function' && options?.delay ? follow(callback, options.delay, false, start) : start(callback);
  });

  for (const name of ['clearTimeout', 'clearInterval']) {
    wrap(globalThis, name, (real, self, args) => {
      const id = told.get(args[0]);
      due.delete(args[0]);
      if (told.delete(args[0])) tell('timer', JSON.stringify({ cleared: id }));
      return Reflect.apply(real, self, args);
    });
  }

  // Each of these calls back within a frame or two, a second, or at any time from then on.
  const SOON = 'requestAnimationFrame postMessage MessagePort.postMessage Scheduler.yield';
  const LATER = `requestIdleCallback createImageBitmap IDBFactory.open IDBDatabase.transaction CacheStorage.open CacheStorage.match
    Cache.match Cache.put FileReader.readAsText FileReader.readAsDataURL FileReader.readAsArrayBuffer Blob.text Blob.arrayBuffer
    Blob.stream SubtleCrypto.digest SubtleCrypto.encrypt SubtleCrypto.decrypt SubtleCrypto.sign SubtleCrypto.verify
    SubtleCrypto.deriveBits SubtleCrypto.deriveKey SubtleCrypto.generateKey LockManager.request Clipboard.writeText Clipboard.write
    HTMLCanvasElement.toBlob HTMLImageElement.decode StorageManager.getDirectory Document.startViewTransition`;
  const ANY_TIME = `RTCPeerConnection.setLocalDescription BroadcastChannel.postMessage Geolocation.watchPosition
    Geolocation.getCurrentPosition MediaDevices.getUserMedia CredentialsContainer.get CredentialsContainer.create`;
  for (const [names, within] of [[SOON, 0], [LATER, 1000], [ANY_TIME, Infinity]]) {
    for (const [type, method] of names.split(/\s+/).map(name => name.split('.'))) {
      // One window's `postMessage` that another calls must see that one as its sender.
      if (type === 'postMessage') addEventListener('message', () => callbacks++, true);
      else wrap(method ? globalThis[type]?.prototype : globalThis, method ?? type, (real, self, args) => {
        callbacks++;
        unsureUntil = Math.max(unsureUntil, now() + within);
        return Reflect.apply(real, self, args);
      });
    }
  }

  addEventListener('tapproof:active?', () => {
    const isDue = now() < unsureUntil || due.values().some(time => time < now() + HORIZON);
    tell('activity', isDue ? 'due' : callbacks);
    tell('timers', due.size);
  });

  // The browser does not say which requests may outlive their page, as a beacon does.
  wrap(globalThis, 'fetch', (real, self, args) => {
    const [wanted, options] = args;
    if (options?.keepalive ?? wanted?.keepalive) tell('keepalive', Address.parse(wanted?.url ?? wanted, document.baseURI)?.href);
    return Reflect.apply(real, self, args);
  });
})();
