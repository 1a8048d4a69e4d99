// What a Maestro flow's JavaScript can see beyond `prelude.js`. The loader turns each `${...}` into a call of `$flow`.
(host, ask) => {
  const { parse, stringify } = JSON;
  const { fake, unique } = globalThis;
  const oneOf = (words) => words.split(',')[fake.number(0, words.split(',').length - 1)];
  const drawn = (letters, length) => Array.from({ length }, () => letters[fake.number(0, letters.length - 1)]).join('');
  const [LETTERS, DIGITS] = ['abcdefghijklmnopqrstuvwxyz', '0123456789'];

  // A part of Java's Datafaker. The rest is refused by name.
  const only = (path, members) =>
    new Proxy(members, {
      get(own, name) {
        if (name in own || typeof name === 'symbol' || name === 'toJSON') return own[name];
        throw new TypeError(`${path}.${name} is unsupported; it has ${Object.keys(own).join(', ')}`);
      },
    });
  const username = () => `${fake.firstName().toLowerCase()}.${unique()}`;
  const word = () => oneOf('amber,birch,cedar,delta,ember,fjord,grove,heath,inlet,jetty');
  const providers = {
    name: { firstName: fake.firstName, lastName: fake.lastName, fullName: fake.name, name: fake.name, username },
    internet: {
      emailAddress: fake.email,
      safeEmailAddress: fake.email,
      username,
      password: (length = 12) => drawn(LETTERS + DIGITS, length),
    },
    address: {
      city: fake.city,
      cityName: fake.city,
      country: () => oneOf('Brazil,Canada,Egypt,France,Ghana,India,Japan,Kenya,Norway,Peru'),
      streetAddress: fake.street,
      zipCode: fake.postcode,
      fullAddress: fake.address,
    },
    phoneNumber: { phoneNumber: fake.phone, cellPhone: fake.phone },
    company: { name: fake.company },
    color: { name: () => oneOf('black,blue,green,grey,olive,orange,pink,red,teal,yellow') },
    lorem: { word, sentence: (length = 5) => `${Array.from({ length }, word).join(' ')}.` },
    text: { text: (length = 8) => drawn(LETTERS, length) },
    number: {
      digits: (length) => drawn(DIGITS, length),
      randomDigit: () => fake.number(0, 9),
      randomNumber: (length = 8) => drawn(DIGITS.slice(1), 1) + drawn(DIGITS, length - 1),
      numberBetween: (least, beyond) => fake.number(least, Math.max(least, beyond - 1)),
    },
  };
  const provider = ([name, members]) => [name, () => only(`faker.${name}()`, members)];
  const faker = only('faker', Object.fromEntries(Object.entries(providers).map(provider)));

  function request(url, { method = 'GET', headers = {}, body, multipartForm } = {}) {
    if (multipartForm) throw new TypeError('multipartForm is unsupported');
    const verb = String(method).toUpperCase();
    const text = typeof body === 'string' ? body : undefined;
    if (text === undefined && /^(POST|PUT|PATCH)$/.test(verb)) throw new TypeError(`method ${verb} must have a request body.`);
    const fields = Object.fromEntries(Object.entries(headers).map(([name, value]) => [name, String(value)]));
    const json = ask(stringify({ url: String(url), method: verb, headers: fields, body: text, as: 'answer' }));
    if (!json) throw new TypeError('no request can be sent from here; send it from a script');
    const answer = { body: '', headers: {}, ...parse(json) };
    if (answer.status === 0) throw new Error(answer.body);
    return { ...answer, ok: answer.status >= 200 && answer.status < 300 };
  }
  const verbs = ['get', 'post', 'put', 'delete'].map((method) => [method, (url, more) => request(url, { ...more, method })]);

  // As GraalJS shows a value.
  function shown(value, isInner) {
    if (typeof value === 'string' && isInner) return stringify(value);
    if (typeof value !== 'object' || value === null || value instanceof Error) return String(value);
    if (value instanceof Date) return value.toISOString();
    if (Array.isArray(value)) return `${value.length > 1 ? `(${value.length})` : ''}[${value.map((own) => shown(own, true)).join(', ')}]`;
    return `{${Object.entries(value).map(([name, own]) => `${name}: ${shown(own, true)}`).join(', ')}}`;
  }
  const numberIn = (text) => (/^\s*[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?\s*$/i.test(text) ? Number(text) : Number.NaN);
  // It is made outside this function, whose own names the code must not see.
  const evaluate = new Function('"use strict"; return eval(arguments[0])');

  const maestro = {
    get copiedText() {
      return globalThis.copiedText ?? null;
    },
  };
  const $flow = {
    enter(platform, variables) {
      maestro.platform = platform;
      for (const [name, value] of Object.entries(variables)) if (!kept.has(name)) Reflect.set(globalThis, name, value, globalThis);
    },
    text(code, platform, variables) {
      $flow.enter(platform, variables);
      return shown(evaluate(code));
    },
    ask(inquiry) {
      const { status, body = '' } = parse(ask(stringify({ url: '$flow.ask', body: inquiry })));
      $flow.answer = body;
      if (!status) console.log(body);
      return status > 0;
    },
    isTrue: (text) => !(/^(\s*|undefined|null)$/.test(text) || text.toLowerCase() === 'false' || numberIn(text) === 0),
    rounds: (text) => (Number.isNaN(numberIn(text)) ? 2 ** 31 : Math.max(0, Math.trunc(numberIn(text)))),
    attempts: (text) => Math.max(0, Math.min(/^[+-]?\d+$/.test(text) ? Number(text) : 1, 3) + 1),
  };
  Object.assign(globalThis, {
    $flow,
    maestro,
    faker,
    http: { ...Object.fromEntries(verbs), request },
    json: (text) => parse(text),
    relativePoint: (x, y) => `${Math.ceil(x * 100)}%,${Math.ceil(y * 100)}%`,
  });

  // A name that nothing has declared is undefined, and what code declares is gone before the next. The plan's own
  // variables are getters, and stay.
  const kept = new Set(Object.getOwnPropertyNames(globalThis));
  Object.setPrototypeOf(globalThis, new Proxy(Object.prototype, { has: () => true }));
  const { begin } = host;
  host.begin = (time) => {
    begin(time);
        for (const name of Object.getOwnPropertyNames(globalThis)) {
      if (!kept.has(name) && !Object.getOwnPropertyDescriptor(globalThis, name).get) Reflect.deleteProperty(globalThis, name);
    }
  };
};
