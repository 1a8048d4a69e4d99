// The page's way to the console: its tokens, its requests, and the socket over which news is pushed.

const linkToken = new URLSearchParams(location.search).get('token');
const access = { token: linkToken, canAct: false };

/** The operator's token stays with this tab, and the address gets the one that can only look, so it is safe to share. */
async function signIn() {
  for (const token of [sessionStorage.getItem('token'), linkToken].filter(Boolean)) {
    access.token = token;
    const granted = await read('access').catch((why) => {
      if (why.status !== 401 || token === linkToken) throw why;
    });
    if (!granted) continue;
    access.canAct = granted.access === 'operator';
    if (access.canAct) sessionStorage.setItem('token', token);
    history.replaceState(null, '', `?token=${granted.reader_token}${location.hash}`);
    return;
  }
}

async function ask(path, method = 'GET', body = undefined) {
  const headers = { Authorization: `Bearer ${access.token}`, 'Content-Type': 'application/json' };
  const response = await fetch(`api/${path}`, { method, headers, body: body instanceof Blob ? body : JSON.stringify(body) }).catch(() => {
    throw new Error(NO_CONSOLE);
  });
  if (response.ok) return response;
  const isOurs = response.headers.get('Content-Type') === 'application/json';
  throw Object.assign(new Error(isOurs ? (await response.json()).error.message : await response.text()), { status: response.status });
}

const NO_CONSOLE = 'The console does not answer. Run `tapproof console`, and open the address that it prints.';
const read = async (path) => (await ask(path)).json();
const taskPath = (taskId) => `tasks/${encodeURIComponent(taskId)}`;
const withToken = (path) => `api/${path}?token=${access.token}`;

/** `hear(kind, value)` gets each message, and also `opened` and `closed`. It connects again for as long as the page is open. */
const socket = {
  current: null,
  send(message) {
    if (this.current?.readyState === WebSocket.OPEN) this.current.send(JSON.stringify(message));
  },
  connect(hear) {
    const own = new WebSocket(new URL(withToken('socket'), location.href).href.replace(/^http/, 'ws'));
    let watchdog;
    const lost = () => {
      clearTimeout(watchdog);
      own.onclose = own.onmessage = own.onopen = null;
      own.close();
      hear('closed');
      setTimeout(() => this.connect(hear), 1000);
    };
    // The console says something every few seconds.
    const expectMore = () => {
      clearTimeout(watchdog);
      watchdog = setTimeout(lost, 20000);
    };
    own.onopen = () => hear('opened');
    own.onclose = lost;
    own.onmessage = ({ data }) => {
      expectMore();
      hear(...Object.entries(JSON.parse(data))[0]);
    };
    expectMore();
    this.current = own;
  },
};
