// One task: the verdict, then its stops (steps and criteria) as a filmstrip and a list, and the chosen stop's screens.

const ran = (stop) => stop.ran === true;
const stopKey = (stop) => `${stop.kind}-${stop.number}`;
const deviceName = ({ node, device, as }) => `${as ? `${as}: ` : ''}${node}/${device.id}`;
const deviceKind = ({ device }) => [device.platform, device.os_version].filter(Boolean).join(' ');

function taskPage(source, task, { attempts, at, onMove, memory }) {
  const wasCut = (stop) => task.outcome === 'cancelled' && stop.state === 'failed' && !stop.retried;
  task.stops = task.stops.map((stop) => (wasCut(stop) ? { ...stop, state: 'cancelled' } : stop));
  const { stops } = task;
  if (!stops.length) return h('main.task', null, verdict(source, task, attempts));
  const screens = h('div.screens');
  const zoom = h('button.small', { type: 'button', onclick: () => zoomIn(!screens.matches('.zoomed')) }, 'Zoom');
  const size = h('button.small', { type: 'button', onclick: () => enlarge(!stage.matches('.large')) }, 'Enlarge');
  const stage = h('section.stage', { 'aria-label': 'Screens' }, screens, h('div.tools', null, zoom, size));
  const panel = h('div.panel', { role: 'tabpanel' });
  const state = { at: -1, tab: memory.tab, frames: [], frame: null, picked: undefined };
  const panels = {
    Details: () => detailsPanel(source, task, stops[state.at]),
    Elements: () => (state.frame ? [frameChoice(), elementsPanel(state.frame, state.picked, { memory, onPick: (index) => (state.picked = index) })] : h('div.scroll', null, note('No tree was kept here.'))),
    Logs: () => logsPanel(source, task),
    ...(task.exchanges.length ? { Requests: () => requestsPanel(source, task) } : {}),
    Policy: () => policyPanel(task),
    Plan: () => planPanel(task),
    ...(evidenceOf(task, 'video').length ? { Video: () => videoPanel(source, task) } : {}),
  };
  const names = Object.keys(panels);
  const tabs = names.map((name) => h('button', { type: 'button', role: 'tab', onclick: () => open(name) }, name));
  const [film, timeline, list] = [filmstrip(source, task, go), timelineOf(task, go), stopList(stops, go)];

  function pick(frame, index) {
    Object.assign(state, { frame, picked: index });
    return open('Elements');
  }

  function frameChoice() {
    const choose = (frame) => pick(frame).then(() => panel.querySelector('[aria-pressed="true"]').focus());
    const buttons = state.frames.filter((frame) => frame.screen).map((frame) =>
      h('button.small', { type: 'button', 'aria-pressed': frame === state.frame, onclick: () => choose(frame) }, frame.title));
    return buttons.length > 1 && h('div.choice', null, buttons);
  }

  function enlarge(isLarge) {
    stage.classList.toggle('large', (memory.isLarge = isLarge));
    fill(size, isLarge ? 'Close' : 'Enlarge');
  }

  /** Fits the screens to the stage's width rather than its height, and scrolls to what is marked on them. */
  function zoomIn(isZoomed) {
    screens.classList.toggle('zoomed', (memory.isZoomed = isZoomed));
    zoom.setAttribute('aria-pressed', isZoomed);
    const mark = isZoomed && screens.querySelector('.mark, .touch');
    if (mark) reveal(screens, mark);
  }

  async function open(name) {
    state.tab = memory.tab = name;
    tabs.forEach((tab, place) => {
      tab.setAttribute('aria-selected', names[place] === name);
      tab.tabIndex = names[place] === name ? 0 : -1;
    });
    for (const frame of state.frames) frame.highlight?.('picked');
    const content = await panels[name]();
    if (state.tab === name) fill(panel, content).setAttribute('aria-label', name);
  }

  /** Only the reader's own choice goes in the address, so that a running task is followed until there is one. */
  function go(to) {
    onMove(stopKey(stops[to]));
    show(to);
  }

  async function show(to) {
    state.at = to;
    const stop = stops[to];
    for (const group of [film, timeline, list]) {
      for (const item of group.querySelectorAll('[data-at]')) {
        const isChosen = Number(item.dataset.at) === to;
        item.setAttribute('aria-selected', isChosen);
        if (isChosen) requestAnimationFrame(() => reveal(group, item));
      }
    }
    list.setAttribute('aria-activedescendant', stopKey(stop));

    const frames = await Promise.all(framesOf(stop, stops).map(([title, frame]) => loadFrame(source, task.task_id, title, frame)));
    if (state.at !== to) return;
    const drawn = frames.map((frame) => drawFrame(frame, { ...marksOn(frame, stop, frame === frames[0]), onPick: pick }));
    fill(screens, drawn.length ? drawn : note(whyNoScreen(stop)));
    zoomIn(memory.isZoomed);
    const frame = frames.find((own) => own.screen);
    Object.assign(state, { frames, frame, picked: frame && marksOn(frame, stop, frame === frames[0]).marks[0]?.index });
    if (!panel.firstChild || ['Details', 'Elements'].includes(state.tab)) open(state.tab);
  }

  const tablist = h('div.tabs', { role: 'tablist', onkeydown(event) {
    const to = moved(event, names.indexOf(state.tab), names.length, ['ArrowLeft', 'ArrowRight']);
    if (to === undefined) return;
    tabs[to].focus();
    open(names[to]);
  } }, tabs);
  const page = h('main.task', null, verdict(source, task, attempts), h('section.reel', null, film, timeline),
    h('div.work', null, list, stage, h('section.side', null, tablist, panel)));
  page.onKey = (event) => {
    if (event.key === 'Escape') enlarge(false);
    if (event.defaultPrevented || event.target.matches('input, video, .tree')) return;
    const vertical = event.target === list && /Up|Down/.test(event.key);
    const keys = vertical ? ['ArrowUp', 'ArrowDown'] : /^[jk]$/.test(event.key) ? ['k', 'j'] : ['ArrowLeft', 'ArrowRight'];
    const to = event.target === list || keys.includes(event.key) ? moved(event, state.at, stops.length, keys) : undefined;
    if (to !== undefined) go(to);
  };

  enlarge(memory.isLarge);
  // It opens where the trouble is, or else on the proof.
  const first = [(stop) => stopKey(stop) === at, (stop) => !stop.retried && ['bad', 'warn'].includes(toneOf(stop.state)), (stop) => stop.state === 'met']
    .map((test) => stops.findIndex(test)).find((index) => index >= 0);
  show(first ?? Math.max(stops.findLastIndex(ran), 0));
  return page;
}

