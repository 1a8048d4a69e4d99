// One device: its live screen, and for whoever takes it over the controls, the recording and the logs.

const ONE_CHECK = /^expect:\n +- (.*)$/;

function devicePage(address) {
  const name = address.get('device');
  const kept = `recording ${name}`;
  let own = { steps: [], offers: [], choices: [], secrets: [], logs: [] };
  let [hover, editing, wantsIt, toOpen] = [null, null, address.has('record'), address.get('record')];
  let isTaking = false;
  /** Gives back the text of the last order, if that fails. */
  let restore;
  const device = () => live.now?.devices.find((other) => fullName(other) === name);
  const isHeld = () => own.device === name;
  // A reload must not clear the app's state again.
  history.replaceState(null, '', `#${new URLSearchParams({ device: name })}`);

  function order(message) {
    [own.is_busy, restore] = [true, undefined];
    socket.send({ order: message });
  }
  const make = (step, isRisky = false) => order({ do: { step, is_risky: isRisky } });
  const move = (step) => make(JSON.stringify(step));
  const launch = (app) => move({ launch_app: { app_id: app, clear_state: true } });

  function take() {
    [wantsIt, isTaking] = [true, socket.current?.readyState === WebSocket.OPEN];
    if (!isTaking || !access.canAct) return;
    order({ take: { device: name, plan: toOpen ? null : sessionStorage.getItem(kept) } });
    if (toOpen) launch(toOpen);
    toOpen = null;
  }

  function giveBack() {
    wantsIt = false;
    order({ release: {} });
  }

  async function install(file) {
    try {
      const path = file && (await (await ask(`builds/${encodeURIComponent(file.name)}`, 'POST', file)).json());
      // By now the tab may have another device.
      if (path && wantsIt) move({ install_app: path });
    } catch (why) {
      tellRefusal(why.message);
    }
  }

  const gestures = hands({ move, order, isBusy: () => own.is_busy, hasWheel: () => ['web', 'desktop'].includes(device()?.platform), unhover: () => hear('hover', null) });
  const dropping = {
    ondragover: (event) => event.preventDefault(),
    ondrop(event) {
      event.preventDefault();
      install(event.dataTransfer.files[0]);
    },
  };

  /** A form of one field, whose first button is also its Enter. */
  const entry = (label, placeholder, actions, more) => h('form.entry', { 'data-key': label, onsubmit(event) {
    event.preventDefault();
    const [field] = event.currentTarget.elements;
    const text = field.value;
    if (text) actions[event.submitter?.value ?? Object.keys(actions)[0]](text);
    field.value = '';
    restore = () => (field.value ||= text);
  } }, h('input', { 'aria-label': label, placeholder, autocomplete: 'off', autocapitalize: 'off', spellcheck: false, ...more }),
  Object.keys(actions).map((action) => h('button.small', { value: action }, action)));

  function controls() {
    const { platform } = device() ?? {};
    const keys = { android: ['back', 'home', 'app_switch'], harmony: ['back', 'home'], ios: ['home'], desktop: [] }[platform] ?? ['back'];
    const isWide = () => Number(page.page.querySelector('.screen').style.getPropertyValue('--ratio')) > 1;
    return h('section.box', { 'data-key': 'controls', 'aria-label': 'Controls' },
      entry('App or link', 'An app, a URL or a link', { 'Start afresh': launch, 'Open link': (url) => move({ open_url: url }) }),
      entry('Text to type', 'Text, for the field that has the focus', { Type: (text) => order({ type: { text } }) }),
      entry('Next step', 'Any step, such as tap: Save', { Do: make }, { id: 'next-step' }),
      h('div.row', null, [...keys, 'enter'].map((key) => button(words(key[0].toUpperCase() + key.slice(1)), () => move({ press_key: key }))),
        platform !== 'desktop' && button('Rotate', () => move({ set_orientation: isWide() ? 'portrait' : 'landscape' })),
        !['web', 'desktop'].includes(platform) && [button('Install a build', () => document.getElementById('build').click()),
          h('input', { id: 'build', type: 'file', hidden: '', onchange: ({ target }) => install(target.files[0]).then(() => (target.value = '')) })]));
  }

  function edit(index, text) {
    editing = index;
    page.redraw();
    const field = page.page.querySelector(index == null ? '#next-step' : '.recorded textarea');
    field?.focus();
    if (field && text) field.value = text;
  }

  function stepRow(text, index) {
    const about = (what) => ({ 'aria-label': `${what} step ${index + 1}` });
    const keep = (field) => {
      order({ edit: { index, text: field.value } });
      restore = () => edit(index, field.value);
      edit(null);
    };
    const onkeydown = (event) => {
      if (event.key === 'Escape') edit(null);
      if (event.key !== 'Enter' || event.shiftKey) return;
      event.preventDefault();
      keep(event.currentTarget);
    };
    if (editing === index) {
      return h('li', { 'data-key': 'editing' }, h('textarea', { ...about('Text of'), rows: text.split('\n').length + 1, spellcheck: false, onkeydown }, text),
        h('span.row', null, button('Keep', () => keep(page.page.querySelector('.recorded textarea'))), button('Cancel', () => edit(null))));
    }
    // While an order is under way, a step's number may be about to change.
    const unlessBusy = (act) => () => own.is_busy || act();
    return h('li', null, phrase(text.replace(ONE_CHECK, 'expect: $1')), isHeld() && h('span.row', null, button('Edit', unlessBusy(() => edit(index)), about('Edit')),
      button('Replay', unlessBusy(() => order({ replay: { count: index + 1 } })), about('Replay up to')),
      button('Remove', unlessBusy(() => order({ edit: { index, text: '' } })), about('Remove'))));
  }

  function recording() {
    const offers = (title, steps) => isHeld() && steps.length > 0 && h('div.offers', { 'data-key': title, role: 'group', 'aria-label': title }, h('h3', null, title),
      steps.map((step) => button(h('code', null, step.replace(ONE_CHECK, '$1')), () => make(step), { 'data-key': step }, 'button.offer')));
    const save = (event) => {
      event.preventDefault();
      order({ save: Object.fromEntries(new FormData(event.currentTarget)) });
    };
    return h('section.box', { 'data-key': 'recording', 'aria-label': 'Recording' },
      h('div.row.spread', null, h('h2', null, 'Recording'), isHeld() && own.steps.length > 0 && button('Clear', () => order({ clear: {} }))),
      own.steps.length ? h('ol.recorded', null, own.steps.map(stepRow)) : note('Tap and type on the screen, and each move is written here.'),
      own.password_length > 0 && h('div.row', { 'data-key': 'password' }, note(`${'•'.repeat(own.password_length)} becomes a secret, and is typed at your next move.`),
        button('Type it now', () => order({ flush: {} }))),
      offers('Choose an option', own.choices), offers('Check what changed', own.offers),
      isHeld() && own.steps.length > 0 && h('form.entry', { onsubmit: save },
        h('input', { name: 'goal', 'aria-label': 'Goal', placeholder: 'What it proves' }),
        h('input', { name: 'name', 'aria-label': 'File name', value: 'recording.yaml', required: '', spellcheck: false }), h('button.answer.main', null, 'Save')),
      own.secrets.length > 0 && note(prose(`To run it, set ${own.secrets.map((secret) => `\`TAPPROOF_SECRET_${secret}\``).join(' and ')}.`)));
  }

  const said = ({ state, text, task_id: taskId, refused }) => h(`div.message.${toneOf(state)}`, null, standing(state, ''), ' ', prose(text), ' ',
    taskId && h('a', { href: `#task=${taskId}`, target: '_blank' }, 'Evidence'), ' ', refused && button('Ask to approve it', () => make(refused, true)));

  const logs = () => h('section.box', { 'data-key': 'logs', 'aria-label': 'Logs' }, h('h2', null, 'Logs'),
    own.logs.length ? h('div.log.latest', { tabindex: 0 }, own.logs.toReversed().map(logLine)) : note('The app has logged nothing.'));

  const page = livePage(name, async () => live.now, ({ approvals }) => {
    const known = device();
    const [x, y, width, height] = hover?.place ?? [];
    const asking = approvals.filter(({ devices }) => devices.some(([, wanted]) => wanted.device_id === name));
    return [
      h('header.verdict', null, h('div.row.spread', null,
        h('div.title', null, h('h1', null, quoted(name)), isHeld() ? standing('running', 'You have it') : standing(known?.status ?? 'away'),
          known && h('span.note', null, quoted(known.name), `, ${systemOf(known)} `, !isHeld() && userOf(known))),
        access.canAct && (isHeld() ? button('Give back', giveBack, null, 'button.answer') : button('Take over', take, null, 'button.answer.main')))),
      h('div.bench', null,
        h('div.view', null,
          h('div.held', null, screenOf(name, { 'data-large': '', ...(isHeld() && { ...gestures, ...dropping, tabindex: 0, role: 'application', 'aria-busy': Boolean(own.is_busy),
            'aria-label': 'The device. Keys go to it until you press Escape.' }) }),
          isHeld() && hover && h('div.hovered', { 'data-key': 'hovered', vars: { x, y, width, height } })),
          isHeld() && h('p.note.target', null, hover ? h('code', null, hover.target) : 'Hold, then move, to drag. Esc leaves the screen.')),
        (isHeld() || own.said || own.steps.length > 0 || asking.length > 0) && h('div.beside', { 'data-key': 'beside' }, approvalCards(asking),
          isHeld() && controls(), (isHeld() || own.steps.length > 0) && recording(),
          h('div', { 'data-key': 'said', role: 'status' }, own.said && said(own.said)), isHeld() && logs())),
    ];
  });

  function hear(kind, value) {
    if (kind === 'opened' && wantsIt && !isTaking) take();
    else if (kind === 'closed') [own, isTaking] = [{ ...own, device: null }, false];
    else if (kind === 'hover') hover = value;
    else if (kind === 'takeover' && (value.device === name || isHeld() || isTaking)) {
      // Until it has this device, the steps are another's.
      own = value.device === name ? value : { ...own, device: null, said: value.said, is_busy: value.is_busy };
      if (isHeld()) sessionStorage.setItem(kept, value.yaml);
      hover = null;
      if (!own.is_busy && own.said?.state === 'failed') restore?.();
      if (!own.is_busy && own.said) restore = undefined;
    }
    page.redraw();
  }

  if (wantsIt) take();
  return { ...page, hear, leave: () => wantsIt && giveBack() };
}
