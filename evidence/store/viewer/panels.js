// The tabs beside the pictures, other than the element tree.

const LOG_ROWS = 2000;

function detailsPanel(source, task, stop) {
  const checks = stop.kind === 'step' ? stop.checks : [];
  return h('div.scroll', null,
    h('p.subject', null, phrase(stop.text)),
    stop.message && h(`p.message.${toneOf(stop.state)}`, null, stop.message),
    checks.map((check) => h('div.check', null, badge(check.state), h('div', null, phrase(check.text), note(`${words(check.state)}: ${check.message}`)))),
    stop.checks.filter((check) => check.pictures).map((check) => comparison(source, task, check)),
    facts([
      ['result', words(stop.state)], ['seen', stop.observed && quoted(stop.observed)], ['device', stop.device_id],
      ['time', ran(stop) && stop.state !== 'running' ? `${time(stop.duration_ms)}, from ${time(stop.started_ms)}` : null],
      ['reason', stop.thought && quoted(stop.thought.reason)],
      ['model', stop.thought && `${time(stop.thought.duration_ms)}, ${count(stop.thought.input_tokens + stop.thought.output_tokens, 'token')}`],
      ['run', stop.run > 0 ? stop.run + 1 : null],
      ['attempts', stop.attempts > 1 ? stop.attempts : null],
      ['touch', stop.point && [stop.point, stop.to].filter(Boolean).map(({ x, y }) => `${x}, ${y}`).join(' → ')],
    ]),
    stop.log?.length > 0 && [h('h3', null, 'Log'), h('ol.trail', null, stop.log.map((line) => h('li', null, quoted(line))))],
    stop.trail.length > 0 && [h('h3', null, 'What was done'),
      h('ol.trail', null, stop.trail.map((entry) => h('li', null, h('span.when', null, `+${time(entry.at_ms)}`), quoted(entry.text))))]);
}

/** A picture beside its baseline, and where they differ. */
function comparison(source, task, { pictures, difference }) {
  const figure = (caption, url) => {
    const box = h('figure', null, h('figcaption', null, caption));
    Promise.resolve(url).then((src) => box.append(h('img', { src, alt: caption })), (why) => box.append(note(why.message)));
    return box;
  };
  return h('div.comparison', null,
    pictures.baseline && figure('Baseline', source.url(task.task_id, pictures.baseline)),
    figure('This run', source.url(task.task_id, pictures.actual)),
    difference && figure('Difference', difference));
}

/** Entries from a JSON array or JSON lines; any other line is an entry as it stands. */
function parseLog(text) {
  const parsed = (json) => {
    try {
      return JSON.parse(json);
    } catch {
      return null;
    }
  };
  const whole = parsed(text);
  if (Array.isArray(whole) && whole.every((entry) => entry?.message != null)) return whole;
  return text.split(/\r?\n/).filter(Boolean).map((line) => (parsed(line)?.message == null ? { message: line } : parsed(line)));
}

const logLine = (entry) => h('div', { 'data-level': entry.level },
  entry.level && h('span.when', null, `${String(entry.timestamp).slice(11, 23).replace('Z', '')} ${entry.level} `, quoted(entry.tag ?? ''), ' '),
  quoted(entry.message));

async function logsPanel(source, task) {
  const texts = await Promise.all(evidenceOf(task, 'logs').map(({ id }) => source.text(task.task_id, id).catch((why) => why.message)));
  const entries = texts.flatMap(parseLog);
  if (!entries.length) return h('div.scroll', null, note('No logs were kept for this task.'));
  const lines = h('div.scroll.log', { tabindex: 0, role: 'region', 'aria-label': 'Logs' });
  const search = h('input', { type: 'search', placeholder: 'Filter', 'aria-label': 'Filter the logs', oninput: list });
  function list() {
    const found = entries.filter((entry) => Object.values(entry).join(' ').toLowerCase().includes(search.value.toLowerCase()));
    fill(lines, found.length > LOG_ROWS && note(`The last ${LOG_ROWS} of ${found.length}.`), found.slice(-LOG_ROWS).map(logLine));
  }
  list();
  return h('div.elements', null, search, lines);
}

/** A body is fetched only once it is unfolded. */
function requestsPanel(source, task) {
  const value = (json) => (json === undefined ? 'nothing' : JSON.stringify(json));
  const folded = (id) => {
    const shown = h('pre');
    const load = () => source.text(task.task_id, id)
      .then((json) => fill(shown, JSON.stringify(JSON.parse(json), null, 2)), (why) => fill(shown, why.message));
    return h('details', { ontoggle: load }, h('summary', null, 'What the device got'), shown);
  };
  return h('div.scroll', null, task.exchanges.map(({ text, changed, changes, body }) =>
    h('div.check', null, badge(changed ? 'met' : 'skipped'), h('div', null, phrase(text),
      changes.filter((own) => own.applied).map((own) => note(`${own.path}: ${value(own.before)} → ${value(own.after)}`)),
      body && folded(body)))));
}

function policyPanel({ decisions }) {
  return h('div.scroll', null, !decisions.length && note('No decision was recorded.'), decisions.map((decision) =>
    h('div.check', null, badge(decision.ruling), h('div', null,
      h('b', null, `${words(decision.ruling)} by `, quoted(decision.by)),
      h('p', null, decision.message),
      note([date(decision.at), ...decision.risks].join(' · '))))));
}

function planPanel({ plan, plan_digest: digest, result }) {
  return h('div.scroll', { tabindex: 0 },
    facts([
      ['digest', h('code', null, digest)], ['judge', `version ${result.judge_version}`],
      ...Object.entries(result.captured ?? {}).map(([name, value]) => ['captured', [name, ' = ', quoted(value)]]),
      ...(result.dismissed ?? []).map(({ action }) => ['dismissed', quoted(action)]),
    ]),
    h('pre', null, JSON.stringify(plan, null, 2)));
}

async function videoPanel(source, task) {
  const play = ({ id }) => source.url(task.task_id, id).then((src) => h('video', { src, controls: '' }), (why) => note(why.message));
  return h('div.scroll', null, await Promise.all(evidenceOf(task, 'video').map(play)));
}

const evidenceOf = (task, kind) => task.result.evidence.filter((evidence) => evidence.kind === kind);
