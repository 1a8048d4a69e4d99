// A console's page without its drawing: it watches one device over the socket, and prints one figure as JSON.
// usage: viewer.cjs URL DEVICE watch | rate ANIMATED_PAGE | click PLAIN_PAGE

const { setTimeout: sleep } = require('node:timers/promises');

const [url, device, job, site] = process.argv.slice(2);
const socket = new WebSocket(url.replace('http:', 'ws:').replace('/?', '/api/socket?'));
const send = (message) => socket.send(JSON.stringify(message));
/** When each frame came. */
const frames = [];
let [shown, orders] = [{}, 0];

socket.onmessage = ({ data }) => {
  const { frame, takeover } = JSON.parse(data);
  if (frame) send({ seen: device });
  if (frame?.jpeg) frames.push(Date.now());
  shown = takeover ?? shown;
};

async function order(message) {
  send({ order: message });
  for (orders++; shown.done !== orders; ) await sleep(5);
  if (shown.said) throw new Error(shown.said.text);
}

const step = (own) => order({ do: { step: JSON.stringify(own), is_risky: false } });

const jobs = {
  async watch() {
    while (!frames.length) await sleep(5);
    console.log('watching');
    await sleep(600_000);
  },

  async rate() {
    await order({ take: { device } });
    const until = Date.now() + 14_000;
    await step({ launch_app: `${site}?until=${until}` });
    await sleep(until + 2000 - Date.now());
    const counted = frames.filter((at) => at > until - 8000 && at <= until);
    const longestGap = Math.max(...counted.slice(1).map((at, before) => at - counted[before]));
    return { frames_per_second: counted.length / 8, longest_gap_ms: longestGap, last_frame_late_ms: frames.at(-1) - until };
  },

  async click() {
    await order({ take: { device } });
    await step({ launch_app: site });
    const times = [];
    for (let round = 0; round < 15; round++) {
      await sleep(700);
      const [before, sent] = [frames.length, Date.now()];
      await step({ tap: { target: { point: { x: 500, y: 500 } } } });
      while (frames.length === before) await sleep(5);
      times.push(frames[before] - sent);
    }
    return { click_to_frame_ms: times.sort((a, b) => a - b)[7] };
  },
};

socket.onopen = async () => {
  send({ watch: { devices: [device], is_large: true } });
  console.log(JSON.stringify(await jobs[job]()));
  await order({ release: {} });
  socket.close();
};
