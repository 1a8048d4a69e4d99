// What has run: every task, the suites, and the plans that both pass and fail.

const STATUSES = ['verified', 'not_verified', 'completed', 'failed', 'blocked', 'inconclusive', 'timed_out', 'cancelled'];
const given = (values) => Object.entries(values).filter(([, value]) => value != null && value !== '');

function historyPage(address) {
  const asked = { text: address.get('text') ?? '', status: address.get('status') ?? '', after: address.get('after') };
  const addressOf = (more) => ['#history', ...given({ ...asked, ...more }).map((pair) => new URLSearchParams([pair]))].join('&');
  const change = (key) => ({ target }) => {
    Object.assign(asked, { [key]: target.value, after: null });
    history.replaceState(null, '', addressOf());
    catchUp();
  };
  const load = () => {
    const verified = { verified: true, not_verified: false }[asked.status];
    return read(`tasks?${new URLSearchParams(given({ ...asked, status: verified === undefined ? asked.status : null, verified }))}`);
  };
  // A move that was made by hand sets out to prove nothing.
  const isMove = (task) => task.caller === 'take-over' && task.status === 'completed';
  const verdictOf = ({ status, verified }) => (status === 'completed' ? (verified ? 'verified' : 'not_verified') : status);
  return livePage('History', load, ({ tasks, next }) => [
    heading('History',
      h('input', { type: 'search', value: asked.text, placeholder: 'Search goals, files and reasons', 'aria-label': 'Search tasks', oninput: change('text') }),
      h('select', { 'aria-label': 'Status', onchange: change('status') }, ['', ...STATUSES].map((value) =>
        h('option', { value, selected: value === asked.status ? '' : null }, words(value || 'Any status'))))),
    h('section.plans', null,
      table(['Verdict', 'Goal', 'Device', 'Took', 'Submitted'], tasks.map((task) => [task.task_id, isMove(task) ? standing('finished', 'by hand') : standing(verdictOf(task)),
        [taskLink(task), task.pinned && h('span.tag', null, 'pinned'), !task.verified && !isMove(task) && task.summary && note(prose(task.summary))],
        placeOfTask(task), task.duration_ms != null && time(task.duration_ms), date(task.created_at)]), 'No task matches.'),
      h('nav.filters', { 'aria-label': 'Pages' }, asked.after && h('a.chip', { href: addressOf({ after: null }) }, 'Newest'),
        next && h('a.chip', { href: addressOf({ after: next }) }, 'Older'))),
  ]);
}

function suitesPage() {
  const stateOf = ({ finished_at: end, cancelled, counts, kind }) => {
    if (!end || cancelled) return end ? 'cancelled' : 'running';
    // The runs of any other kind are meant to fail.
    if (kind !== 'plans') return 'finished';
    return Object.keys(counts).every((outcome) => passed({ outcome })) ? 'verified' : 'not_verified';
  };
  const tally = ({ counts, total }) => [count(total, 'run'), ...Object.entries(counts).map(([outcome, number]) => `${number} ${words(outcome)}`)].join(', ');
  return livePage('Suites', () => read('suites'), (suites) => [heading('Suites'),
    table(['Status', 'Suite', 'Results', 'Submitted', ''], suites.map((suite) => [suite.suite_id, standing(stateOf(suite)),
      [h('a', { href: `#suite=${suite.suite_id}` }, quoted(suite.title || suite.suite_id)), suite.kind !== 'plans' && h('span.tag', null, suite.kind)],
      tally(suite), date(suite.created_at),
      access.canAct && !suite.finished_at && button('Cancel', () => postOnce(`suites/${suite.suite_id}/cancel`))]),
    'No suite has run. `tapproof run DIR` starts one.')]);
}

function flakyPage() {
  const blame = { app: 'the app', plan: 'the plan', lab: 'the lab' };
  const run = (own) => h('a', { href: `#task=${own.task_id}`, title: [date(own.created_at), own.device].filter(Boolean).join(', ') }, badge(own.passed ? 'verified' : 'failed'));
  const card = ({ source, goal, runs, failures, explanation: why }) => h('article.plan.warn', { 'data-key': source + goal },
    h('div.about', null, h('h3', null, badge('flaky'), quoted(goal)), h('code', null, source),
      h('p.reason', null, `${failures} of ${count(runs.length, 'run')} did not pass. `,
        why && h('b', null, blame[why.points_at] ? `The evidence points at ${blame[why.points_at]}.` : 'The evidence does not tell why.')),
      why?.evidence.map((line) => h('p.reason', null, quoted(line))),
      why && h('p.reason', null, h('a', { href: `#task=${why.failing}` }, 'A failing run'), ' · ', h('a', { href: `#task=${why.passing}` }, 'A passing run'))),
    h('div.past', { role: 'group', 'aria-label': 'Its latest runs, oldest first' }, runs.slice(-40).map(run)));
  return livePage('Flaky plans', () => read('flaky'), (plans) => [heading('Flaky plans'),
    h('section.plans', null, plans.length ? plans.map(card) : table([], [], 'No plan has both passed and failed. `tapproof run --repeat 20` puts one to the test.'))]);
}