function whyNoScreen(stop) {
  if (['pending', 'running'].includes(stop.state)) return 'There is no screen yet.';
  if (ran(stop) && !stop.has_screen) return 'This step uses no device.';
  return stop.kind === 'step' ? 'This step did not run.' : 'The task stopped before this was judged.';
}

/** Before and after, for a step that acted; otherwise the screen that it judged or gave up on. A frame's picture and tree
 * belong together, so a picture that shows another moment than that screen stands beside it. */
function framesOf(stop, stops) {
  const kept = (frames) => frames.filter(([, frame]) => frame?.picture || frame?.screen);
  const withPicture = (title, frame) => (frame?.screen
    ? kept([[title, frame], ['Picture, at another moment', !frame.picture && stop.after.picture && stop.after]])
    : kept([[title, stop.after]]));
  if (stop.kind === 'criterion') return withPicture('Final screen', stop.judged);
  if (!ran(stop) || !stop.has_screen) return [];
  if (stop.is_logic && stop.state !== 'running') return withPicture('Decided on', stop.before);
  if (stop.checks.length) return withPicture('At this checkpoint', stop.judged);
  if (stop.state === 'running') return stops.flatMap((own) => [own.before, own.after]).filter((frame) => frame?.picture).slice(-1).map((frame) => ['Latest picture', frame]);
  const acted = stop.state === 'executed' || stop.state === 'unknown' || stop.point;
  return acted ? kept([['Before', stop.before], ['After', stop.after]]) : withPicture('Last seen', stop.before.marks && stop.before);
}

function marksOn(frame, stop, isFirst) {
  const label = (check) => (check.state === 'met' ? 'met here' : /^\w+_absent/.test(check.text) ? 'still here' : 'closest');
  const marks = stop.checks.filter((check) => check.state !== 'not_checked' && check.screen === frame.marksOf).flatMap((check) =>
    check.elements.map((index) => ({ index, kind: check.state === 'met' ? 'met' : 'miss', label: label(check) })));
  const actedHere = isFirst && frame.marksOf && frame.marksOf === stop.before?.marks;
  if (actedHere && stop.element != null) marks.push({ index: stop.element, kind: 'target', label: 'target' });
  if (actedHere) marks.push(...(stop.candidates ?? []).map((index) => ({ index, kind: 'miss', label: 'candidates' })));
  return { marks, touch: actedHere ? stop : null };
}

