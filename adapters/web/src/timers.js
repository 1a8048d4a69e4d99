// Runs in the page's own world. A page may answer an input with nothing but a timer, and send its request or take its
// word back when that fires. The driver is told of such timers; their delays are left as they are.
//
// Each callback runs inside a function whose name says which timer it is, or that it is part of a loop. The driver
// reads that name in the stacks of requests and errors, to tell what an input caused from what runs anyway.
(() => {
  const [SHORTEST, LONGEST, LONGEST_CHAIN, MOST_LINKS] = [50, 2000, 3000, 20];
  const LOOP = { name: 'tapproofLoop', isLoop: true };
  const [send, later, Signal, Address] = [dispatchEvent.bind(globalThis), queueMicrotask.bind(globalThis), CustomEvent, URL];
  const tell = (kind, detail) => send(new Signal(`tapproof:${kind}`, { detail }));
  // Ids must differ from those of other documents.
  let count = Math.floor(Math.random() * 2 ** 32) * 2 ** 16;
  // The timer whose callback is running.
  let running = null;
  // Our ids, by the browser's, for the timers that the driver knows of.
  const told = new Map();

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

  // A timer that is set again from its own callback is a clock or a poll.
  function timerFor(callback, delay) {
    if (running?.isLoop) return LOOP;
    const code = Function.prototype.toString.call(callback);
    const source = `${delay} ${(code.endsWith('[native code] }') ? new Error().stack : code)?.replace(/tapproof\w+/g, '').slice(0, 1000)}`;
    const [sources, total] = [running?.sources ?? [], (running?.total ?? 0) + delay];
    if (sources.includes(source) || sources.length >= MOST_LINKS || (running && total > LONGEST_CHAIN)) return LOOP;
    const id = delay >= SHORTEST && delay <= LONGEST ? ++count : 0;
    const name = delay < SHORTEST ? running?.name ?? 'callback' : `tapproofTimer${id}`;
    return { id, name, source, sources: [...sources, source], total };
  }

  function wrap(owner, name, apply) {
    owner[name] = new Proxy(owner[name], { apply });
  }

  for (const name of ['setTimeout', 'setInterval']) {
    wrap(globalThis, name, (real, self, args) => {
      const [callback, given, ...rest] = args;
      if (typeof callback !== 'function') return Reflect.apply(real, self, args);
      const delay = Math.ceil(Math.max(Number(given) || 0, 0));
      let timer = timerFor(callback, delay);
      const fire = function (...values) {
        const own = timer;
        timer = LOOP;
        if (told.delete(handle)) tell('timer', JSON.stringify({ fired: own.id }));
        return run(own, callback, this, values);
      };
      const handle = Reflect.apply(real, self, [fire, given, ...rest]);
      if (timer.id) {
        told.set(handle, timer.id);
        tell('timer', JSON.stringify({ set: timer.id, delay, source: timer.source }));
      }
      return handle;
    });
  }

  for (const name of ['clearTimeout', 'clearInterval']) {
    wrap(globalThis, name, (real, self, args) => {
      const id = told.get(args[0]);
      if (told.delete(args[0])) tell('timer', JSON.stringify({ cleared: id }));
      return Reflect.apply(real, self, args);
    });
  }

  // The browser does not say which requests may outlive their page, as a beacon does.
  wrap(globalThis, 'fetch', (real, self, args) => {
    const [wanted, options] = args;
    if (options?.keepalive ?? wanted?.keepalive) tell('keepalive', Address.parse(wanted?.url ?? wanted, document.baseURI)?.href);
    return Reflect.apply(real, self, args);
  });
})();
