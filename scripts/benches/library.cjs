// The TodoMVC and list jobs as a script, by playwright-core or by the fewest CDP commands that do it with real input.
// With `faithful`, it types key by key and ends with a picture, as tapproof does.
// It answers the benchmarks' client as an MCP server would, so that every contender is timed in the same way.

const { createInterface } = require('node:readline');
const { chromium } = require('playwright-core');

let browser, tab, cdp;

const evaluate = async expression =>
  (await cdp.send('Runtime.evaluate', { expression, returnByValue: true })).result.value;

async function until(expression) {
  const deadline = Date.now() + 30_000;
  while (!(await evaluate(expression))) if (Date.now() > deadline) throw new Error(`never true: ${expression}`);
}

async function touch(selector) {
  const box = await evaluate(`document.querySelector(${JSON.stringify(selector)}).getBoundingClientRect().toJSON()`);
  const touchPoints = [{ x: box.x + box.width / 2, y: box.y + box.height / 2 }];
  await Promise.all([
    cdp.send('Input.dispatchTouchEvent', { type: 'touchStart', touchPoints }),
    cdp.send('Input.dispatchTouchEvent', { type: 'touchEnd', touchPoints: [] }),
  ]);
}

function press(key, text) {
  const windowsVirtualKeyCode = text.toUpperCase().charCodeAt(0);
  return Promise.all([
    cdp.send('Input.dispatchKeyEvent', { type: 'keyDown', key, text, windowsVirtualKeyCode }),
    cdp.send('Input.dispatchKeyEvent', { type: 'keyUp', key, windowsVirtualKeyCode }),
  ]);
}

const tools = {
  async open({ page }) {
    browser ??= await chromium.launch({ executablePath: process.argv[2] });
    tab ??= await browser.newPage({ viewport: { width: 390, height: 844 }, hasTouch: true });
    cdp ??= await tab.context().newCDPSession(tab);
    await tab.goto(page);
  },

  async playwright({ todos, toggle, active, faithful }) {
    for (const todo of todos) {
      await (faithful ? tab.locator('#new-todo').pressSequentially(todo) : tab.fill('#new-todo', todo));
      await tab.press('#new-todo', 'Enter');
    }
    await tab.tap(toggle);
    await tab.tap(active);
    await tab.getByText(todos[1]).waitFor({ state: 'detached' });
    if (faithful) await tab.screenshot({ type: 'jpeg', quality: 70 });
    return tools.observe();
  },

  async cdp({ todos, toggle, active, faithful }) {
    for (const text of todos) {
      await (faithful ? Promise.all([...text].map(key => press(key, key))) : cdp.send('Input.insertText', { text }));
      await press('Enter', '\r');
    }
    await touch(toggle);
    await until("!!document.querySelector('li.completed')");
    await touch(active);
    await until("!document.querySelector('li.completed')");
    if (faithful) await cdp.send('Page.captureScreenshot', { format: 'jpeg', quality: 70, optimizeForSpeed: true });
    return evaluate('document.body.innerText');
  },

  async tapRow({ name, shows }) {
    await tab.getByText(name, { exact: true }).tap();
    await tab.getByText(shows).waitFor();
  },

    async load({ page, shows }) {
    await tab.goto(page);
    await tab.getByText(shows).first().waitFor();
  },

  countRows: () => tab.getByRole('button').count(),

  observe: () => tab.locator('body').ariaSnapshot(),
  close: () => browser?.close(),
};

createInterface({ input: process.stdin }).on('line', async line => {
  const { id, method, params } = JSON.parse(line);
  if (id === undefined) return;
  const reply = async () => ({ result: { text: method === 'tools/call' ? await tools[params.name](params.arguments) : '' } });
  console.log(JSON.stringify({ id, ...(await reply().catch(error => ({ error: String(error) }))) }));
});