function verdict(source, task, attempts) {
  const { limitations, verdicts } = task.result;
  const reason = reasonOf(task);
  const isOnlyDoubt = task.doubts.some(({ message, hint }) => reason === `${message}; ${hint}`);
  const isOpen = task.outcome === 'unfinished';
  const state = isOpen ? task.status : task.outcome;
  return h(`header.verdict.${toneOf(state)}`, null,
    h('div.title', null, h('span.pill', null, badge(state), isOpen ? words(state[0].toUpperCase() + state.slice(1)) : task.label),
      h('h1', null, quoted(task.goal)), source.actions?.(task)),
    !isOnlyDoubt && h('p.reason', null, isOpen ? prose(reason) : reason),
    task.detail && h('p.reason', null, task.detail),
    task.hint && h('p.hint', null, h('b', null, 'Try: '), prose(task.hint)),
    task.doubts.length > 0 && h('ul.doubts', { 'aria-label': 'Doubts' }, task.doubts.map(({ message, hint }) =>
      h('li', null, h('b', null, 'Doubt: '), message, note(prose(`Try: ${hint}`))))),
    verdicts && facts([['stored', verdicts.stored.summary], ['today', verdicts.current.summary]]),
    limitations.length > 0 && h('details.limits', { open: limitations.length <= 2 ? '' : null },
      h('summary', null, count(limitations.length, 'limitation')), h('ul', null, limitations.map((text) => h('li', null, text)))),
    h('ul.meta', null, [
      ...task.devices.map((own) => [h('b', null, quoted(own.device.name)), ` ${deviceKind(own)}, `, quoted(deviceName(own))]),
      task.outcome !== 'unfinished' && time(task.duration_ms), date(task.created_at), task.source && h('code', null, task.source),
      ...task.tags.map((tag) => h('span.tag', null, tag)), h('code', null, task.task_id),
    ].map((item) => item && h('li', null, item))),
    attempts.length > 1 && h('nav.attempts', { 'aria-label': 'Attempts' }, attempts.map((attempt, place) =>
      h('a', { href: `#task=${attempt.task_id}`, 'aria-current': attempt.task_id === task.task_id ? 'page' : null },
        badge(attempt.outcome), `Attempt ${place + 1}`))));
}

// The filmstrip and the timeline repeat the list for the eye and the pointer, so assistive tools skip them.
function filmstrip(source, task, go) {
  const final = task.stops.findIndex((stop) => stop.kind === 'criterion' && stop.state !== 'not_checked');
  const unmet = task.stops.findIndex((stop) => stop.state === 'not_met');
  const cell = (stop, at, label) => stop.after.picture && h(`div.cell.${toneOf(stop.state)}`, { 'data-at': at, title: stop.text, onclick: () => go(at) },
    thumbnail(source, task.task_id, stop.after.picture), h('span', null, label));
  const last = unmet >= 0 ? unmet : final;
  return h('div.film', { 'aria-hidden': true, tabindex: -1 },
    task.stops.map((stop, at) => stop.kind === 'step' && cell(stop, at, stop.label)), last >= 0 && cell(task.stops[last], last, 'end'));
}

function timelineOf(task, go) {
  const spent = task.stops.filter(ran).reduce((sum, stop) => sum + stop.duration_ms, 0);
  const bar = (stop, at, ms, label) => h(`div.${toneOf(stop.state)}`,
    { 'data-at': at, title: `${stop.text} (${time(ms)})`, vars: { share: Math.max(ms, 1) }, onclick: () => go(at) }, h('span', null, label));
  const judged = [(stop) => stop.state === 'not_met', (stop) => stop.state === 'met'].map((test) => task.stops.findIndex(test)).find((at) => at >= 0);
  const waited = judged === undefined ? 0 : task.stops[judged].trail.at(-1)?.at_ms ?? 0;
  return h('div.timeline', { 'aria-hidden': true },
    h('div.bars', null,
      task.stops.map((stop, at) => ran(stop) && bar(stop, at, stop.duration_ms, `${stop.label} ${stop.text.split(' ')[0]}`)),
      judged !== undefined && bar(task.stops[judged], judged, waited, 'criteria')),
    h('div.axis', null, [0, 0.25, 0.5, 0.75, 1].map((part) => h('span', null, time(Math.round((spent + waited) * part))))));
}

/** The branch, round or value that a step of the plan's logic came to, without the reason in brackets. */
function aside(stop) {
  if (stop.retried) return h('span.aside', null, 'failed, and retried');
  return stop.is_logic && stop.state === 'executed' && h('span.aside', null, stop.message.replace(/ \(.*\)$/s, ''));
}

function stopList(stops, go) {
  const option = (stop, at) => h(`div.stop.${toneOf(stop.state)}`, { id: stopKey(stop), role: 'option', 'data-at': at, vars: { depth: stop.depth ?? 0 }, onclick: () => go(at) },
    badge(stop.state), stop.kind === 'step' && h('span.number', null, stop.label), h('span.what', null, phrase(stop.text), aside(stop)), ran(stop) && stop.state !== 'running' && h('span.when', null, time(stop.duration_ms)));
  const group = (kind, title) => stops.some((stop) => stop.kind === kind) && h('div', { role: 'group', 'aria-label': title },
    h('h2', { 'aria-hidden': true }, title), stops.map((stop, at) => stop.kind === kind && option(stop, at)));
  return h('div.stops', { role: 'listbox', tabindex: 0, 'aria-label': 'Steps and criteria' }, group('step', 'Steps'), group('criterion', 'Success criteria'));
}
