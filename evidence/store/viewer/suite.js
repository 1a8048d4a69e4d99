// A suite: one row per plan, those that need attention first, with the devices that ran it side by side.

const passed = (card) => card.outcome === 'verified' || card.outcome === 'flaky';
/** How many rows are drawn at a time. */
const ROWS_AT_ONCE = 100;

function suitePage(source, { cards, causes, notes, duration_ms: duration }, filter, onFilter) {
  const outcomes = groups(cards, (card) => card.outcome);
  const devices = new Set(cards.flatMap((card) => card.devices.map(({ node, device }) => `${node}/${device.id}`)));
  const started = cards.map((card) => card.created_at).filter(Boolean).sort()[0];
  // A live suite may have lost the tasks that a pressed button stood for.
  if (!cards.some((card) => card.outcome === filter.outcome)) filter.outcome = null;
  if (!causes.some(([cause]) => cause === filter.cause)) filter.cause = null;

  const rows = h('div.plans');
  const toggle = (name, key, value, ...children) => Object.assign(h(name, { type: 'button', onclick() {
    filter[key] = filter[key] === value ? null : value;
    onFilter();
    list();
  } }, children), { isPressed: () => filter[key] === value });
  const chips = outcomes.map(([{ outcome, label }, ...rest]) =>
    toggle('button.chip', 'outcome', outcome, badge(outcome), `${rest.length + 1} ${label.toLowerCase()}`));
  const shared = causes.map(([cause, number]) => toggle('button.cause', 'cause', cause, h('b', null, count(number, 'task')), quoted(cause)));
  const search = h('input', { type: 'search', value: filter.text, placeholder: 'Filter by goal, file, tag or device', 'aria-label': 'Filter tasks', oninput() {
    filter.text = search.value;
    onFilter();
    list();
  } });

  function list() {
    for (const button of [...chips, ...shared]) button.setAttribute('aria-pressed', button.isPressed());
    const text = (card) => [card.goal, card.source, card.place, ...card.tags, ...card.devices.flatMap((own) => [deviceName(own), deviceKind(own), own.device.name])];
    const shown = cards.filter((card) => (!filter.outcome || card.outcome === filter.outcome) && (!filter.cause || card.cause === filter.cause)
      && text(card).join('\n').toLowerCase().includes(search.value.toLowerCase()));
    const plans = groups(shown, (card) => JSON.stringify([card.goal, card.source]));
    fill(rows, !plans.length && note('No task matches.'));
    drawFrom(plans, 0);
  }

  function drawFrom(plans, first) {
    const heading = (plan) => plan && (plan[0].outcome === 'verified' ? 'Verified' : 'Needs attention');
    const next = Math.min(first + ROWS_AT_ONCE, plans.length);
    for (let at = first; at < next; at++) {
      if (heading(plans[at]) !== heading(plans[at - 1])) rows.append(h('h2', null, heading(plans[at])));
      rows.append(planRow(source, plans[at]));
    }
    const more = h('button.more', { type: 'button', onclick() {
      const last = more.previousElementSibling;
      more.remove();
      drawFrom(plans, next);
      last.nextElementSibling.querySelector('a')?.focus();
    } }, `Show more (${plans.length - next} left)`);
    if (next < plans.length) rows.append(more);
  }

  list();
  return h('main.suite', null,
    h(`header.verdict.${toneOf(cards[0]?.outcome ?? 'unfinished')}`, null,
      h('div.title', null, h('h1', null, `${cards.filter(passed).length} of ${count(cards.length, 'task')} verified`)),
      h('div.shares', { 'aria-hidden': true }, outcomes.map((own) => h(`span.${toneOf(own[0].outcome)}`, { vars: { share: own.length } }))),
      notes.length > 0 && h('ul.notices', null, notes.map((text) => h('li', null, text))),
      h('ul.meta', null, h('li', null, time(duration)), devices.size > 0 && h('li', null, count(devices.size, 'device')),
        started && h('li', null, date(started)))),
    shared.length > 0 && h('section.plans', null, h('h2', null, 'Failures with one cause'), shared),
    h('div.filters', null, chips, search), rows);
}

function planRow(source, cards) {
  const [worst] = cards;
  const placeOf = (card) => card.devices.map(deviceName).join(', ') || card.place || 'No device';
  const byDevice = cards.toSorted((a, b) => placeOf(a).localeCompare(placeOf(b)));
  const isTold = (card) => card.outcome !== 'verified' || card.facts?.length > 0;
  const reason = (card) => (card.outcome === 'flaky' && card.earlier.length > 0
    ? `Verified on attempt ${card.earlier.length + 1}. Before that: ${reasonOf(card.earlier[0])}` : reasonOf(card));
  return h(`article.plan.${toneOf(worst.outcome)}`, null,
    h('div.about', null, h('h3', null, badge(worst.outcome), worst.task_id ? h('a', { href: `#task=${worst.task_id}` }, quoted(worst.goal)) : quoted(worst.goal)),
      worst.source && h('code', null, worst.source), worst.tags.map((tag) => h('span.tag', null, tag)),
      cards.filter(isTold).map((card) => [
        h('p.reason', null, cards.length > 1 && h('b', null, quoted(placeOf(card)), ': '), reason(card)),
        card.facts?.length > 0 && h('details', null, h('summary', null, 'Details'), facts(card.facts))])),
    h('div.runs', null, byDevice.map((card) => runCard(source, card))));
}

/** A card with no task's page may have pictures in files of their own. */
function runCard(source, card) {
  const pictures = card.pictures?.map(([caption, file]) =>
    h('a.thumb', { href: `./${file}`, title: caption }, h('img', { src: `./${file}`, alt: caption, loading: 'lazy' })));
  return h(`${card.task_id ? 'a' : 'div'}.run.${toneOf(card.outcome)}`, { href: card.task_id && `#task=${card.task_id}` },
    pictures ?? thumbnail(source, card.task_id, card.picture),
    h('span.lines', null, h('span.state', null, badge(card.outcome), card.label), card.place && h('b', null, quoted(card.place)),
      card.devices.map((own) => [h('b', null, quoted(own.device.name)), h('span.when', null, quoted(deviceName(own))), h('span.when', null, deviceKind(own))]),
      card.duration_ms != null && h('span.when', null, time(card.duration_ms)),
      source.links && card.created_at && h('span.when', null, date(card.created_at))));
}

/** Items with one key, in the order in which the keys first appear. */
function groups(items, keyOf) {
  const found = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (found.has(key)) found.get(key).push(item);
    else found.set(key, [item]);
  }
  return [...found.values()];
}
