// The viewer's live source: which page an address means, and what each piece of news does to it.

/** Reads one of the viewer's documents, and has the viewer draw again once what `gist` takes from `news` changes. */
async function follow(path, news, gist, goesOn = () => true) {
  const [address, seen] = [shownAddress, await read(news)];
  const first = news === path ? seen : await read(path);
  const follower = { async update() {
    if (JSON.stringify(gist(await read(news))) !== JSON.stringify(gist(seen)) && live.page === follower) await viewer.refresh();
  } };
  if (address === shownAddress) live.page = goesOn(first) ? follower : null;
  return first;
}

/** One that could not be read is tried again at the next news. */
function retried(reading) {
  const address = shownAddress;
  return reading.catch((why) => {
    if (address === shownAddress && why.status !== 400) live.page = { update: () => viewer.refresh() };
    throw why;
  });
}

const PAGES = { device: devicePage, devices: wallPage, history: historyPage, suites: suitesPage, flaky: flakyPage, runs: runsPage, run: (address) => runPage(address.get('run')) };
let [viewer, shownAddress] = [];

const liveSource = {
  links: [['#', 'Now'], ['#devices', 'Devices', 'device'], ['#results', 'Results'], ['#suites', 'Suites', 'suite'], ['#history', 'History'],
    ['#flaky', 'Flaky'], ['#runs', 'Response tests', 'run']],
  page(address) {
    live.page?.leave?.();
    [shownAddress, live.page] = [address, null];
    if (['task', 'results', 'suite'].some((key) => address.has(key) && (key === 'results' || address.get(key)))) return undefined;
    live.page = (PAGES[Object.keys(PAGES).find((key) => address.has(key))] ?? nowPage)(address);
    catchUp();
    return live.page;
  },
  async suite(address) {
    const id = address.get('suite');
    if (!id) return retried(follow('results', 'tasks', ({ tasks }) => tasks.filter((task) => task.summary).map((task) => task.task_id)));
    const gist = (suites) => suites.filter((suite) => suite.suite_id === id);
    const { summary, ...suite } = await retried(follow(`suites/${encodeURIComponent(id)}`, 'suites', gist, (own) => !own.summary.finished_at));
    const cut = summary.total > suite.cards.length && suite.cards.length >= 1000;
    return { ...suite, notes: [`${summary.title} (suite ${summary.suite_id})`,
      ...(cut ? [`These are the ${suite.cards.length} of its ${summary.total} runs that most need attention. tapproof suite report has them all.`] : [])] };
  },
  task: (taskId) => retried(follow(taskPath(taskId), taskPath(taskId), (task) => [task.status, task.summary, task.stops], (task) => task.outcome === 'unfinished')),
  actions: (task) => (task.question
    ? [orderButton('Deny', task), orderButton('Approve', task), askedSteps(task.question)] : task.outcome === 'unfinished' && orderButton('Cancel', task)),
  screen: (taskId, id) => read(`${taskPath(taskId)}/screens/${id}`),
  text: async (taskId, id) => (await ask(`${taskPath(taskId)}/evidence/${id}`)).text(),
  url: async (taskId, id) => withToken(`${taskPath(taskId)}/evidence/${id}`),
};

let isCatchingUp = false;
async function hearNews(kind, value) {
  if (kind === 'frame') return screens.hear(value);
  live.page?.hear?.(kind, value);
  if (kind === 'refusal') tellRefusal(value);
  if (kind === 'trouble' || kind === 'closed') tellTrouble(value ?? NO_CONSOLE);
  if (kind === 'opened' || kind === 'closed') screens.end();
  if (kind === 'now') live.now = value;
  if (kind === 'now' && !isCatchingUp && !document.hidden) {
    isCatchingUp = true;
    await catchUp();
    isCatchingUp = false;
    if (!live.page) tellTrouble();
  }
  return screens.watch();
}

(async function start() {
  document.body.prepend(trouble, refusal);
  try {
    await signIn();
  } catch (why) {
    tellTrouble(why.message);
    setTimeout(start, 1000);
    return;
  }
  const root = document.getElementById('viewer');
  viewer = mount(root, liveSource);
  socket.connect(hearNews);
  let due;
  const watchSoon = () => {
    due ??= setTimeout(() => {
      due = undefined;
      screens.watch();
    }, 50);
  };
  new MutationObserver(watchSoon).observe(root, { childList: true, subtree: true });
  for (const type of ['scroll', 'resize']) addEventListener(type, watchSoon);
  document.addEventListener('visibilitychange', () => hearNews('now', live.now));
})();
