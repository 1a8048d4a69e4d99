// Live screens: asking for the frames of those that are in view, drawing them, and the wall of all devices.

const screens = {
  /** The latest frame of each device that is watched. */
  frames: new Map(),
  asked: '',

  /** Nothing is filmed for a tab that is hidden. */
  watch() {
    const nodes = document.hidden ? [] : [...document.querySelectorAll('[data-screen]')].filter((node) => {
      const { top, bottom } = node.getBoundingClientRect();
      return 'large' in node.dataset || (bottom > -200 && top < innerHeight + 200);
    });
    const watch = { devices: nodes.map((node) => node.dataset.screen), is_large: nodes.some((node) => 'large' in node.dataset) };
    for (const node of nodes) if (!node.firstChild) this.draw(node);
    if (this.asked === JSON.stringify(watch)) return;
    this.asked = JSON.stringify(watch);
    for (const device of this.frames.keys()) if (!watch.devices.includes(device)) this.frames.delete(device);
    socket.send({ watch });
  },

  async hear(frame) {
    this.frames.set(frame.device, frame);
    await Promise.all([...document.querySelectorAll('[data-screen]')].filter((node) => node.dataset.screen === frame.device).map((node) => this.draw(node)));
    socket.send({ seen: frame.device });
  },

  /** A picture that stays once its stream has ended would pass for the screen. */
  end() {
    this.frames.clear();
    this.asked = '';
    for (const node of document.querySelectorAll('[data-screen]')) this.draw(node);
  },

  async draw(node) {
    const { jpeg, why } = this.frames.get(node.dataset.screen) ?? {};
    if (!jpeg) return fill(node, note(why ? why[0].toUpperCase() + why.slice(1) : 'Connecting'));
    const image = node.querySelector('img') ?? h('img', { alt: `The screen of ${node.dataset.screen}`, draggable: false });
    const loaded = new Promise((resolve) => ['load', 'error'].map((type) => image.addEventListener(type, resolve, { once: true })));
    image.src = `data:image/jpeg;base64,${jpeg}`;
    if (!image.parentNode) fill(node, image);
    await loaded;
    if (image.naturalHeight) node.style.setProperty('--ratio', image.naturalWidth / image.naturalHeight);
  },
};

const screenOf = (name, more) => h('div.screen', { 'data-screen': name, 'data-own': '', 'data-key': name, ...more });

function wallPage() {
  const tile = (device) => h('article.tile', { 'data-key': fullName(device) },
    h('a', { href: deviceAddress(device), 'aria-label': `Open ${fullName(device)}` }, h('div.mount', null, screenOf(fullName(device))), h('b', null, quoted(fullName(device)))),
    note([quoted(device.name), `, ${systemOf(device)}`]), h('p', null, standing(device.status)), note(userOf(device)));
  return livePage('Devices', async () => live.now, ({ devices }) => [heading('Devices'),
    devices.length ? h('div.wall', null, devices.map(tile)) : table([], [], 'No devices. `tapproof doctor` says what each platform needs.')]);
}
