// The viewer's live source, and the console's own pages: what is happening now, and the history.
{
  const { mount, h, fill, badge, count, date, note, phrase, quoted, time, words } = tapproof;
  const token = new URLSearchParams(location.search).get('token');
  const POLL_MS = 1000;
  /** A button that has just appeared, or moved under the pointer, takes no click that was meant for another. */
  const SETTLE_MS = 600;
  const trouble = h('p.trouble.bad', { role: 'alert' });
  /** Brings the page that is shown up to date. */
  let update;

  async function ask(path, method = 'GET', body = undefined) {
    const headers = { Authorization: `Bearer ${token}`, 'Content-Type': 'application/json' };
    const response = await fetch(`api/${path}`, { method, headers, body: JSON.stringify(body) }).catch(() => {
      throw new Error('The console does not answer. Run `tapproof console`, and open the address that it prints.');
    });
    if (response.ok) return response;
    const isOurs = response.headers.get('Content-Type') === 'application/json';
    throw new Error(isOurs ? (await response.json()).error.message : await response.text());
  }
  const read = async (path) => (await ask(path)).json();
  const taskPath = (taskId) => `tasks/${encodeURIComponent(taskId)}`;

  /** An element that is drawn again only when its data changes, so that polling takes no focus or selection. */
  function region(name, draw) {
    const node = h(name);
    let shown;
    node.show = (data) => {
      if (shown !== (shown = JSON.stringify(data))) fill(node, draw(data));
    };
    return node;
  }

  const state = (word, label = words(word)) => h('span.standing', null, badge(word), label);
  const verdictOf = ({ status, verified }) => (status === 'completed' ? (verified ? 'verified' : 'not_verified') : status);
  const link = (task) => h('a', { href: `#task=${task.task_id}` }, quoted(task.goal));
  const place = (task) => task.node && quoted(`${task.node}/${task.device_id}`);
  const tags = (labels) => (labels ?? []).map((label) => h('span.tag', null, label));

  function table(heading, rows, empty) {
    if (!rows.length) return h('div.sheet.empty', null, note(empty));
    return h('div.sheet', null, h('table', null,
      h('thead', null, h('tr', null, heading.map((name) => h('th', { scope: 'col' }, name)))),
      h('tbody', null, rows.map((cells) => h('tr', null, cells.map((cell, at) => h('td', { 'data-name': heading[at] }, cell)))))));
  }

  function order(name, task, kind = 'small') {
    const button = h(`button.${kind}`, { type: 'button', disabled: '' }, name);
    setTimeout(() => (button.disabled = false), SETTLE_MS);
    button.addEventListener('click', async () => {
      button.disabled = true;
      await ask(`${taskPath(task.task_id)}/${name.toLowerCase()}`, 'POST').then(catchUp, (why) => {
        button.disabled = false;
        button.after(note(why.message));
      });
    });
    return button;
  }

  function question({ task, decision, devices, steps }) {
    const wanted = ([, own]) => [own.platform, own.device_id, ...(own.labels ?? []), own.app_id].filter(Boolean).join(' ');
    return h('article.plan.warn.question', null,
      h('div.about', null, h('h3', null, badge(task.status), link(task)),
        h('p.reason', null, decision?.message),
        h('ul.meta', null, [['asked by ', quoted(task.caller)], ...devices.map((own) => quoted(wanted(own))), date(task.created_at),
          h('code', null, task.task_id.slice(0, 8))].map((item) => h('li', null, item))),
        h('ol.asked', null, steps.map(({ path, text, risk }) =>
          h('li', null, h('span.path', null, path), phrase(text), decision?.risks.includes(risk) && h('span.tag.risk', null, risk))))),
      h('div.runs', null, order('Deny', task, 'answer'), order('Approve', task, 'answer.main')));
  }

  function nowPage() {
    const headline = region('header.verdict', ({ running, queued, asking }) =>
      h('h1', null, running + queued + asking ? `${running} running, ${queued} queued, ${asking} awaiting approval` : 'Nothing is running'));
    const approvals = region('section.plans', (own) => own.length > 0 && [h('h2', null, 'Awaiting approval'), own.map(question)]);
    const queue = region('section.plans', (tasks) => [h('h2', null, 'Queue'), table(['Status', 'Goal', 'Device', 'Caller', ''],
      tasks.map((task) => [state(task.status), [link(task), task.waiting_for && note(`waiting for ${task.waiting_for}`)],
        place(task), quoted(task.caller), order('Cancel', task)]), 'No task is running or queued.')]);
    const devices = region('section.plans', ([own, leases]) => [h('h2', null, 'Devices'), table(['Status', 'Device', 'Name', 'Platform', 'Note'],
      own.map((device) => {
        const lease = leases.find(({ node, device_id: id }) => node === device.node && id === device.id);
        const user = lease?.task_id ? h('a', { href: `#task=${lease.task_id}` }, `task ${lease.task_id.slice(0, 8)}`) : quoted(device.note ?? '');
        return [state(device.status), quoted(`${device.node}/${device.id}`), [quoted(device.name), tags(device.labels)],
          [device.platform, device.os_version].filter(Boolean).join(' '), user];
      }), 'No devices. `tapproof doctor` says what each platform needs.')]);
    const nodes = region('section.plans', (own) => [h('h2', null, 'Nodes'), table(['Status', 'Node', 'Devices', 'Address', 'Note'],
      own.map((node) => [state(node.draining ? 'draining' : node.connected ? 'connected' : 'away'), [quoted(node.name), tags(node.labels)],
        count(node.devices, 'device'), node.address, node.note && quoted(node.note)]), 'No other machine is paired.')]);
    const load = async () => {
      const { status, ...now } = await read('now');
      headline.show({ running: status.running, queued: status.queued, asking: status.awaiting_approval });
      approvals.show(now.approvals);
      queue.show(status.queue.filter((task) => task.status !== 'awaiting_approval'));
      devices.show([now.devices, status.leases]);
      nodes.show(now.nodes);
    };
    return { title: 'Now', load, page: h('main.suite', null, headline, approvals, queue, devices, nodes) };
  }

  function historyPage() {
    const cursors = [];
    const turn = (change) => () => {
      change();
      catchUp();
    };
    const restart = turn(() => (cursors.length = 0));
    const text = h('input', { type: 'search', placeholder: 'Search goals, files and devices', 'aria-label': 'Search tasks', oninput: restart });
    const status = h('select', { 'aria-label': 'Status', onchange: restart }, h('option', { value: '' }, 'Any status'),
      ['completed', 'failed', 'blocked', 'inconclusive', 'timed_out', 'cancelled'].map((value) => h('option', { value }, words(value))));
    const list = region('section.plans', ({ tasks, next, depth }) => [
      table(['Verdict', 'Goal', 'Device', 'Took', 'Submitted'], tasks.map((task) => [state(verdictOf(task)),
        [link(task), task.pinned && h('span.tag', null, 'pinned'), !task.verified && task.summary && note(task.summary)],
        place(task), task.duration_ms != null && time(task.duration_ms), date(task.created_at)]), 'No task matches.'),
      h('div.filters', null, depth > 0 && h('button.small', { type: 'button', onclick: turn(() => cursors.pop()) }, 'Newer'),
        next && h('button.small', { type: 'button', onclick: turn(() => cursors.push(next)) }, 'Older')),
    ]);
    const query = () => String(new URLSearchParams(Object.entries({ text: text.value, status: status.value, after: cursors.at(-1) }).filter(([, value]) => value)));
    const load = async () => {
      const asked = query();
      const page = await read(`tasks?${asked}`);
      if (asked === query()) list.show({ ...page, depth: cursors.length });
    };
    return { title: 'History', load, page: h('main.suite', null, h('div.filters', null, h('h1', null, 'History'), text, status), list) };
  }

  /** Reads one of the viewer's documents, and has the viewer draw again once what `gist` takes from `news` changes. */
  async function follow(path, news, gist, goesOn = () => true) {
    const address = location.hash;
    const [first, seen] = await (news === path ? read(path).then((own) => [own, own]) : read(news).then(async (own) => [await read(path), own]));
    const changed = async () => JSON.stringify(gist(await read(news))) !== JSON.stringify(gist(seen));
    const check = async () => (await changed()) && update === check && viewer.refresh();
    if (address === location.hash) update = goesOn(first) ? check : undefined;
    return first;
  }

  async function catchUp() {
    try {
      await update?.();
      fill(trouble);
    } catch (why) {
      if (trouble.textContent !== why.message) fill(trouble, why.message);
    }
  }

  const reviewPage = reviewPages({ ask, read, region, table, catchUp, token });
  const viewer = mount(document.getElementById('viewer'), {
    links: [['#', 'Now'], ['#results', 'Results'], ['#history', 'History'], ['#runs', 'Response tests']],
    page(address) {
      if (address.has('task') || address.has('results')) return undefined;
      const own = reviewPage(address) || (address.has('history') ? historyPage() : nowPage());
      update = own.load;
      catchUp();
      return own;
    },
    suite: () => follow('suite', 'tasks', ({ tasks }) => tasks.filter((task) => task.summary).map((task) => task.task_id)),
    task: (taskId) => follow(taskPath(taskId), taskPath(taskId), (task) => [task.summary, task.stops], (task) => task.outcome === 'unfinished'),
    screen: (taskId, id) => read(`${taskPath(taskId)}/screens/${id}`),
    text: async (taskId, id) => (await ask(`${taskPath(taskId)}/evidence/${id}`)).text(),
    url: async (taskId, id) => `api/${taskPath(taskId)}/evidence/${id}?token=${token}`,
  });
  document.body.prepend(trouble);

  (async function poll() {
    if (!document.hidden) await catchUp();
    setTimeout(poll, POLL_MS);
  })();
}
