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
 * A live source also has `links`, each an address, a name and perhaps the key of the pages under it; `actions(task)`; and
 * `page(address)`, which gives `{title, page}` for an address that is its own. Its `suite(address)` is asked for only to be drawn.
 */
function mount(root, source) {
  const filter = {};
  const memory = { tab: 'Details', isZoomed: false, isLarge: false, search: '' };
  let page;
  let turn = 0;

  async function refresh() {
    const own = ++turn;
    const address = new URLSearchParams(location.hash.slice(1));
    const shown = await draw(address).catch((why) => ({ title: 'Not found', back: true, page: h('main.suite', null, note(why.message)) }));
    if (own !== turn) return;
    const focus = focusIn(root);
    page = shown.page;
    document.title = plain(`${shown.title} · tapproof`);
    fill(root, h('nav.top', null, h('b.brand', null, 'tapproof'), links(shown),
      page.onKey && h('span.keys', null, h('kbd', null, '←'), h('kbd', null, '→'), ' steps'),
      h('button.small', { type: 'button', onclick: switchTheme }, 'Light / dark')), page);
    focus?.restore();
  }

  function links({ back }) {
    if (!source.links) return back && h('a', { href: '#' }, '← All tasks');
    const [key] = location.hash.slice(1).split(/[=&]/);
    return source.links.map(([href, name, under]) => h('a', { href, 'aria-current': [href.slice(1), under].includes(key) ? 'page' : null }, name));
  }

  async function draw(address) {
    const own = source.page?.(address);
    if (own) return own;
    const suite = source.page && address.get('task') ? { cards: [] } : await source.suite(address);
    const isAlone = !source.page && suite.cards.length === 1 && Boolean(suite.cards[0].task_id);
    const taskId = address.get('task') || (isAlone ? suite.cards[0].task_id : null);
    if (!taskId) {
      // A saved report's way back from a task has no filter in it.
      for (const key of FILTERS) filter[key] = address.get(key) ?? (source.page ? null : filter[key]);
      const onFilter = () => {
        for (const key of FILTERS) filter[key] ? address.set(key, filter[key]) : address.delete(key);
        setAddress(String(address).replace(/=(?=&|$)/g, ''));
      };
      return { title: `${suite.cards.filter(passed).length} of ${suite.cards.length} verified`, page: suitePage(source, suite, filter, onFilter) };
    }
    const attempts = suite.cards.map((card) => [...card.earlier, card]).find((own) => own.some((card) => card.task_id === taskId)) ?? [];
    const { outcome, label } = attempts.find((card) => card.task_id === taskId) ?? {};
    const task = { ...(await source.task(taskId)), ...(outcome && { outcome, label }) };
    const onMove = (at) => setAddress(`task=${taskId}&at=${at}`);
    return { title: `${task.label}: ${task.goal}`, back: !isAlone, page: taskPage(source, task, { attempts, at: address.get('at'), onMove, memory }) };
  }

  function switchTheme() {
    const { dataset } = document.documentElement;
    const isDark = dataset.theme ? dataset.theme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
    dataset.theme = isDark ? 'light' : 'dark';
    unlessSandboxed(() => localStorage.setItem('theme', dataset.theme));
  }

  root.classList.add('viewer');
  unlessSandboxed(() => localStorage.getItem('theme') && (document.documentElement.dataset.theme = localStorage.getItem('theme')));
  addEventListener('hashchange', () => {
    Object.assign(memory, { tab: 'Details', isLarge: false, search: '' });
    refresh().then(() => scrollTo(0, 0));
  });
  addEventListener('keydown', (event) => page?.onKey?.(event));
  refresh();
  return { refresh };
}

const FILTERS = ['text', 'outcome', 'cause'];
const setAddress = (address) => unlessSandboxed(() => history.replaceState(null, '', `#${address}`));

function unlessSandboxed(act) {
  try {
    act();
  } catch {
    // A sandboxed frame, such as a CI system's preview, has no storage and may not change its address.
  }
}

/** What has the focus, known by its name, so that its like can have it once the page has been drawn again. */
function focusIn(root) {
  const focused = document.activeElement;
  if (!root.contains(focused)) return undefined;
  const nameOfControl = (node) => node.getAttribute('aria-label') ?? node.getAttribute('href') ?? node.textContent;
  const [name, { selectionStart, selectionEnd }] = [nameOfControl(focused), focused];
  const until = performance.now() + 2000;
  return { restore() {
    if (document.activeElement !== document.body) return;
    const twin = [...root.querySelectorAll(focused.localName)].find((node) => nameOfControl(node) === name);
    // A panel is drawn only once its screen has been read.
    if (!twin && performance.now() < until) requestAnimationFrame(() => this.restore());
    twin?.focus({ preventScroll: true });
    if (selectionStart != null) twin?.setSelectionRange(selectionStart, selectionEnd);
  } };
}
