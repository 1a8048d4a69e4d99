// A suite: one row per plan, those that need attention first, with the devices that ran it side by side.

const passed = (card) => card.outcome === 'verified' || card.outcome === 'flaky';

function suitePage(source, { cards, duration_ms: duration }, filter) {
  const outcomes = groups(cards, (card) => card.outcome);
  const devices = new Set(cards.flatMap((card) => card.devices.map(deviceName)));
  const rows = h('div.plans');
  const chips = outcomes.map(([{ outcome, label }, ...rest]) => h('button.chip', { type: 'button', onclick() {
    filter.outcome = filter.outcome === outcome ? null : outcome;
    list();
  } }, badge(outcome), `${rest.length + 1} ${label.toLowerCase()}`));
  const search = h('input', { type: 'search', value: filter.text, placeholder: 'Filter by goal, file, tag or device', 'aria-label': 'Filter tasks', oninput() {
    filter.text = search.value;
    list();
  } });

  function list() {
    for (const [at, chip] of chips.entries()) chip.setAttribute('aria-pressed', outcomes[at][0].outcome === filter.outcome);
    const text = (card) => [card.goal, card.source, ...card.tags, ...card.devices.flatMap((own) => [deviceName(own), deviceKind(own), own.device.name])];
    const shown = cards.filter((card) => (!filter.outcome || card.outcome === filter.outcome)
      && text(card).join('\n').toLowerCase().includes(filter.text.toLowerCase()));
    const plans = groups(shown, (card) => JSON.stringify([card.goal, card.source]));
    const section = (title, own) => own.length > 0 && [h('h2', null, title), own.map((plan) => planRow(source, plan))];
    fill(rows, !plans.length && note('No task matches.'),
      section('Needs attention', plans.filter(([worst]) => worst.outcome !== 'verified')),
      section('Verified', plans.filter(([worst]) => worst.outcome === 'verified')));
  }
  list();

  return h('main.suite', null,
    h(`header.verdict.${toneOf(cards[0]?.outcome ?? 'unfinished')}`, null,
      h('div.title', null, h('h1', null, `${cards.filter(passed).length} of ${count(cards.length, 'task')} verified`)),
      h('div.shares', { 'aria-hidden': true }, outcomes.map((own) => h(`span.${toneOf(own[0].outcome)}`, { vars: { share: own.length } }))),
      h('ul.meta', null, h('li', null, time(duration)), h('li', null, count(devices.size, 'device')),
        cards.length > 0 && h('li', null, date(cards.map((card) => card.created_at).sort()[0])))),
    h('div.filters', null, chips, search), rows);
}

function planRow(source, cards) {
  const [worst] = cards;
  const byDevice = cards.toSorted((a, b) => a.devices.map(deviceName).join().localeCompare(b.devices.map(deviceName).join()));
  return h(`article.plan.${toneOf(worst.outcome)}`, null,
    h('div.about', null, h('h3', null, badge(worst.outcome), h('a', { href: `#task=${worst.task_id}` }, quoted(worst.goal))),
      worst.source && h('code', null, worst.source), worst.tags.map((tag) => h('span.tag', null, tag)),
      cards.filter((card) => card.outcome !== 'verified').map((card) => h('p.reason', null,
        cards.length > 1 && h('b', null, quoted(card.devices.map(deviceName).join(', ') || 'No device'), ': '),
        card.outcome === 'flaky' ? `Verified on attempt ${card.earlier.length + 1}. Before that: ${reasonOf(card.earlier[0])}` : reasonOf(card)))),
    h('div.runs', null, byDevice.map((card) => h(`a.run.${toneOf(card.outcome)}`, { href: `#task=${card.task_id}` },
      thumbnail(source, card.task_id, card.picture),
      h('span.lines', null, h('span.state', null, badge(card.outcome), card.label),
        card.devices.map((own) => [h('b', null, quoted(own.device.name)), h('span.when', null, quoted(deviceName(own))), h('span.when', null, deviceKind(own))]),
        h('span.when', null, time(card.duration_ms)))))));
}

/** Items with one key, in the order in which the keys first appear. */
function groups(items, key) {
  const found = new Map();
  for (const item of items) found.set(key(item), [...(found.get(key(item)) ?? []), item]);
  return [...found.values()];
}
