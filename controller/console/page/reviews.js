// The console's pages for response tests: the list of runs, and one run with a column for each lane, to review.
function reviewPages({ ask, read, region, table, catchUp, token }) {
  const { h, fill, date, note, quoted, words } = tapproof;
  const state = (word) => h(`span.state.${word}`, null, words(word));

  function runsPage() {
    const list = region('section.plans', (runs) => table(['Status', 'Run', 'Records', 'Workspace', 'Submitted'],
      runs.map((run) => [state(run.status), h('a', { href: `#run=${run.session_id}` }, run.session_id), run.tally,
        quoted(run.workspace), date(run.created_at)]), 'No cases have been run. `tapproof cases run` runs some.'));
    const page = h('main.suite', null, h('div.filters', null, h('h1', null, 'Response tests')), list);
    return { title: 'Response tests', load: async () => list.show(await read('runs')), page };
  }

  function runPage(id) {
    const path = `runs/${encodeURIComponent(id)}`;
    /** Each record's form is made once, so that a note being typed outlasts the next poll. */
    const forms = new Map();
    const picture = (file) => file && h('a', { href: `api/${path}/${file}?token=${token}`, target: '_blank' },
      h('img', { src: `api/${path}/${file}?token=${token}`, alt: 'Screenshot', loading: 'lazy' }));
    const task = (taskId) => taskId && h('a', { href: `#task=${taskId}` }, `task ${taskId.slice(0, 8)}`);

    function form(record) {
      const text = h('input', { placeholder: 'What you saw', 'aria-label': `Note on ${record}` });
      const trouble = h('p.note');
      const decide = (status) => () => ask(`${path}/reviews`, 'POST', { id: record, status, review_note: text.value })
        .then(() => { fill(trouble); return catchUp(); }, (why) => fill(trouble, why.message));
      const buttons = [['Pass', 'passed'], ['Fail', 'failed'], ['Cannot tell', 'needs_check']].map(([name, status]) =>
        h('button.small', { type: 'button', 'aria-label': `${name} ${record}`, onclick: decide(status) }, name));
      return forms.set(record, h('div.decide', null, text, buttons, trouble)).get(record);
    }

    const cell = (record) => h('td', null, !record ? note('Still to run') : [
      h('p', null, state(record.status), ' ', h('span.note', null, record.id)), picture(record.screenshot),
      h('p', null, quoted(record.said)),
      h('ul.note', null, [record.hit, ...record.visual_precheck, task(record.task_id)].filter(Boolean).map((line) => h('li', null, line))),
      record.reviewable && (forms.get(record.id) ?? form(record.id))]);
    const about = (own, at) => h('th', { scope: 'row' }, h('h3', null, `${at + 1}. `, quoted(own.case_name)), state(own.status),
      h('dl.facts', null, [['Request', own.request], ['Change', own.change], ['Expected', own.expected], ['Criteria', own.criteria.join('; ')], ['Source', own.source]]
        .filter(([, value]) => value).map(([name, value]) => [h('dt', null, name), h('dd', null, quoted(value))])));

    const view = region('main', (run) => [
      h(`header.verdict.${run.status}`, null, h('div.title', null, state(run.status), h('h1', null, `Run ${run.session_id}`)),
        h('ul.notices', null, [run.error?.message, run.next, run.proxy_reminder, ...run.warnings,
          ...(run.summary.integrity?.issues ?? []).map((issue) => issue.message)].filter(Boolean).map((line) => h('li', null, line)))),
      h('div.lanes', null, h('table', null,
        h('thead', null, h('tr', null, h('th', { scope: 'col' }, 'Case'),
          run.lanes.map((lane) => h('th', { scope: 'col' }, h('b', null, lane.lane_id), note(`${lane.device ?? 'no device'} · ${lane.app_id}`))))),
        h('tbody', null,
          h('tr', null, h('th', { scope: 'row' }, h('h3', null, 'Unmodified'), note('The same steps, with no response changed.')),
            run.lanes.map((lane) => h('td', null, picture(lane.screenshot), lane.halted && h('p', null, lane.halted.message), h('p.note', null, task(lane.task_id))))),
          run.cases.map((own, at) => h('tr', null, about(own, at),
            run.lanes.map((lane) => cell(own.runs.find((record) => record.lane_id === lane.lane_id)))))))),
    ]);
    return { title: `Run ${id}`, load: async () => view.show(await read(path)), page: view };
  }

  return (address) => (address.has('run') ? runPage(address.get('run')) : address.has('runs') && runsPage());
}
