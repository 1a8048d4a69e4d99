// What the console's own pages share.

/** The latest news, and the page that is shown. */
const live = { now: null, page: null };

/** A page that is drawn from what `load` gives, again at each piece of news. */
function livePage(title, load, draw, name = 'main.suite') {
  const page = h(name);
  let data;
  let turn = 0;
  const redraw = () => data != null && patch(page, draw(data));
  async function update() {
    const own = ++turn;
    const loaded = await load();
    if (own !== turn) return;
    data = loaded;
    redraw();
  }
  return { title, page, update, redraw };
}

const trouble = h('p.trouble.bad', { role: 'alert' });
function tellTrouble(message) {
  if (trouble.dataset.message !== (message ?? '')) fill(trouble, message && prose(message)).dataset.message = message ?? '';
}

/** Brings the page that is shown up to date. */
const catchUp = async () => live.page?.update?.().then(() => tellTrouble(), (why) => tellTrouble(why.message));

const standing = (word, label = words(word)) => h('span.standing', null, badge(word), label);
const taskLink = (task) => h('a', { href: `#task=${task.task_id}` }, quoted(task.goal));
const placeOfTask = (task) => task.node && quoted(`${task.node}/${task.device_id}`);
const tags = (labels) => (labels ?? []).map((label) => h('span.tag', null, label));
const button = (label, onclick, more = null, name = 'button.small') => h(name, { type: 'button', onclick, ...more }, label);
const heading = (title, ...beside) => h('div.filters', null, h('h1', null, title), beside);

/** Each row is its key and then its cells. */
function table(names, rows, empty) {
  if (!rows.length) return h('div.sheet.empty', null, note(prose(empty)));
  return h('div.sheet', null, h('table', null,
    h('thead', null, h('tr', null, names.map((name) => h('th', { scope: 'col' }, name)))),
    h('tbody', null, rows.map(([key, ...cells]) =>
      h('tr', { 'data-key': key }, cells.map((cell, at) => h('td', { 'data-name': names[at] }, cell)))))));
}

const posting = new Set();
/** A double click posts once. */
async function postOnce(path, body) {
  const key = JSON.stringify([path, body]);
  if (posting.has(key)) return;
  posting.add(key);
  await ask(path, 'POST', body).then(catchUp, (why) => tellRefusal(why.message));
  setTimeout(() => posting.delete(key), 600);
}

const refusal = h('p.trouble.refusal.warn', { role: 'alert' });
const tellRefusal = (message) => fill(refusal, prose(message), ' ', button('Dismiss', () => fill(refusal)));

const orderButton = (name, task, more, kind) =>
  access.canAct && button(name, () => postOnce(`${taskPath(task.task_id)}/${name.toLowerCase()}`), more, kind);

/** A card that has just appeared, or moved under the pointer, takes no click that was meant for another. */
const SETTLE_MS = 600;
const settling = { cards: '', until: 0 };

const askedSteps = ({ decision, steps }) => h('ol.asked', null, steps.map(({ path, text, risks }) => h('li', null, h('span.path', null, path), phrase(text),
  risks.filter((risk) => decision?.risks.includes(risk)).map((risk) => h('span.tag.risk', null, words(risk))))));

function approvalCards(approvals) {
  const cards = approvals.map(({ task }) => task.task_id).join();
  if (settling.cards !== cards) {
    Object.assign(settling, { cards, until: performance.now() + SETTLE_MS });
    setTimeout(() => live.page?.redraw?.(), SETTLE_MS + 10);
  }
  const held = { disabled: performance.now() < settling.until ? '' : null };
  const wanted = ([, own]) => [own.platform, own.device_id, ...(own.labels ?? []), own.app_id].filter(Boolean).join(' ');
  return approvals.map(({ task, decision, devices, steps }) => h('article.plan.warn.question', { 'data-key': task.task_id },
    h('div.about', null, h('h3', null, badge(task.status), taskLink(task)),
      h('p.reason', null, prose(decision?.message ?? '')),
      h('ul.meta', null, [['asked by ', quoted(task.caller)], ...devices.map((own) => quoted(wanted(own))), date(task.created_at),
        h('code', null, task.task_id.slice(0, 8))].map((item) => h('li', null, item))),
      askedSteps({ decision, steps })),
    h('div.runs', null, orderButton('Deny', task, held, 'button.answer'), orderButton('Approve', task, held, 'button.answer.main'))));
}

const fullName = (device) => `${device.node}/${device.id}`;
const deviceAddress = (device) => `#${new URLSearchParams({ device: fullName(device) })}`;
const systemOf = (device) => [device.platform, device.os_version].filter(Boolean).join(' ');

/** The task that is using a device, or else what its node says of it. */
function userOf(device) {
  const taskId = live.now.status.leases.find(({ node, device_id: id }) => node === device.node && id === device.id)?.task_id;
  return taskId ? h('a', { href: `#task=${taskId}` }, `task ${taskId.slice(0, 8)}`) : quoted(device.note ?? '');
}
