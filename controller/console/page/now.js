// What is happening now: approvals, the queue, devices and nodes.

function nowPage() {
  const section = (title, content) => h('section.plans', { 'data-key': title }, h('h2', null, title), content);
  return livePage('Now', async () => live.now, ({ status, approvals, devices, nodes }) => {
    const { running, queued, awaiting_approval: asking } = status;
    return [
      h('header.verdict', null,
        h('h1', null, running + queued + asking ? `${running} running, ${queued} queued, ${asking} awaiting approval` : 'Nothing is running')),
      approvals.length > 0 && section('Awaiting approval', approvalCards(approvals)),
      section('Queue', table(['Status', 'Goal', 'Device', 'Caller', ''], status.queue.filter((task) => task.status !== 'awaiting_approval').map((task) =>
        [task.task_id, standing(task.status), [taskLink(task), task.waiting_for && note(`waiting for ${task.waiting_for}`)],
          placeOfTask(task), quoted(task.caller), orderButton('Cancel', task)]), 'No task is running or queued.')),
      section('Devices', table(['Status', 'Device', 'Name', 'Platform', 'Note'], devices.map((device) =>
        [fullName(device), standing(device.status), h('a', { href: deviceAddress(device) }, quoted(fullName(device))),
          [quoted(device.name), tags(device.labels)], systemOf(device), userOf(device)]), 'No devices. `tapproof doctor` says what each platform needs.')),
      section('Nodes', table(['Status', 'Node', 'Devices', 'Address', 'Note'], nodes.map((node) =>
        [node.name, standing(node.draining ? 'draining' : node.connected ? 'connected' : 'away'), [quoted(node.name), tags(node.labels)],
          count(node.devices, 'device'), node.address, node.note && quoted(node.note)]), 'No other machine is paired.')),
    ];
  });
}
