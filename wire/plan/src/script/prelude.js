// What a plan's JavaScript can see. Its clock, time zone and random numbers do not depend on the machine, so that the
// judge gets the node's result. Evaluating this file gives a function, which returns what the engine calls.
(seed, output, writeLine) => {
  const { parse, stringify } = JSON;

  // Random numbers: sfc32, from the task's seed.
  const state = Uint32Array.from(seed.match(/.{8}/g).slice(0, 4), (hex) => Number.parseInt(hex, 16));
  Math.random = () => {
    const sum = (state[0] + state[1] + state[3]) >>> 0;
    state[3] += 1;
    state[0] = state[1] ^ (state[1] >>> 9);
    state[1] = state[2] + (state[2] << 3);
    state[2] = ((state[2] << 21) | (state[2] >>> 11)) + sum;
    return sum / 2 ** 32;
  };
  const random = Math.random;
  const between = (least, most) => least + Math.floor(random() * (most - least + 1));
  const oneOf = (words) => words.split(' ')[between(0, words.split(' ').length - 1)];

  // The clock stands at the step's recorded time, and moves 1 ms each time it is read, so that waiting on it ends.
  let nowMs = 0;
  const RealDate = Date;
  const now = () => nowMs++;
  const parseInUtc = (text) => {
    const written = String(text).trim();
    if (/^\d{4}(-\d\d){0,2}$|(Z|GMT|UTC?|[ECMP][SD]T|:\d\d(\.\d+)? ?[+-]\d\d:?(\d\d)?)\b/i.test(written)) {
      return RealDate.parse(written);
    }
    return RealDate.parse(/^\d{4}-\d\d-\d\dT/.test(written) ? `${written}Z` : `${written} GMT`);
  };
  function PlanDate(...parts) {
    if (!new.target) return new RealDate(now()).toUTCString();
    const [first] = parts;
    const single = typeof first === 'string' ? parseInUtc(first) : first;
    const time = parts.length === 0 ? now() : parts.length === 1 ? single : RealDate.UTC(...parts);
    return Reflect.construct(RealDate, [time], new.target);
  }
  const dates = RealDate.prototype;
  for (const name of Object.getOwnPropertyNames(dates).filter((own) => /^[gs]etUTC/.test(own))) {
    dates[name.replace('UTC', '')] = dates[name];
  }
  const part = (from, to) =>
    function () {
      return this.toISOString().slice(from, to).replace('T', ' ');
    };
  Object.assign(dates, {
    constructor: PlanDate,
    getTimezoneOffset: () => 0,
    getYear: undefined,
    setYear: undefined,
    toString: dates.toUTCString,
    toDateString: part(0, 10),
    toTimeString: part(11, 19),
    toLocaleString: part(0, 19),
    toLocaleDateString: part(0, 10),
    toLocaleTimeString: part(11, 19),
  });
  globalThis.Date = Object.assign(PlanDate, { prototype: dates, now, parse: parseInUtc, UTC: RealDate.UTC });

  // Letters only, and first, so that it fits in a user name and is one word on a screen.
  const stem = Array.from(seed.slice(32, 48).match(/../g), (hex) => 'bcdfghjkmnpqrstvwxz'[Number.parseInt(hex, 16) % 19]);
  let uniques = 0;
  const unique = () => `${stem.join('')}${++uniques}`;
  const fake = {
    firstName: () => oneOf('Ada Bruno Chloe Dmitri Elif Farid Greta Hugo Imani Jonas Keiko Luis Mei Noor Omar Priya'),
    lastName: () => oneOf('Adler Baptiste Costa Dahl Eze Fischer Garcia Haddad Ito Jansen Kowal Lund Moreau Novak'),
    name: () => `${fake.firstName()} ${fake.lastName()}`,
    // Neither the domain nor the range of numbers is ever given out.
    email: () => `${fake.firstName().toLowerCase()}.${unique()}@example.com`,
    phone: () => `+1 202 555 0${between(100, 199)}`,
    street: () => `${between(1, 199)} ${oneOf('Alder Bridge Church Harbour Mill Orchard Park Station')} Street`,
    city: () => oneOf('Ashford Brookfield Clayton Fairview Kingston Lakeside Milton Newport Riverton Springfield'),
    postcode: () => String(between(10000, 99999)),
    address: () => `${fake.street()}, ${fake.postcode()} ${fake.city()}`,
    company: () => `${fake.lastName()} ${oneOf('Foods Labs Logistics Media Studio Works')}`,
    number: (least = 0, most = 999) => between(Number(least), Number(most)),
  };

  // QuickJS cannot be interrupted inside these, and a length alone, with no memory behind it, would keep it there.
  for (const name of 'concat copyWithin fill flat flatMap join reverse shift slice sort splice unshift'.split(' ')) {
    const method = Array.prototype[name];
    Array.prototype[name] = function (...values) {
      if (this.length > 2 ** 22) throw new RangeError('an array may have at most 4194304 items');
      return Reflect.apply(method, this, values);
    };
  }

  const show = (value) => (typeof value === 'object' && !(value instanceof Error) ? stringify(value) : String(value));
  const log = (...values) => writeLine(values.map(show).join(' ').toWellFormed());
  const console = { log, info: log, warn: log, error: log, debug: log };
  Object.assign(globalThis, { output: parse(output), console, unique, fake });

  // Each run of code gets its own copy of a variable, so only `set` changes one.
  let copies = new Map();
  return {
    now: () => nowMs,
    begin(time) {
      nowMs = time;
      copies = new Map();
    },
    setVariable(name, json) {
      if (json === undefined) {
        Reflect.deleteProperty(globalThis, name);
        return;
      }
      Reflect.defineProperty(globalThis, name, {
        configurable: true,
        get: () => (copies.has(name) ? copies : copies.set(name, parse(json))).get(name),
        set() {
          throw new TypeError(`${name} is changed only by a \`set\` step; a script keeps its results in \`output\``);
        },
      });
    },
    // Typed or looked for, the words "undefined" and "NaN" would hide a mistake.
    toJson(value) {
      if (typeof value === 'bigint') return stringify(String(value));
      if (typeof value === 'number' && !Number.isFinite(value)) throw new RangeError(`its value is ${value}`);
      if (value instanceof Promise) throw new TypeError('its value is a promise');
      const json = stringify(value);
      if (json === undefined) throw new TypeError(`its value is ${value === undefined ? '' : 'a '}${typeof value}`);
      return json;
    },
  };
};
