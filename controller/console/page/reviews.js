// The console's pages for response tests: the list of runs, and one run with a column for each lane, to review.

const stamp = (word) => h(`span.stamp.${word}`, null, words(word));
/** Notes that are being typed, by run and record. They outlast a visit to a task's page. */
const drafts = new Map();

function runsPage() {
  return livePage('Response tests', () => read('runs'), (runs) => [heading('Response tests'),
    table(['Status', 'Run', 'Records', 'Workspace', 'Submitted'], runs.map((run) => [run.session_id, stamp(run.status),
      h('a', { href: `#run=${run.session_id}` }, run.session_id), words(run.tally), quoted(run.workspace), date(run.created_at)]),
    'No cases have been run. `tapproof cases run` runs some.')]);
}

function runPage(id) {
  const path = `runs/${encodeURIComponent(id)}`;
  const picture = (file) => file && h('a', { href: withToken(`${path}/${file}`), target: '_blank' },
    h('img', { src: withToken(`${path}/${file}`), alt: 'Screenshot', loading: 'lazy' }));
  const task = (taskId) => taskId && h('a', { href: `#task=${taskId}` }, `task ${taskId.slice(0, 8)}`);

  function form(record) {
    const key = `${id} ${record}`;
    const decide = (status) => () => postOnce(`${path}/reviews`, { id: record, status, review_note: drafts.get(key) ?? '' });
    return h('div.decide', null,
      h('input', { value: drafts.get(key), placeholder: 'What you saw', 'aria-label': `Note on ${record}`, oninput: ({ target }) => drafts.set(key, target.value) }),
      [['Pass', 'passed'], ['Fail', 'failed'], ['Cannot tell', 'needs_check']].map(([name, status]) =>
        button(name, decide(status), { 'aria-label': `${name} ${record}` })));
  }

  const cell = (record) => h('td', null, !record ? note('Still to run') : [
    h('p', null, stamp(record.status), ' ', h('span.note', null, record.id)), picture(record.screenshot),
    h('p', null, quoted(record.said)),
    h('ul.note', null, [record.hit, ...record.visual_precheck, task(record.task_id)].filter(Boolean).map((line) => h('li', null, line))),
    record.reviewable && access.canAct && form(record.id)]);

  const about = (own, at) => h('th', { scope: 'row' }, h('h3', null, `${at + 1}. `, quoted(own.case_name)), stamp(own.status),
    facts([['Request', own.request], ['Change', own.change], ['Expected', own.expected], ['Criteria', own.criteria.join('; ')], ['Source', own.source]]
      .map(([name, value]) => [name, value && quoted(value)])));

  return livePage(`Run ${id}`, () => read(path), (run) => [
    h(`header.verdict.review.${run.status}`, null, h('div.title', null, stamp(run.status), h('h1', null, `Run ${run.session_id}`)),
      h('ul.notices', null, [run.error?.message, run.next, run.proxy_reminder, ...run.warnings,
        ...(run.summary.integrity?.issues ?? []).map((issue) => issue.message)].filter(Boolean).map((line) => h('li', null, prose(line))))),
    h('div.lanes', null, h('table', null,
      h('thead', null, h('tr', null, h('th', { scope: 'col' }, 'Case'),
        run.lanes.map((lane) => h('th', { scope: 'col' }, h('b', null, lane.lane_id), note(`${lane.device ?? 'no device'} · ${lane.app_id}`))))),
      h('tbody', null,
        h('tr', null, h('th', { scope: 'row' }, h('h3', null, 'Unmodified'), note('The same steps, with no response changed.')),
          run.lanes.map((lane) => h('td', null, picture(lane.screenshot), lane.halted && h('p', null, lane.halted.message), h('p.note', null, task(lane.task_id))))),
        run.cases.map((own, at) => h('tr', null, about(own, at),
          run.lanes.map((lane) => cell(own.runs.find((record) => record.lane_id === lane.lane_id)))))))),
  ], 'main');
}
