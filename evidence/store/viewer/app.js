// The frame around both pages: the address (`#task=ID&at=step-3`), the theme and the keyboard.

/**
 * Draws the viewer in `root`. Call `refresh()` on the result when the source has news.
 *
 * Each method of a source gives a promise, and rejects with an error that is fit to show:
 *   suite()             what `report::view::suite` gives
 *   task(taskId)        what `report::view::task` gives
 *   screen(taskId, id)  what `report::view::screen` gives for that evidence
 *   text(taskId, id)    the content of a log
 *   url(taskId, id)     the address of a picture or a video
 *
 * A live source also has `links`, as [address, name] pairs, and `page(address)`, which gives `{title, page}` for an
 * address that is its own. Its `suite()` is asked for only to be drawn.
 */
function mount(root, source) {
  const filter = { text: '', outcome: null, cause: null };
  const memory = { tab: 'Details', isZoomed: false };
  let page;
  let turn = 0;

  async function refresh() {
    const own = ++turn;
    const address = new URLSearchParams(location.hash.slice(1));
    const shown = await draw(address).catch((why) => ({ title: 'Not found', back: true, page: h('main.suite', null, note(why.message)) }));
    if (own !== turn) return;
    page = shown.page;
    document.title = plain(`${shown.title} · tapproof`);
    fill(root, h('nav.top', null, h('b.brand', null, 'tapproof'), links(shown),
      page.onKey && h('span.keys', null, h('kbd', null, '←'), h('kbd', null, '→'), ' steps'),
      h('button.small', { type: 'button', onclick: switchTheme }, 'Light / dark')), page);
  }

  function links({ back }) {
    if (!source.links) return back && h('a', { href: '#' }, '← All tasks');
    return source.links.map(([href, name]) => h('a', { href, 'aria-current': href === (location.hash || '#') ? 'page' : null }, name));
  }

  async function draw(address) {
    const own = source.page?.(address);
    if (own) return own;
    const suite = source.page && address.has('task') ? { cards: [] } : await source.suite();
    const isAlone = !source.page && suite.cards.length === 1 && Boolean(suite.cards[0].task_id);
    const taskId = address.get('task') ?? (isAlone ? suite.cards[0].task_id : null);
    if (!taskId) return { title: `${suite.cards.filter(passed).length} of ${suite.cards.length} verified`, page: suitePage(source, suite, filter) };
    const attempts = suite.cards.map((card) => [...card.earlier, card]).find((own) => own.some((card) => card.task_id === taskId)) ?? [];
    const { outcome, label } = attempts.find((card) => card.task_id === taskId) ?? {};
    const task = { ...(await source.task(taskId)), ...(outcome && { outcome, label }) };
    const onMove = (at) => {
      try {
        history.replaceState(null, '', `#task=${taskId}&at=${at}`);
      } catch {
        // A sandboxed frame, such as a CI system's preview, may not change its address.
      }
    };
    return { title: `${task.label}: ${task.goal}`, back: !isAlone, page: taskPage(source, task, { attempts, at: address.get('at'), onMove, memory }) };
  }

  function switchTheme() {
    const { dataset } = document.documentElement;
    const isDark = dataset.theme ? dataset.theme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
    dataset.theme = isDark ? 'light' : 'dark';
  }

  root.classList.add('viewer');
  addEventListener('hashchange', () => {
    memory.tab = 'Details';
    refresh().then(() => scrollTo(0, 0));
  });
  addEventListener('keydown', (event) => page?.onKey?.(event));
  refresh();
  return { refresh };
}
